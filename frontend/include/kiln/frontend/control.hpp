// What `Scope::if_`, `Scope::switch_` and `Scope::range` give.
#pragma once

#include <kiln/frontend/handles.hpp>

#include <iterator>
#include <vector>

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

// NOLINTBEGIN(readability-identifier-naming)

/// A device branch whose first side has been expanded.
class KILN_API Branch {
public:
  /// The side for the units where no condition so far holds, and this one does. Only they compute
  /// the condition, if it is written in the call.
  template <class Body> Branch else_if(Operand<Kind::Bool> condition, Body&& body) && {
    enter_else_with_condition();
    const ir::Value owner = append_if(owners_.front().builder(), condition);
    detail::expand_block(owner, 0, std::forward<Body>(body));
    leave_else();
    owners_.push_back(owner);
    return std::move(*this);
  }

  /// The side for the units where no condition holds.
  template <class Body> void else_(Body&& body) && {
    static_assert(std::is_void_v<std::invoke_result_t<Body>>,
                  "a branch gives no value; assign a Var, or use Scope::guard");
    enter_else();
    std::forward<Body>(body)();
    leave_else();
  }

private:
  friend class Scope;
  explicit Branch(const ir::Value& owner) : owners_{owner} {}

  static ir::Value append_if(const ir::Builder& builder, const detail::Term& condition);
  /// Throws if anything has been appended since the branch.
  void enter_else() const;
  /// Takes what has been appended since the branch along.
  void enter_else_with_condition() const;
  void leave_else() const;

  /// Each `if` stands in the second block of the one before.
  std::vector<ir::Value> owners_;
};

/// A device switch on an integer. No case falls into the next.
class KILN_API Switch {
public:
  /// Runs `body` in the units whose value is one of the labels. No label may come twice.
  template <class Body>
  Switch case_(const std::vector<std::int64_t>& labels, Body&& body,
               Location at = Location::current()) && {
    detail::expand_block(append_case(labels, at), 0, std::forward<Body>(body));
    return std::move(*this);
  }

  /// The same for one label.
  template <class Body>
  Switch case_(std::int64_t label, Body&& body, Location at = Location::current()) && {
    return std::move(*this).case_(std::vector{label}, std::forward<Body>(body), at);
  }

  /// Runs `body` in the units that no case took.
  template <class Body> void default_(Body&& body, Location at = Location::current()) && {
    detail::expand_block(append_default(at), 0, std::forward<Body>(body));
  }

private:
  friend class Scope;
  explicit Switch(ir::Value value) : value_(std::move(value)) {}

  ir::Value append_case(const std::vector<std::int64_t>& labels, Location at);
  [[nodiscard]] ir::Value append_default(Location at) const;
  [[nodiscard]] ir::Value is_among(const std::vector<std::int64_t>& labels, Location at) const;

  ir::Value value_;
  std::vector<std::int64_t> labels_;
};

// NOLINTEND(readability-identifier-naming)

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

  /// The same loop, whose body a GPU's compiler repeats `factor` times. 1 keeps it from unrolling.
  [[nodiscard]] Range unroll(int factor) const;

  /// Appends the loop, and enters its body.
  [[nodiscard]] Iterator begin() const;
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

private:
  friend class Scope;
  Range(const ir::Builder& builder, std::initializer_list<detail::Term> bounds, Location at);

  std::vector<ir::Value> bounds_;
  Location at_;
  /// 0 leaves the choice to the compiler.
  int unroll_ = 0;
};

} // namespace kiln
