// What `Scope::if_` and `Scope::range` give.
#pragma once

#include <kiln/frontend/handles.hpp>

#include <iterator>

namespace kiln {
namespace detail {

/// Expands `body` into a block of `owner`.
template <class Body> void expand_block(const ir::Value& owner, int block, Body&& body) {
  static_assert(std::is_void_v<std::invoke_result_t<Body>>,
                "a branch or a loop gives no value; assign a Var, or use Scope::guard");
  const ir::Builder builder = owner.builder();
  builder.enter(owner, block);
  std::forward<Body>(body)();
  builder.leave(owner);
}

} // namespace detail

/// A device branch whose first side has been expanded.
class Branch {
public:
  /// The side for the units where the condition does not hold.
  template <class Body> void else_(Body&& body) && { // NOLINT(readability-identifier-naming)
    detail::expand_block(owner_, 1, std::forward<Body>(body));
  }

private:
  friend class Scope;
  explicit Branch(ir::Value owner) : owner_(std::move(owner)) {}

  ir::Value owner_;
};

/// A device loop, for a C++ range-for. The C++ body runs once, to expand the device's.
class KILN_API Range {
public:
  class Iterator {
  public:
    Int operator*() const { return Int(counter_); }
    void operator++() {
      counter_.builder().leave(counter_);
      is_expanded_ = true;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return is_expanded_; }

  private:
    friend class Range;
    explicit Iterator(ir::Value counter) : counter_(std::move(counter)) {}

    ir::Value counter_;
    bool is_expanded_ = false;
  };

  /// Appends the loop, and enters its body.
  [[nodiscard]] Iterator begin() const;
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

private:
  friend class Scope;
  Range(const ir::Builder& builder, std::initializer_list<detail::Term> bounds, Location at);

  std::vector<ir::Value> bounds_;
  Location at_;
};

} // namespace kiln
