// Casts, reinterpretation, constants and vectors: values must keep or change their bits exactly.
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// The edges of every dtype, and numbers that two roundings in a row would get wrong.
Values cast_inputs(StorageType dtype) {
  Values candidates{3e9, -1.9, 0.9, -0.9, 65519, 65520, 16777217};
  for (const StorageType other : all_dtypes) {
    const Values edges = edge_values(other);
    candidates.insert(candidates.end(), edges.begin(), edges.end());
    candidates.push_back(other == u64 ? 0 : highest(other) + 1);
  }
  for (const StorageType narrow : {f16, bf16, f32}) {
    for (const Real scale : {tiniest(narrow) / epsilon(narrow), 1.0L, 0x1p14L, 0x1p30L, 0x1p62L}) {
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

template <std::size_t> using Output = Out<Number>;

template <std::size_t... I>
void check_casts(const Fixture& on, StorageType from, std::index_sequence<I...> /*targets*/) {
  const Values inputs = cast_inputs(from);
  const std::array outputs{on.stream.empty(all_dtypes[I], {std::ssize(inputs)})...};
  const Kernel kernel{"casts", [](Scope& s, In<Number> x, Output<I>... y) {
                        const Int i = s.absolute_pos();
                        const Number value = x[i];
                        ((y[i] = cast(value, y.dtype())), ...);
                      }};
  kernel.launch(on.stream, Grid(std::ssize(inputs), 1), on.upload(inputs, from), outputs[I]...);
  for (const Tensor& output : outputs) {
    INFO("cast from ", name(from));
    on.check(output, tabulate(output.size(), [&](std::int64_t i) {
               return converted(inputs[i], from, output.dtype());
             }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "every cast saturates, wraps or rounds once") {
  for (const StorageType from : all_dtypes) {
    check_casts(*this, from, std::make_index_sequence<all_dtypes.size()>{});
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

TEST_CASE_FIXTURE(OnDevice, "reinterpret keeps the bits") {
  const Kernel kernel{"reinterpret", [](Scope& s, In<Number> x, Out<Number> y) {
                        y[s.unit_pos()] = reinterpret(x[s.unit_pos()], y.dtype());
                      }};
  for (const StorageType from : all_dtypes) {
    for (const StorageType to : all_dtypes) {
      if (from == to || from == boolean || to == boolean || size_of(from) != size_of(to)) {
        continue;
      }
      INFO("from ", name(from));
      const Values inputs = edge_values(from);
      const Tensor y = stream.empty(to, {std::ssize(inputs)});
      kernel.launch(stream, Grid(1, y.size()), upload(inputs, from), y);
      check(y, tabulate(y.size(), [&](auto i) { return decode(encode(inputs[i], from), to); }));
    }
  }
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

void vector_kernel(Scope& s, In<Number> x, Out<Number> reflected, Out<Number> last,
                   Out<Number> sums) {
  const Int i = s.unit_pos();
  const Number vector = x[i];
  const Number first = lane(vector, 0);
  reflected[i] = first + 20 - vector + splat(first, x.vector_size());
  last[i] = lane(vector, x.vector_size() - 1);
  sums[i] = lane_sum(vector);
}

void check_vectors(const Fixture& on, StorageType dtype, int lanes) {
  INFO(lanes, " lanes");
  constexpr std::int64_t count = 5;
  const Values x = tabulate(count * lanes, [](auto i) { return i % 7; });
  const Tensor reflected = on.stream.empty(dtype, {count * lanes});
  const Tensor last = on.stream.empty(dtype, {count});
  const Tensor sums = on.stream.empty(dtype, {count});
  Kernel{"vectors", vector_kernel}.launch(on.stream, Grid(1, count),
                                          on.upload(x, dtype).vectorized(lanes),
                                          reflected.vectorized(lanes), last, sums);
  on.check(reflected,
           tabulate(count * lanes, [&](auto i) { return (2 * x[i - (i % lanes)]) + 20 - x[i]; }));
  on.check(last, tabulate(count, [&](auto i) { return x[(i * lanes) + lanes - 1]; }));
  Values expected(count);
  for (std::size_t i = 0; i < x.size(); ++i) {
    expected[i / lanes] += x[i];
  }
  on.check(sums, expected);
}

TEST_CASE_FIXTURE(OnDevice, "vectors of 1 to 16 lanes work lane by lane, and scalars broadcast") {
  for (int lanes = 1; lanes <= max_lanes; ++lanes) {
    check_vectors(*this, f32, lanes);
  }
  for (const StorageType dtype : std::array<StorageType, 6>{i8, u16, f16, bf16, i64, f64}) {
    for (const int lanes : {3, 8, 16}) {
      check_vectors(*this, dtype, lanes);
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "select chooses lane by lane, and vectors of bools can be stored") {
  const Kernel kernel{"greater", [](Scope& s, In<Int> a, In<Int> b, Out<Int> y, Out<Bool> is_a) {
                        const Int i = s.unit_pos();
                        is_a[i] = a[i] > b[i];
                        y[i] = select(is_a[i], a[i], b[i]);
                      }};
  for (const int lanes : {1, 2, 4}) {
    const Tensor y = stream.empty(i32, {4});
    const Tensor is_a = stream.empty(boolean, {4});
    kernel.launch(stream, Grid(1, 4 / lanes), upload({1, 8, 3, 6}, i32).vectorized(lanes),
                  upload({5, 2, 7, 4}, i32).vectorized(lanes), y.vectorized(lanes),
                  is_a.vectorized(lanes));
    check(y, {5, 8, 7, 6});
    check(is_a, {0, 1, 0, 1});
  }
}

} // namespace
} // namespace kiln::test
