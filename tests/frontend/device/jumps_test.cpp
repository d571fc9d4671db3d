// Else-if chains, switches, and the ways out of a loop or a kernel.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

/// Checks what `on_device` leaves in a variable of each unit, against `on_host`.
void check_jumps(const Fixture& on, const std::function<void(Scope&, Int, Var<Int>&)>& on_device,
                 const std::function<int(int)>& on_host, Location at = Location::current()) {
  constexpr int units = 45;
  const Kernel kernel{"jumps", [&](Scope& s, Out<Int> y) {
                        Var result = s.constant(0, i32);
                        on_device(s, cast(s.unit_pos(), i32), result);
                        y[s.unit_pos()] = result;
                      }};
  const Tensor y = on.upload(Values(units, -1), i32);
  kernel.launch(on.stream, Grid(1, units), y);
  on.check(y, tabulate(units, [&](auto i) { return on_host(static_cast<int>(i)); }), {}, at);
}

TEST_CASE_FIXTURE(OnDevice, "an else-if computes its condition only where no earlier one holds") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    s.if_(i % 5 == 0, [&] { result = 1; })
        .else_if(12 / (i % 5) > 5, [&] { result = 2; })
        .else_if(12 / (i % 5 - 1) == 6, [&] { result = 3; })
        .else_([&] { result = 4; });
    s.if_(i < 10, [&] { result += 10; }).else_if(i < 20, [&] { result += 20; });
  };
  check_jumps(*this, on_device, [](int i) {
    return std::array{1, 2, 2, 3, 4}[i % 5] + std::array{10, 20, 0, 0, 0}[i / 10];
  });
}

/// The bits of a number, by a loop with variables of its own.
Int count_digits(const Scope& s, const Int& number) {
  Var digits = s.constant(0, i32);
  for (const Int k : s.range(s.constant(32, i32))) {
    s.if_(number >> k == 0, [&] { s.break_(); });
    digits += 1;
  }
  return digits;
}

TEST_CASE_FIXTURE(OnDevice, "the condition of an else-if may loop, and may use an atomic") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    const Shared visits = s.shared(i32, s.cube_dim().x);
    visits[i] = 0;
    s.if_(i < 5, [&] { result = 1; })
        .else_if(count_digits(s, i) == 3, [&] { result = 2; })
        .else_if(i < 20 && count_digits(s, atomic_add(visits[i], 10) + i) == 4,
                 [&] { result = 3; });
    result += visits[i];
  };
  check_jumps(*this, on_device, [](int i) {
    return i < 8 ? 1 + int{i >= 5} : std::array{0, 13, 10, 0, 0, 0}[i / 8] * int{i < 20};
  });
}

TEST_CASE_FIXTURE(OnDevice, "a C++ loop can build an else-if chain and a switch") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    const Branch branch = s.if_(i < 4, [&] { result = 1; });
    for (int k = 2; k < 10; ++k) {
      branch.else_if(i < 4 * k, [&] { result = k; });
    }
    branch.else_([&] { result = 10; });

    Switch cases = s.switch_(i).case_(0, [] {});
    for (int k = 1; k < 20; ++k) {
      // NOLINTNEXTLINE(bugprone-use-after-move, performance-move-const-arg): a move does no harm.
      const Switch same = std::move(cases);
      same.case_(k, [&] { result += 100 * k; });
    }
    cases.default_([&] { result += 5000; }); // NOLINT(bugprone-use-after-move)
  };
  check_jumps(*this, on_device,
              [](int i) { return std::min((i / 4) + 1, 10) + (i < 20 ? 100 * i : 5000); });
}

TEST_CASE_FIXTURE(OnDevice, "a switch runs one case, even if that changes the variable it tests") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    result = i % 6 - 1;
    s.switch_(result)
        .case_(-1, [&] { result = 0; })
        .case_({0, 2}, [&] { result = 3; })
        .case_(3, [&] { result = 30; })
        .default_([&] { result += 100; });
    s.switch_(i).case_(44, [&] { result = 7; });
  };
  check_jumps(*this, on_device,
              [](int i) { return i == 44 ? 7 : std::array{0, 3, 101, 3, 30, 104}[i % 6]; });
}

TEST_CASE_FIXTURE(OnDevice, "break and continue act on the innermost loop of each unit") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    for (const Int outer : s.range(i % 7)) {
      s.if_(outer == 1, [&] { s.continue_(); });
      for (const Int inner : s.range(0, i, 2)) {
        s.switch_(inner).case_(4, [&] { s.continue_(); });
        s.if_(inner > outer * 5, [&] { s.break_(); });
        result += inner + 1;
      }
      s.if_(result > 60, [&] { s.break_(); });
      result += 3;
    }
  };
  check_jumps(*this, on_device, [](int i) {
    int result = 0;
    for (int outer = 0; outer < i % 7; outer += outer == 0 ? 2 : 1) {
      for (int inner = 0; inner < i && inner <= outer * 5; inner += 2) {
        result += inner == 4 ? 0 : inner + 1;
      }
      if (result > 60) {
        break;
      }
      result += 3;
    }
    return result;
  });
}

TEST_CASE_FIXTURE(OnDevice, "continue in a while loop tests its condition again") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    Var left = i;
    s.while_(
        [&] { return left > 0; },
        [&] {
          left -= 1;
          s.if_(left % 2 == 0, [&] { s.continue_(); }).else_if(left == 31, [&] { s.break_(); });
          result += 1;
        });
  };
  check_jumps(*this, on_device, [](int i) { return i < 32 ? i / 2 : (i - 32) / 2; });
}

TEST_CASE_FIXTURE(OnDevice, "a unit that returns does nothing more, and the others go on") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    s.if_(i % 4 == 1, [&] { s.return_(); });
    for (const Int k : s.range(i)) {
      s.if_(k == 40, [&] { s.return_(); });
      result += 2;
    }
  };
  check_jumps(*this, on_device, [](int i) { return i % 4 == 1 || i > 40 ? -1 : 2 * i; });
}

TEST_CASE_FIXTURE(OnDevice, "units that left a loop at different times meet again after it") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    s.while_([] { return true; },
             [&] {
               s.if_(result == i, [&] { s.break_(); });
               result += 1;
             });
    result = cube_reduce(result, std::plus{});
  };
  check_jumps(*this, on_device, [](int) { return 44 * 45 / 2; });
}

TEST_CASE_FIXTURE(OnDevice, "an unroll factor changes no trip") {
  const auto on_device = [](Scope& s, Int i, Var<Int>& result) {
    for (const int factor : {1, 3, 8}) {
      for (const Int k : s.range(i).unroll(factor)) {
        result += k;
      }
    }
  };
  check_jumps(*this, on_device, [](int i) { return 3 * i * (i - 1) / 2; });
}

} // namespace
} // namespace kiln::test
