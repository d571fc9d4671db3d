// Each operation has a row of the tensors, in which 1 and 1 replace a pair that it does not define.
#include "tests/frontend/device/operations.hpp"

namespace kiln::test {
namespace {

struct Pairs {
  Values lefts;
  Values rights;
  Values expected;

  void add(const Operation& operation, Real a, Real b) {
    const Result result = operation.on_host(a, b);
    lefts.push_back(result ? a : 1);
    rights.push_back(result ? b : 1);
    expected.push_back(result ? *result : operation.on_host(1, 1).value_or(0));
  }
};

void check_rows(const Fixture& on, const Operations& operations, const Tensor& y,
                const Values& expected) {
  const std::int64_t length = y.size() / std::ssize(operations.rows);
  std::int64_t start = 0;
  for (const Operation& operation : operations.rows) {
    INFO(operation.name);
    on.check(y.slice(0, start, start + length),
             {expected.begin() + start, expected.begin() + start + length});
    start += length;
  }
}

} // namespace

void Operations::add_comparisons() {
  const auto add = [&](const char* label, auto compare) {
    rows.push_back({label, [=](Operands a, Operands b) { return Number(compare(a, b)); },
                    [=](Real a, Real b) { return compare(a, b) ? 1 : 0; }});
  };
  add("==", [](const auto& a, const auto& b) { return a == b; });
  add("!=", [](const auto& a, const auto& b) { return a != b; });
  add("<", [](const auto& a, const auto& b) { return a < b; });
  add("<=", [](const auto& a, const auto& b) { return a <= b; });
  add(">", [](const auto& a, const auto& b) { return a > b; });
  add(">=", [](const auto& a, const auto& b) { return a >= b; });
  rows.push_back({"select", [](Operands a, Operands b) { return select(a > b, a, b); },
                  [](Real a, Real b) { return a > b ? a : b; }});
}

void Operations::add_bitwise() {
  const auto add = [&](const char* label, auto combine) {
    rows.push_back({label, combine, [combine, type = dtype](Real a, Real b) {
                      return decode(combine(encode(a, type), encode(b, type)), type);
                    }});
  };
  add("&", std::bit_and{});
  add("|", std::bit_or{});
  add("^", std::bit_xor{});
}

void Operations::check(const Fixture& on, int left_lanes, int right_lanes) const {
  const Values edges = edge_values(dtype);
  const std::int64_t count = std::ssize(edges);
  INFO(left_lanes, " by ", right_lanes, " lanes, on pairs of ", count, " values");
  const int lanes = std::max(left_lanes, right_lanes);
  const std::int64_t per_edge = (count + lanes - 1) / lanes;
  Pairs pairs;
  for (const Operation& operation : rows) {
    for (std::int64_t i = 0; i < count * per_edge * lanes; ++i) {
      const std::int64_t shift = left_lanes == right_lanes ? i % lanes : 0;
      const Real slow = edges[((i / lanes / per_edge) + shift) % count];
      const Real fast = edges[i % (per_edge * lanes) % count];
      pairs.add(operation, right_lanes == lanes ? slow : fast, right_lanes == lanes ? fast : slow);
    }
  }
  const auto operand = [&](const Values& values, int own_lanes) {
    const int step = lanes / own_lanes;
    const Values kept =
        tabulate(std::ssize(values) / step, [&](auto i) { return values[i * step]; });
    return on.upload(kept, dtype).vectorized(own_lanes);
  };
  const Kernel kernel{
      "operations",
      [&](Scope& s, In<Number> a, In<Number> b, Out<Number> y) {
        for (int row = 0; row < std::ssize(rows); ++row) {
          const Int i = s.absolute_pos() + row * count * per_edge;
          y[i] = cast(rows[row].on_device(cast(a[i], computed_as), cast(b[i], computed_as)), dtype);
        }
      },
      {.checked = false}};
  const Tensor y = on.stream.empty(dtype, {std::ssize(pairs.expected)});
  kernel.launch(on.stream, Grid(per_edge, count), operand(pairs.lefts, left_lanes),
                operand(pairs.rights, right_lanes), y.vectorized(lanes));
  check_rows(on, *this, y, pairs.expected);
}

void Operations::check_folded(const Fixture& on) const {
  constexpr std::size_t per_row = 8;
  const Values edges = edge_values(dtype);
  Pairs pairs;
  for (std::size_t i = 0; i < rows.size() * per_row; ++i) {
    const std::size_t pair = i * 101;
    pairs.add(rows[i / per_row], edges[pair / edges.size() % edges.size()],
              edges[pair % edges.size()]);
  }
  const Kernel kernel{
      "folded",
      [&](Scope& s, Out<Number> y) {
        const auto known = [&](Real value) {
          return cast(s.constant(Scalar::from_bits(encode(value, dtype), dtype), dtype),
                      computed_as);
        };
        for (std::size_t i = 0; i < pairs.expected.size(); ++i) {
          y[i] = cast(rows[i / per_row].on_device(known(pairs.lefts[i]), known(pairs.rights[i])),
                      dtype);
        }
      },
      {.checked = false}};
  const Tensor y = on.stream.empty(dtype, {std::ssize(pairs.expected)});
  kernel.launch(on.stream, Grid(1, 1), y);
  INFO("on constants");
  check_rows(on, *this, y, pairs.expected);
}

} // namespace kiln::test
