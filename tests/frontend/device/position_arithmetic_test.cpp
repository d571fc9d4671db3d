// Integer operations between a unit's position and a constant, in either order. The cpu device
// computes many of these once for a run of units.
#include "tests/support/fixtures.hpp"

#include <array>

namespace kiln::test {
namespace {

constexpr int position_units = 64;
constexpr std::array<std::uint32_t, 8> position_constants{1, 2, 3, 5, 31, 32, 63, 64};

struct PositionOperation {
  std::string name;
  std::function<Int(const Int&, const Int&)> on_device;
  std::function<std::uint32_t(std::uint32_t, std::uint32_t)> on_host;
};

std::vector<PositionOperation> position_operations() {
  return {{"+", std::plus{}, std::plus{}},
          {"-", std::minus{}, std::minus{}},
          {"*", std::multiplies{}, std::multiplies{}},
          {"&", std::bit_and{}, std::bit_and{}},
          {"/", std::divides{}, std::divides{}},
          {"%", std::modulus{}, std::modulus{}},
          {"<<", [](const Int& a, const Int& b) { return a << b; },
           [](std::uint32_t a, std::uint32_t b) { return b < 32 ? a << b : 0; }},
          {">>", [](const Int& a, const Int& b) { return a >> b; },
           [](std::uint32_t a, std::uint32_t b) { return b < 32 ? a >> b : 0; }}};
}

/// Calls `visit(left, right)` for each constant on each side of several multiples of the position.
/// A divisor has 1 added, so that it is never 0.
template <class T>
void for_each_pair(const T& position, bool divides, const auto& constant, const auto& visit) {
  for (const T& term : {position, T(position + 1), T((position * 4) + 2), T(70 - position)}) {
    for (const std::uint32_t value : position_constants) {
      visit(term, constant(value));
      visit(constant(value), divides ? T(term + 1) : term);
    }
  }
}

TEST_CASE_FIXTURE(
    OnDevice, "an operation on a unit's position and a constant gives each unit its own result") {
  for (const PositionOperation& operation : position_operations()) {
    INFO(operation.name);
    const bool divides = operation.name == "/" || operation.name == "%";
    Values expected;
    for (std::uint32_t unit = 0; unit < position_units; ++unit) {
      for_each_pair(unit, divides, std::identity{},
                    [&](auto a, auto b) { expected.push_back(operation.on_host(a, b)); });
    }
    const std::int64_t each = std::ssize(expected) / position_units;
    const auto kernel = [&](Scope& s, Out<Int> results) {
      const Int first = s.unit_pos() * each;
      int next = 0;
      for_each_pair(
          Int(cast(s.unit_pos(), u32)), divides, [&](auto value) { return s.constant(value, u32); },
          [&](const Int& a, const Int& b) {
            const Int result = operation.on_device(a, b);
            results[first + next++] = result;
          });
    };
    const Tensor results = stream.empty(u32, {std::ssize(expected)});
    Kernel{"positions", kernel}.launch(stream, Grid(1, position_units), results);
    check(results, expected);
  }
}

} // namespace
} // namespace kiln::test
