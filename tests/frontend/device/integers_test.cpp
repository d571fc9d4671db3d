// Every operation on bools and integers, against plain C++ on all pairs of edge values.
#include "tests/frontend/device/operations.hpp"

#include <cmath>

namespace kiln::test {
namespace {

Operations bool_operations() {
  Operations operations{boolean};
  operations.rows = {
      {"!", [](Operands a, Operands) { return Number(!a.as<Bool>()); },
       [](Real a, Real) { return 1 - a; }},
      {"&&", [](Operands a, Operands b) { return Number(a.as<Bool>() && b.as<Bool>()); },
       [](Real a, Real b) { return a * b; }},
      {"||", [](Operands a, Operands b) { return Number(a.as<Bool>() || b.as<Bool>()); },
       [](Real a, Real b) { return std::max(a, b); }}};
  operations.add_bitwise();
  operations.add_comparisons();
  return operations;
}

Real floor_rest(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Operations integer_operations(StorageType dtype) {
  // Unsigned arithmetic wraps, and signed arithmetic must stay in range.
  const auto arithmetic = [dtype](auto compute) {
    return [=](Real a, Real b) -> Result {
      const Real exact = compute(a, b);
      if (!has_sign(dtype)) {
        return decode(compute(encode(a, dtype), encode(b, dtype)), dtype);
      }
      return exact < lowest(dtype) || exact > highest(dtype) ? Result{} : exact;
    };
  };
  const auto divides = [dtype](Real a, Real b) {
    return b != 0 && (b != -1 || a != lowest(dtype));
  };
  const auto is_oversized = [dtype](Real b) { return b < 0 || b >= 8.0L * size_of(dtype); };

  Operations operations{dtype};
  operations.rows = {
      {"+", std::plus{}, arithmetic(std::plus{})},
      {"-", std::minus{}, arithmetic(std::minus{})},
      {"*", std::multiplies{}, arithmetic(std::multiplies{})},
      {"/", std::divides{},
       [=](Real a, Real b) { return divides(a, b) ? (a - std::fmod(a, b)) / b : Result{}; }},
      {"%", std::modulus{},
       [=](Real a, Real b) { return divides(a, b) ? std::fmod(a, b) : Result{}; }},
      {"floor_divide", [](Operands a, Operands b) { return floor_divide(a, b); },
       [=](Real a, Real b) { return divides(a, b) ? (a - floor_rest(a, b)) / b : Result{}; }},
      {"floor_remainder", [](Operands a, Operands b) { return floor_remainder(a, b); },
       [=](Real a, Real b) { return divides(a, b) ? floor_rest(a, b) : Result{}; }},
      {"clamp", [](Operands a, Operands b) { return clamp(a, 2, b); },
       [](Real a, Real b) { return std::min(std::max(a, 2.0L), b); }},
      {"negate", [](Operands a, Operands) { return -a; },
       arithmetic([](auto a, auto) { return 0 - a; })},
      {"abs", [](Operands a, Operands) { return abs(a); },
       [=](Real a, Real) { return -a > highest(dtype) ? Result{} : std::abs(a); }},
      {"min", [](Operands a, Operands b) { return min(a, b); },
       [](Real a, Real b) { return std::min(a, b); }},
      {"max", [](Operands a, Operands b) { return max(a, b); },
       [](Real a, Real b) { return std::max(a, b); }},
      {"~", [](Operands a, Operands) { return ~a; },
       [=](Real a, Real) { return decode(~encode(a, dtype), dtype); }},
      {"<<", [](Operands a, Operands b) { return a << b; },
       [=](Real a, Real b) {
         return is_oversized(b) ? 0 : decode(encode(a, dtype) << static_cast<int>(b), dtype);
       }},
      {">>", [](Operands a, Operands b) { return a >> b; },
       [=](Real a, Real b) {
         return std::floor(std::ldexp(a, is_oversized(b) ? -64 : -static_cast<int>(b)));
       }}};
  operations.add_bitwise();
  operations.add_comparisons();
  return operations;
}

/// The operations that `index` lacks, since their results depend on the width.
void add_fixed_width(Operations& operations) {
  using N = Operands;
  using Bits = std::uint64_t;
  const StorageType dtype = operations.dtype;
  const Bits width = 8 * size_of(dtype);
  const auto add = [&](const char* label, auto on_device, auto on_bits) {
    operations.rows.push_back({label, on_device, [=](Real a, Real b) {
                                 return decode(on_bits(encode(a, dtype), encode(b, dtype)), dtype);
                               }});
  };
  /// Bit k of the result is bit `source(k)` of `bits`.
  const auto moved = [=](Bits bits, auto source) {
    Bits result = 0;
    for (Bits k = 0; k < width; ++k) {
      result |= (bits >> (source(k) % width) & 1U) << k;
    }
    return result;
  };
  const auto saturated = [=](Real exact) {
    return std::clamp(exact, lowest(dtype), highest(dtype));
  };
  const auto top_half = [=](Bits a, Bits b) {
    __extension__ using Wide = unsigned __int128;
    const auto extended = [&](Bits x) { return decode(x, dtype) < 0 ? x - (Wide{1} << width) : x; };
    return static_cast<Bits>(extended(a) * extended(b) >> width);
  };
  // clang-format off
  add("wrapping_add", [](N a, N b) { return wrapping_add(a, b); }, std::plus{});
  add("wrapping_subtract", [](N a, N b) { return wrapping_subtract(a, b); }, std::minus{});
  add("wrapping_multiply", [](N a, N b) { return wrapping_multiply(a, b); }, std::multiplies{});
  add("multiply_high", [](N a, N b) { return multiply_high(a, b); }, top_half);
  add("popcount", [](N a, N) { return popcount(a); },
      [](Bits a, Bits) { return std::popcount(a); });
  add("leading_zeros", [](N a, N) { return leading_zeros(a); },
      [=](Bits a, Bits) { return width - std::bit_width(a); });
  add("trailing_zeros", [](N a, N) { return trailing_zeros(a); },
      [=](Bits a, Bits) { return std::min<Bits>(std::countr_zero(a), width); });
  add("reverse_bits", [](N a, N) { return reverse_bits(a); },
      [=](Bits a, Bits) { return moved(a, [&](Bits k) { return width - 1 - k; }); });
  add("rotate_left", [](N a, N b) { return rotate_left(a, b); },
      [=](Bits a, Bits b) { return moved(a, [&](Bits k) { return k - b; }); });
  add("rotate_right", [](N a, N b) { return rotate_right(a, b); },
      [=](Bits a, Bits b) { return moved(a, [&](Bits k) { return k + b; }); });
  operations.rows.push_back({"saturating_add", [](N a, N b) { return saturating_add(a, b); },
                             [=](Real a, Real b) { return saturated(a + b); }});
  operations.rows.push_back({"saturating_subtract",
                             [](N a, N b) { return saturating_subtract(a, b); },
                             [=](Real a, Real b) { return saturated(a - b); }});
  // clang-format on
}

void check_every_way(const Fixture& on, const Operations& operations) {
  operations.check(on, 1, 1);
  operations.check(on, 2, 2);
  operations.check_folded(on);
}

TEST_CASE_FIXTURE(OnDevice, "operations on bools follow their truth tables" *
                                doctest::test_suite("by architecture")) {
  check_every_way(*this, bool_operations());
}

TEST_CASE_FIXTURE(OnDevice, "operations on integers agree with arithmetic" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType dtype : integer_dtypes) {
    Operations operations = integer_operations(dtype);
    add_fixed_width(operations);
    check_every_way(*this, operations);
  }
}

TEST_CASE_FIXTURE(OnDevice, "operations on indices agree with those on i32" *
                                doctest::test_suite("by architecture")) {
  Operations operations = integer_operations(i32);
  operations.computed_as = index_type;
  check_every_way(*this, operations);
}

TEST_CASE_FIXTURE(
    OnDevice, "division truncates and floor division rounds down, for constants and at run time") {
  const Kernel kernel{"divide", [](Scope& s, Out<Int> y, Int seven, Int two) {
                        int next = 0;
                        for (const auto& [a, b] :
                             {std::pair{seven, two}, {s.constant(7, i32), s.constant(2, i32)}}) {
                          for (const Int& result : {-a / b, -a % b, a / -b, a % -b,
                                                    floor_divide(-a, b), floor_remainder(-a, b),
                                                    floor_divide(a, -b), floor_remainder(a, -b)}) {
                            y[next++] = result;
                          }
                        }
                      }};
  const Tensor y = stream.empty(i32, {16});
  kernel.launch(stream, Grid(1, 1), y, 7, 2);
  check(y, {-3, -1, -3, 1, -4, 1, -4, -1, -3, -1, -3, 1, -4, 1, -4, -1});
}

TEST_CASE_FIXTURE(OnDevice, "a right shift keeps the sign, even when it is oversized") {
  const Kernel kernel{"shift", [](Scope& s, Out<Int> y, Int x) {
                        const Int known = cast(s.constant(-16, i32), x.dtype());
                        y[0] = x >> 2;
                        y[1] = x >> 33;
                        y[2] = known >> 2;
                        y[3] = known >> 33;
                      }};
  const Tensor with_sign = stream.empty(i32, {4});
  kernel.launch(stream, Grid(1, 1), with_sign, -16);
  check(with_sign, {-4, -1, -4, -1});
  const Tensor without_sign = stream.empty(u32, {4});
  kernel.launch(stream, Grid(1, 1), without_sign, 0xfffffff0U);
  check(without_sign, {0x3ffffffc, 0, 0x3ffffffc, 0});
}

TEST_CASE_FIXTURE(OnDevice, "permute_bytes picks a byte or its sign for each nibble") {
  const Kernel kernel{"permute", [](Scope& s, Int low, Int high, In<Int> selectors, Out<Int> y) {
                        y[s.unit_pos()] = permute_bytes(low, high, selectors[s.unit_pos()]);
                      }};
  const Tensor y = stream.empty(u32, {6});
  kernel.launch(stream, Grid(1, 3), 0x33a21100U, 0xf7665544U,
                upload({0x3210, 0x7654, 0x0123, 0x7250, 0xfa98, 0xffff0404}, u32).vectorized(2),
                y.vectorized(2));
  check(y, {0x33a21100, 0xf7665544, 0x0011a233, 0xf7a25500, 0xffff0000, 0x00440044});
}

TEST_CASE_FIXTURE(OnDevice, "a constant selector takes the first operand's signs") {
  const Kernel kernel{"signs", [](Scope&, In<Int> low, Int high, Out<Int> whole, Out<Int> halves) {
                        const Int picked = permute_bytes(low[0], high, 0x08fb);
                        whole[0] = picked;
                        halves[0] = cast(picked, u16);
                      }};
  const Tensor whole = stream.empty(u32, {2});
  const Tensor halves = stream.empty(u16, {2});
  kernel.launch(stream, Grid(1, 1), upload({0x80000011, 0x000000f0}, u32).vectorized(2), 0U,
                whole.vectorized(2), halves.vectorized(2));
  check(whole, {0x110000ff, 0xf0ff0000});
  check(halves, {0x00ff, 0});
}

TEST_CASE_FIXTURE(OnDevice, "products of sign-extended bit fields add up") {
  const Kernel kernel{
      "fields", [](Scope&, Int a, Int b, Out<Int> y) {
        const auto nibble = [](Int word, int at) { return word << (28 - at) >> 28; };
        const auto byte = [](Int word, int at) { return cast(cast(word >> at, i8), i32); };
        y[0] = a + nibble(a, 0) * nibble(b, 0) + nibble(a, 16) * nibble(b, 16);
        y[1] = b + byte(a, 0) * byte(b, 0) + byte(a, 16) * byte(b, 16);
      }};
  const Tensor y = stream.empty(i32, {2});
  kernel.launch(stream, Grid(1, 1), 0x120334fe, 0x56fc7805, y);
  check(y, {0x120334fe - (2 * 5) - (3 * 4), 0x56fc7805 - (2 * 5) - (3 * 4)});
}

void shift_by_any(Scope& s, In<Int> counts, Out<Int> y) {
  const Int i = s.unit_pos();
  Var left = s.constant(1, y.dtype());
  left <<= counts[i];
  y[i] = join({left.get(), s.constant(has_sign(y.dtype()) ? -100 : 100, y.dtype()) >> counts[i]});
}

TEST_CASE_FIXTURE(OnDevice, "a shift takes a count of any integer dtype, which never wraps") {
  const std::vector<std::pair<StorageType, Values>> counts{
      {i8, {0, 3, -1, -128, 64}},
      {u8, {6, 128, 255}},
      {i16, {2, 257, -255}},
      {u32, {5, 0x1p16 + 1, 0x1p32 - 1}},
      {i64, {1, 0x1p32 + 1, -0x1p32 + 1, -0x1p63}},
      {u64, {4, 0x1p32, 0x1p63}}};
  for (const StorageType dtype : std::array<StorageType, 4>{i8, u16, i32, u64}) {
    for (const auto& [count_dtype, by] : counts) {
      const Real start = has_sign(dtype) ? -100 : 100;
      Values expected;
      for (const Real count : by) {
        const bool is_inside = count >= 0 && count < 8;
        expected.push_back(is_inside ? std::exp2(count) : 0);
        expected.push_back(std::floor(start / std::exp2(is_inside ? count : 64)));
      }
      const Tensor y = stream.empty(dtype, {std::ssize(expected)});
      Kernel{"shift", shift_by_any}.launch(stream, Grid(1, std::ssize(by)), upload(by, count_dtype),
                                           y.vectorized(2));
      check(y, expected);
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a position can be the count of a shift") {
  const Kernel kernel{
      "mask", [](Scope& s, Out<Int> y) { y[s.unit_pos()] = s.constant(1, u32) << s.unit_pos(); }};
  const Tensor y = stream.empty(u32, {70});
  kernel.launch(stream, Grid(1, 70), y);
  check(y, tabulate(70, [](auto i) { return i < 32 ? std::int64_t{1} << i : 0; }));
}

TEST_CASE_FIXTURE(OnDevice, "the opposite of the u16 0x8000 wraps before it is used") {
  const Kernel kernel{"opposite", [](Scope& s, In<Int> x, Out<Int> y) {
                        const Int v = x[s.unit_pos()];
                        int row = 0;
                        for (const Int& opposite :
                             {-v, ~v + 1, v * 0xffff, cast(-cast(v, i32), u16)}) {
                          y[s.unit_pos() + 2 * row++] = cast(reinterpret(opposite, i16), i32);
                        }
                      }};
  const Tensor y = stream.empty(i32, {8});
  kernel.launch(stream, Grid(1, 2), upload({0x8000, 3}, u16), y);
  check(y, {-32768, -3, -32768, -3, -32768, -3, -32768, -3});
}

} // namespace
} // namespace kiln::test
