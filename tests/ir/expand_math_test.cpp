// Runs the expanded math functions, and holds them to the limits of docs/math.md.
#include "ir/src/function/verify.hpp"
#include "ir/src/math/expand_math.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_rows.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "ir/src/types/convert.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numbers>
#include <random>

namespace kiln::detail::expanded_math {
namespace {

using Real = long double;
/// The bits of one value in each of many runs. A vector's lanes lie side by side.
using Column = std::vector<std::uint64_t>;

struct Limit {
  Op op;
  Real (*exact)(Real, Real);
  /// Where the function does the most.
  double range;
  /// Steps from the correctly rounded result.
  int f32_ulps;
  int f64_ulps;
};

template <Real (*function)(Real)> Real unary(Real a, Real /*b*/) { return function(a); }
Real inverse(Real x) { return 1 / x; }
Real inverse_root(Real x) { return 1 / sqrtl(x); }

constexpr auto limits = std::to_array<Limit>({
    {Op::Rsqrt, unary<inverse_root>, 100, 2, 1},
    {Op::Exp, unary<expl>, 110, 2, 1},
    {Op::Exp2, unary<exp2l>, 155, 2, 1},
    {Op::Expm1, unary<expm1l>, 4, 1, 1},
    {Op::Log, unary<logl>, 4, 1, 1},
    {Op::Log2, unary<log2l>, 4, 1, 1},
    {Op::Log1p, unary<log1pl>, 1, 1, 1},
    {Op::Pow, powl, 20, 4, 2},
    {Op::Hypot, hypotl, 9, 3, 2},
    {Op::Erf, unary<erfl>, 6, 2, 2},
    {Op::Erfc, unary<erfcl>, 28, 4, 5},
    {Op::Sin, unary<sinl>, 20, 2, 2},
    {Op::Cos, unary<cosl>, 20, 2, 2},
    {Op::Tan, unary<tanl>, 20, 4, 2},
    {Op::Asin, unary<asinl>, 1, 2, 2},
    {Op::Acos, unary<acosl>, 1, 2, 2},
    {Op::Atan, unary<atanl>, 8, 2, 2},
    {Op::Atan2, atan2l, 8, 3, 2},
    {Op::Sinh, unary<sinhl>, 10, 3, 2},
    {Op::Cosh, unary<coshl>, 10, 2, 1},
    {Op::Tanh, unary<tanhl>, 4, 2, 1},
    {Op::Asinh, unary<asinhl>, 8, 3, 3},
    {Op::Acosh, unary<acoshl>, 8, 4, 3},
    {Op::Atanh, unary<atanhl>, 1, 3, 2},
    {Op::ApproxRecip, unary<inverse>, 100, 1, 1},
    {Op::ApproxSqrt, unary<sqrtl>, 100, 1, 1},
    {Op::ApproxRsqrt, unary<inverse_root>, 100, 2, 1},
    {Op::ApproxExp2, unary<exp2l>, 155, 2, 1},
    {Op::ApproxLog2, unary<log2l>, 4, 1, 1},
    {Op::ApproxSin, unary<sinl>, 20, 2, 2},
    {Op::ApproxCos, unary<cosl>, 20, 2, 2},
    {Op::ApproxTanh, unary<tanhl>, 4, 2, 1},
});
static_assert(std::ssize(limits) == std::ranges::count_if(op_rows::table, [](const OpInfo& row) {
                return row.is_in(is::inexact);
              }));

constexpr ValueId left_id{0};
constexpr ValueId right_id{1};
constexpr ValueId result_id{2};

/// Two parameters, and `op` of them.
Function expanded(Op op, Type left, Type right) {
  Instruction call{.op = op, .operands = {left_id, right_id}};
  call.operands.resize(info(op).operands);
  Function function{.body = {left_id, right_id, result_id}};
  for (const Type type : {left, right}) {
    function.instructions.push_back({.op = Op::Parameter, .type = type, .attributes = {0}});
  }
  call.type = infer_type(function, call);
  function.instructions.push_back(call);
  expand_math(function);
  CHECK(function[result_id].type == call.type);
  return function;
}

/// Runs such a function many times at once.
class Runner {
public:
  Runner(const Function& function, const Column& left, const Column& right)
      : function_(function), runs_(left.size() / function[left_id].type.lanes),
        columns_(function.instructions.size()) {
    columns_[0] = left;
    columns_[1] = right;
    run(function.body);
  }

  [[nodiscard]] Column result() const { return columns_[index_of(result_id)]; }

private:
  void run(const Block& block) {
    for (const ValueId id : block) {
      if (function_[id].op != Op::Parameter && function_[id].op != Op::Yield) {
        columns_[index_of(id)] = compute(function_[id]);
      }
    }
  }

  [[nodiscard]] Column spread(ValueId id, int lanes) const {
    const Column& own = columns_[index_of(id)];
    if (function_[id].type.lanes == lanes) {
      return own;
    }
    Column column;
    for (const std::uint64_t bits : own) {
      column.insert(column.end(), lanes, bits);
    }
    return column;
  }

  Column compute(const Instruction& instruction) {
    const auto& operands = instruction.operands;
    if (instruction.op == Op::Guard) {
      run(instruction.blocks[0]);
      const ValueId yielded = function_[instruction.blocks[0].back()].operands[0];
      return compute({Op::Select, instruction.type, {operands[0], yielded, operands[1]}});
    }
    Column column(runs_ * instruction.type.lanes);
    if (instruction.op == Op::Constant) {
      std::ranges::fill(column, constant_value(instruction).bits());
      return column;
    }
    const Type from = function_[operands[0]].type;
    if (instruction.op == Op::Extract) {
      for (std::size_t i = 0; i < runs_; ++i) {
        column[i] = columns_[index_of(operands[0])][(i * from.lanes) + instruction.attributes[0]];
      }
      return column;
    }
    const auto [a, b, c] = std::array{spread(operands[0], instruction.type.lanes),
                                      spread(operands[1 % operands.size()], instruction.type.lanes),
                                      spread(operands.back(), instruction.type.lanes)};
    evaluate(instruction.op, from.dtype, instruction.type.dtype,
             {.result = column, .operands = {a.data(), b.data(), c.data()}});
    return column;
  }

  const Function& function_;
  std::size_t runs_;
  std::vector<Column> columns_;
};

struct Inputs {
  StorageType dtype;
  Column left{};
  Column right{};

  void add(double a, double b) {
    left.push_back(encode_float(a, dtype));
    right.push_back(encode_float(b, dtype));
  }
};

/// Those of C's special cases, the ends of each dtype, and where the exponentials leave the range.
std::vector<double> special_values() {
  std::vector<double> values{std::nan("")};
  for (const double size :
       {0.0,       0.5,       1.0,         2.0,         3.0,        HUGE_VAL,
        0x1p-149,  0x1p-126,  1 - 0x1p-24, 1 + 0x1p-23, 0x1p23 + 1, 0x1.fffffep127,
        0x1p-1074, 0x1p-1022, 1 - 0x1p-53, 1 + 0x1p-52, 0x1p52 + 1, 0x1.fffffffffffffp1023,
        126.0,     125.7,     127.9,       128.0,       88.7,       89.4,
        103.0,     709.7,     710.4,       744.0}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// The special values or their pairs, random bits, and random numbers in the usual range.
Inputs inputs_for(const Limit& limit, StorageType dtype, int count) {
  Inputs inputs{dtype};
  const std::vector<double> specials = special_values();
  for (const double a : specials) {
    for (const double b :
         std::span(specials).first(info(limit.op).operands == 2 ? specials.size() : 1)) {
      inputs.add(a, b);
    }
  }
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> usual(-limit.range, limit.range);
  for (int i = 0; i < count; ++i) {
    for (Column* column : {&inputs.left, &inputs.right}) {
      column->push_back(extend(random(), info(dtype)));
      column->push_back(encode_float(usual(random), dtype));
    }
  }
  return inputs;
}

bool is_within(int ulps, double found, Real exact, StorageType dtype) {
  if (std::isnan(exact) || std::isnan(found)) {
    return std::isnan(exact) && std::isnan(found);
  }
  const std::uint64_t wanted = encode_float(static_cast<double>(std::abs(exact)), dtype);
  const std::uint64_t given = encode_float(std::abs(found), dtype);
  const std::uint64_t allowed = exact == 0 || std::isinf(exact) ? 0 : ulps;
  return std::signbit(found) == std::signbit(exact) &&
         std::max(wanted, given) - std::min(wanted, given) <= allowed;
}

void check_limit(const Limit& limit, const Inputs& inputs) {
  const StorageType dtype = inputs.dtype;
  const Column results =
      Runner(expanded(limit.op, {dtype}, {dtype}), inputs.left, inputs.right).result();
  const int wide_ulps = dtype == f64 ? limit.f64_ulps : limit.f32_ulps;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const double a = decode_float(inputs.left[i], dtype);
    const double b = decode_float(inputs.right[i], dtype);
    const double found = decode_float(results[i], dtype);
    const bool is_flushed = limit.op == Op::ApproxExp2 && dtype != f64 && a < -126 && found == 0;
    if (!is_flushed &&
        !is_within(is_narrow_float(dtype) ? 1 : wide_ulps, found, limit.exact(a, b), dtype)) {
      FAIL_CHECK(fmt::format("{} of {} gives {} for {} and {}", info(limit.op).name,
                             info(dtype).name, found, a, b));
      return;
    }
  }
}

const Limit& limit_of(Op op) { return *std::ranges::find(limits, op, &Limit::op); }

TEST_CASE("expanded math stays within its limits in every dtype") {
  for (const Limit& limit : limits) {
    for (const StorageType dtype : {e4m3, e5m2, f16, bf16, f32, f64}) {
      check_limit(limit, inputs_for(limit, dtype, is_narrow_float(dtype) ? 200 : 4000));
    }
  }
}

TEST_CASE("expanded erf and tanh end at exactly 1") {
  for (const StorageType dtype : {f32, f64}) {
    Inputs inputs{dtype};
    for (const double x : {20.0, 141.0, 1e30, HUGE_VAL}) {
      inputs.add(x, 0);
    }
    for (const Op op : {Op::Erf, Op::Tanh}) {
      CHECK(Runner(expanded(op, {dtype}, {dtype}), inputs.left, inputs.right).result() ==
            Column(4, encode_float(1, dtype)));
    }
  }
}

TEST_CASE("expanded math reduces angles of any size, and those nearest to a multiple of pi / 2") {
  for (const StorageType dtype : {f32, f64}) {
    Inputs inputs{dtype};
    inputs.add(std::ldexp(16367173.0, 72), 0);
    inputs.add(std::ldexp(6381956970095103.0, 797), 0);
    for (int exponent = 0; exponent < (dtype == f32 ? 128 : 1024); ++exponent) {
      const Real turns = std::floor(std::ldexp(1.2345L, exponent));
      inputs.add(static_cast<double>(turns * std::numbers::pi_v<Real> / 2), 0);
    }
    for (const Op op : {Op::Sin, Op::Cos, Op::Tan}) {
      check_limit(limit_of(op), inputs);
    }
  }
}

TEST_CASE("an expanded pow keeps its digits up to overflow, and down through the subnormals") {
  for (const StorageType dtype : {f32, f64}) {
    Inputs inputs{dtype};
    std::mt19937_64 random(1);
    std::uniform_real_distribution<double> unit(-1, 1);
    for (int i = 0; i < 1000; ++i) {
      const double base = 1 + (unit(random) / 2);
      inputs.add(base, unit(random) * (dtype == f32 ? 155 : 1080) / std::log2(base));
    }
    check_limit(limit_of(Op::Pow), inputs);
  }
}

TEST_CASE("expanded math gives each lane what it gives a scalar, and a scalar stands for all") {
  for (const Limit& limit : limits) {
    for (const StorageType dtype : {bf16, f32, f64}) {
      // Only one lane is a huge angle, and it is the last.
      Inputs inputs{dtype};
      for (int lane = 0; lane < max_lanes; ++lane) {
        inputs.add(lane + 1 < max_lanes ? 0.05 * (lane + 1) : 1e30, 1.5);
      }
      const Type scalar{dtype};
      const Type vector{dtype, max_lanes};
      const auto run = [&](Type left, const Column& a, Type right, const Column& b) {
        return Runner(expanded(limit.op, left, right), a, b).result();
      };
      const Column one{inputs.right[0]};
      INFO(info(limit.op).name);
      CHECK(run(vector, inputs.left, scalar, one) ==
            run(scalar, inputs.left, scalar, inputs.right));
      if (info(limit.op).operands == 2) {
        CHECK(run(scalar, one, vector, inputs.left) ==
              run(scalar, inputs.right, scalar, inputs.left));
      }
    }
  }
}

/// Whether the value is a product, or might be one for all that the formula knows.
bool may_be_product(const Function& function, ValueId id) {
  const Instruction& instruction = function[id];
  return instruction.op == Op::Parameter || instruction.op == Op::Multiply ||
         (instruction.op == Op::Negate && may_be_product(function, instruction.operands[0]));
}

bool is_unsafe(const Function& function, const Instruction& instruction) {
  const bool is_sum = instruction.op == Op::Add || instruction.op == Op::Subtract;
  const auto fuses = [&](ValueId id) { return may_be_product(function, id); };
  return is_inexact(instruction.op) || can_fault(instruction.op, instruction.type.dtype) ||
         (is_sum && kind_of(instruction.type.dtype) == Kind::Float &&
          std::ranges::any_of(instruction.operands, fuses));
}

TEST_CASE("expanded math has nothing that is inexact, can fault or may fuse") {
  for (const Limit& limit : limits) {
    for (const StorageType dtype : {f32, f64}) {
      const Function function = expanded(limit.op, {dtype}, {dtype});
      verify(function);
      INFO(info(limit.op).name);
      CHECK(std::ranges::none_of(function.instructions, [&](const Instruction& instruction) {
        return is_unsafe(function, instruction);
      }));
    }
  }
}

Function nested_math() {
  return parse(R"(kir 1
kernel "k" target=sm_90a cube=32x1x1 index=i32 {
  %y = parameter rank=1 : out<f16x3>
  %c = parameter rank=0 : bool
  %i = absolute_pos axis=x : index
  %x = load %y, %i : f16x3
  if %c {
    %g = guard %c, %x : f16x3 {
      %s = sin %x : f16x3
      %e = exp %s : f16x3
      yield %e
    }
    %p = pow %g, %x : f16x3
    store %y, %i, %p
  }
})",
               "math.kir");
}

TEST_CASE("expanding math reaches nested blocks, and keeps each instruction's id") {
  const Function before = nested_math();
  Function after = before;
  expand_math(after);
  verify(after);
  std::vector<ValueId> kept;
  walk(after, after.body, [&](ValueId id) {
    CHECK(!is_inexact(after[id].op));
    if (index_of(id) < before.instructions.size()) {
      CHECK(after[id].type == before[id].type);
      kept.push_back(id);
    }
  });
  std::vector<ValueId> original;
  walk(before, before.body, [&](ValueId id) { original.push_back(id); });
  CHECK(kept == original);
}

TEST_CASE("the host's rounding mode does not reach expanded math") {
  for (const Limit& limit : limits) {
    const auto text = [&](int mode) {
      std::fesetround(mode);
      const Function function = expanded(limit.op, {f32}, {f32});
      std::fesetround(FE_TONEAREST);
      return print(function);
    };
    CHECK(text(FE_UPWARD) == text(FE_DOWNWARD));
  }
}

} // namespace
} // namespace kiln::detail::expanded_math
