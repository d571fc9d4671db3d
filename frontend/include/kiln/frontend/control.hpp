// What `Scope::if_`, `Scope::switch_` and `Scope::range` give.
#pragma once

#include <kiln/frontend/handles.hpp>

#include <iterator>
#include <memory>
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

/// A device branch whose first side has been expanded. Copies name the same chain, which a C++ loop
/// can go on adding to.
class KILN_API Branch {
public:
  Branch(const Branch&) = default;
  Branch& operator=(const Branch&) = default;
  ~Branch() = default;

  /// The side for the units where no condition so far holds, and this one does. Only they compute
  /// the condition, and no other effect may come between this side and the one before.
  template <class Body> Branch else_if(Operand<Kind::Bool> condition, Body&& body) const {
    detail::expand_block(append_else_if(condition), 0, std::forward<Body>(body));
    leave_else();
    return *this;
  }

  /// The side for the units where no condition holds. It ends the chain.
  template <class Body> void else_(Body&& body, Location at = Location::current()) const {
    static_assert(std::is_void_v<std::invoke_result_t<Body>>,
                  "a branch gives no value; assign a Var, or use Scope::guard");
    enter_else(at);
    std::forward<Body>(body)();
    leave_else();
  }

private:
  friend class Scope;
  struct Chain;
  explicit Branch(const ir::Value& owner);

  static ir::Value append_if(const ir::Builder& builder, const detail::Term& condition);
  /// Enters the last else with what computes the condition, and appends an `if` there.
  [[nodiscard]] ir::Value append_else_if(const detail::Term& condition) const;
  /// Throws if anything has been appended since the branch.
  void enter_else(Location at) const;
  void leave_else() const;

  /// Never null, since a move copies.
  std::shared_ptr<Chain> chain_;
};

/// A device switch on an integer. No case falls into the next. Copies name the same switch, which
/// a C++ loop can go on adding to.
class KILN_API Switch {
public:
  Switch(const Switch&) = default;
  Switch& operator=(const Switch&) = default;
  ~Switch() = default;

  /// Runs `body` in the units whose value is one of the labels. No label may come twice.
  template <class Body>
  Switch case_(const std::vector<std::int64_t>& labels, Body&& body,
               Location at = Location::current()) const {
    detail::expand_block(append_case(labels, at), 0, std::forward<Body>(body));
    return *this;
  }

  /// Runs `body` in the units whose value is this label.
  template <class Body>
  Switch case_(std::int64_t label, Body&& body, Location at = Location::current()) const {
    return case_(std::vector{label}, std::forward<Body>(body), at);
  }

  /// Runs `body` in the units that no case took. It ends the switch.
  template <class Body> void default_(Body&& body, Location at = Location::current()) const {
    detail::expand_block(append_default(at), 0, std::forward<Body>(body));
  }

private:
  friend class Scope;
  struct Cases;
  explicit Switch(const ir::Value& value);

  [[nodiscard]] ir::Value append_case(const std::vector<std::int64_t>& labels, Location at) const;
  [[nodiscard]] ir::Value append_default(Location at) const;

  /// Never null, since a move copies.
  std::shared_ptr<Cases> cases_;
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

  /// A copy of this range, whose loop a GPU's compiler unrolls `factor` times. 1 keeps it from
  /// unrolling.
  [[nodiscard]] Range unroll(int factor) const;

  /// The start, the stop and the step, for the Builder.
  [[nodiscard]] const std::vector<ir::Value>& bounds() const { return bounds_; }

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
