// Casts, reinterpretation and constants: values must keep or change their bits exactly.
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// Every value of a byte. Otherwise the edges of every dtype, and numbers that two roundings in a
/// row would get wrong.
Values cast_inputs(StorageType dtype) {
  if (size_of(dtype) == 1 && dtype != boolean) {
    return tabulate(256, [&](std::uint64_t bits) { return decode(bits, dtype); });
  }
  Values candidates{3e9, -1.9, 0.9, -0.9, 464, 465, 61439, 61440, 65519, 65520, 16777217};
  for (const StorageType other : all_dtypes) {
    const Values edges = edge_values(other);
    candidates.insert(candidates.end(), edges.begin(), edges.end());
    candidates.push_back(other == u64 ? 0 : highest(other) + 1);
  }
  for (const StorageType narrow : {e4m3, e5m2, f16, bf16, f32}) {
    for (const Real scale :
         {tiniest(narrow) / epsilon(narrow), 1.0L, 0x1p7L, 0x1p14L, 0x1p30L, 0x1p62L}) {
      const Real nudge = kind_of(dtype) == Kind::Int ? 1 : scale * 0x1p-50L;
      for (const Real halves : {1, 3}) {
        const Real tie = scale * (1 + (halves * epsilon(narrow) / 2));
        candidates.insert(candidates.end(), {tie, tie + nudge, tie - nudge, -tie - nudge});
      }
    }
    const Real half = tiniest(narrow) / 2;
    candidates.insert(candidates.end(), {half, half * (1 + 0x1p-40L), -half});
  }
  Values inputs;
  for (const Real candidate : candidates) {
    inputs.push_back(converted(candidate, f64, dtype));
  }
  return inputs;
}

/// Gives each of `outputs` the input's vectors as its own dtype.
void retype_kernel(Scope& s, In<Number> x, const std::vector<Out<Number>>& outputs, ir::Op op) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] {
    const Number value = x[i];
    for (const Out<Number>& y : outputs) {
      y[i] = op == ir::Op::Cast ? cast(value, y.dtype()) : reinterpret(value, y.dtype());
    }
  });
}

void check_casts(const Fixture& on, const Values& inputs, StorageType from,
                 std::span<const StorageType> targets, int lanes) {
  INFO("cast from ", name(from), " in ", lanes, " lanes");
  const std::int64_t count = std::ssize(inputs);
  std::vector<Tensor> outputs;
  for (const StorageType to : targets) {
    outputs.push_back(on.stream.empty(to, {count}).vectorized(lanes));
  }
  Kernel{"casts", retype_kernel}.launch(on.stream, Grid::covering(count / lanes),
                                        on.upload(inputs, from).vectorized(lanes), outputs,
                                        ir::Op::Cast);
  for (const Tensor& y : outputs) {
    on.check(y, tabulate(count, [&](auto i) { return converted(inputs[i], from, y.dtype()); }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "every cast saturates, wraps or rounds once" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType from : all_dtypes) {
    check_casts(*this, cast_inputs(from), from, all_dtypes, 1);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a cast to i32 saturates, for constants and at run time") {
  const Values inputs{not_a_number, infinity, -infinity, 3e9, -1.9};
  const Kernel kernel{"saturate", [&](Scope& s, In<Float> x, Out<Int> known, Out<Int> unknown) {
                        for (int i = 0; i < std::ssize(inputs); ++i) {
                          known[i] = cast(s.constant(static_cast<float>(inputs[i]), f32), i32);
                          unknown[i] = cast(x[i], i32);
                        }
                      }};
  const Tensor known = stream.empty(i32, {5});
  const Tensor unknown = stream.empty(i32, {5});
  kernel.launch(stream, Grid(1, 1), upload(inputs, f32), known, unknown);
  check(known, {0, 2147483647, -2147483648, 2147483647, -1});
  check(unknown, {0, 2147483647, -2147483648, 2147483647, -1});
}

TEST_CASE_FIXTURE(OnDevice, "a cast to fp8 saturates, for constants and at run time") {
  const Values inputs{448, 465, infinity, not_a_number, -1e6, 0x1p-10, 0x1.8p-10, -0.0L};
  const Kernel kernel{"to_fp8", [&](Scope& s, In<Float> x, Out<Float> known, Out<Float> unknown) {
                        for (int i = 0; i < std::ssize(inputs); ++i) {
                          known[i] =
                              cast(s.constant(static_cast<float>(inputs[i]), f32), known.dtype());
                          unknown[i] = cast(x[i], unknown.dtype());
                        }
                      }};
  const auto check_both = [&](StorageType dtype, const Values& expected) {
    const Tensor known = stream.empty(dtype, {8});
    const Tensor unknown = stream.empty(dtype, {8});
    kernel.launch(stream, Grid(1, 1), upload(inputs, f32), known, unknown);
    check(known, expected);
    check(unknown, expected);
  };
  check_both(e4m3, {448, 448, 448, not_a_number, -448, 0, 0x1p-9, -0.0L});
  check_both(e5m2, {448, 448, 57344, not_a_number, -57344, 0x1p-10, 0x1.8p-10, -0.0L});
}

/// Each fp8 value, each tie between two of them, and what lies just beside the tie.
Values around_fp8(StorageType dtype) {
  Values values;
  for (const StorageType fp8 : {e4m3, e5m2}) {
    for (std::uint64_t bits = 0; bits < 256; ++bits) {
      const Real tie = (decode(bits, fp8) + decode((bits + 1) % 256, fp8)) / 2;
      const Real nudge = tie * epsilon(dtype);
      for (const Real value : {decode(bits, fp8), tie, tie + nudge, tie - nudge}) {
        values.push_back(converted(value, f64, dtype));
      }
    }
  }
  values.resize((values.size() + 11) / 12 * 12); // For vectors of 3 and of 4.
  return values;
}

TEST_CASE_FIXTURE(OnDevice, "every cast between floats rounds each lane of a vector once" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType from : float_dtypes) {
    check_casts(*this, around_fp8(from), from, float_dtypes, 3);
    check_casts(*this, around_fp8(from), from, float_dtypes, 4);
  }
}

TEST_CASE_FIXTURE(OnDevice, "reinterpret keeps the bytes, in as many lanes as they make") {
  constexpr std::int64_t size = 2048;
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>(i + (i / 256 * 37));
  }
  const Kernel kernel{"reinterpret", retype_kernel};
  const auto check_from = [&](StorageType from, std::int64_t lanes) {
    const auto width = [](StorageType dtype) { return static_cast<std::int64_t>(size_of(dtype)); };
    const std::int64_t vector_bytes = width(from) * lanes;
    std::vector<Tensor> outputs;
    for (const StorageType to : std::span(all_dtypes).subspan(1)) {
      if (vector_bytes % width(to) == 0) {
        outputs.push_back(stream.empty(to, {size / width(to)})
                              .vectorized(static_cast<int>(vector_bytes / width(to))));
      }
    }
    const Tensor x = stream.upload(bytes, from, {size / width(from)});
    kernel.launch(stream, Grid::covering(size / vector_bytes),
                  x.vectorized(static_cast<int>(lanes)), outputs, ir::Op::Reinterpret);
    for (const Tensor& y : outputs) {
      INFO(lanes, " of ", name(from), " as ", name(y.dtype()));
      std::vector<std::byte> found(size);
      stream.download(y, found);
      CHECK((found == bytes));
    }
  };
  for (const StorageType from : std::span(all_dtypes).subspan(1)) {
    check_from(from, 1);
    check_from(from, 16 / static_cast<std::int64_t>(size_of(from)));
  }
}

TEST_CASE_FIXTURE(OnDevice, "any byte but 0 is a true bool") {
  const Tensor bytes = upload({0, 1, 2, 255, 3, 0, 128, 1}, u8);
  const Tensor x = stream.wrap(stream.native_pointer(bytes), boolean, {8});
  const Kernel kernel{"bools", [](Scope& s, In<Bool> from, Out<Int> to, CacheHint hint) {
                        const Bool value = from.load(s.unit_pos(), hint);
                        to[s.unit_pos()] = cast(value, i32) + (cast(value == true, i32) * 10);
                      }};
  for (const int lanes : {1, 2, 8}) {
    for (const CacheHint hint : {CacheHint::Default, CacheHint::Streaming}) {
      const Tensor y = stream.zeros(i32, {8});
      kernel.launch(stream, Grid(1, 8 / lanes), x.vectorized(lanes), y.vectorized(lanes), hint);
      check(y, {0, 11, 11, 11, 11, 0, 11, 11});
    }
  }
  check(ops::sum(stream, x.slice(0, 0, 6)), {4});
}

TEST_CASE_FIXTURE(OnDevice, "a bool's conversions do not see through a reinterpretation") {
  // ptxas 13.0 needs the branch and the checks around it to go wrong.
  const Kernel kernel{"bits", [](Scope& s, In<Int> x, Out<Float> y, Out<Int> seen) {
                        const Bool flag = x[s.unit_pos()] != 0;
                        s.if_(x[1] == 7, [&] { seen[0] = x[2]; });
                        const Int i = s.unit_pos() * 3;
                        y[i] = cast(reinterpret(cast(flag, f64), u64), f32);
                        y[i + 1] = cast(reinterpret(cast(flag, f16), u16), f32);
                        y[i + 2] = cast(reinterpret(cast(flag, u16), f16), f32);
                      }};
  const Tensor y = stream.zeros(f32, {6});
  kernel.launch(stream, Grid(1, 2), upload({0, 7, 9}, i32), y, stream.zeros(i32, {1}));
  check(y, {0, 0, 0, Real{0x3ff0000000000000}, 0x3c00, 0x1p-24});
}

TEST_CASE_FIXTURE(OnDevice, "the low half of a u32 is lane 0 of an f16x2") {
  const Kernel kernel{"halves", [](Scope& s, Int word, Out<Float> y) {
                        const Float pair = reinterpret(word, f16);
                        y[0] = lane(pair, 0);
                        y[1] = lane(pair, 1);
                        y[2] = lane(reinterpret(s.constant(0xc0003c00U, u32), f16), 1);
                      }};
  const Tensor y = stream.empty(f16, {3});
  kernel.launch(stream, Grid(1, 1), 0xc0003c00U, y);
  check(y, {1, -2, -2});
}

TEST_CASE_FIXTURE(OnDevice, "constants of every dtype keep their exact bits") {
  for (const StorageType dtype : all_dtypes) {
    Values values = edge_values(dtype);
    values.push_back(converted(16777217, f64, dtype));
    const Kernel kernel{"constants", [&](Scope& s, Out<Number> y) {
                          for (int i = 0; i < std::ssize(values); ++i) {
                            y[i] = s.constant(Scalar::from_bits(encode(values[i], dtype), dtype),
                                              dtype);
                          }
                        }};
    const Tensor y = stream.empty(dtype, {std::ssize(values)});
    kernel.launch(stream, Grid(1, 1), y);
    check(y, values);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a literal takes the dtype of the other operand") {
  const Kernel kernel{"literals", [](Scope&, In<Float> x, Out<Float> y) {
                        y[0] = x[0] * 0.1;
                        y[1] = 3 - x[0];
                        y[2] = select(x[0] > 2, x[0], 0.25);
                      }};
  for (const StorageType dtype : float_dtypes) {
    const Tensor y = stream.empty(dtype, {3});
    kernel.launch(stream, Grid(1, 1), upload({1}, dtype), y);
    check(y, {converted(0.1, f64, dtype), 2, 0.25});
  }
}

} // namespace
} // namespace kiln::test
