// One pass finds the expected values' total magnitude, and the most by which an error exceeds the
// relative part of its tolerance. The kernel is IR text, since the runtime is below the language.
#include "runtime/src/tune/comparison.hpp"

#include "ir/src/types/dtype_table.hpp"
#include "runtime/src/support/locks.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <numeric>

namespace kiln::detail {
namespace {

// An excess is positive or NaN, so its bits order it, with NaN on top. Unequal values have one of
// at least the least f64, even if they are two i64s that convert to the same.
constexpr std::string_view comparison_text = R"(kir 1
kernel "compare_results" cube=256 {{
  %actual = parameter "actual" rank=1 : in<{0}>
  %expected = parameter "expected" rank=1 : in<{0}>
  %relative = parameter "relative" rank=0 : f64
  %excesses = parameter "excesses" rank=1 : out<u64>
  %magnitudes = parameter "magnitudes" rank=1 : out<f64>

  %zero = constant 0.0 : f64
  %least = constant 0x1 : f64
  %infinity = constant inf : f64
  %none = constant 0 : u64
  %worst = var %none : var<u64>
  %total = var %zero : var<f64>
  %first = absolute_pos axis=x : index
  %length = len %actual : index
  %cubes = cube_count axis=x : index
  %units = constant 256 : index
  %step = multiply %cubes, %units : index
  %i = for %first, %length, %step unroll=4 : index {{
    %a = load %actual, %i : {0}
    %b = load %expected, %i : {0}
    %wide_a = cast %a : f64
    %wide_b = cast %b : f64
    %size = abs %wide_b : f64
    %is_finite = less %size, %infinity : bool
    %counted = select %is_finite, %size, %zero : f64
    %old_total = get %total : f64
    %new_total = add %old_total, %counted : f64
    set %total, %new_total

    %is_equal = equal %a, %b : bool
    %a_is_nan = is_nan %wide_a : bool
    %b_is_nan = is_nan %wide_b : bool
    %both_are_nan = and %a_is_nan, %b_is_nan : bool
    %is_same = or %is_equal, %both_are_nan : bool
    %difference = subtract %wide_a, %wide_b : f64
    %error = abs %difference : f64
    %allowed = multiply %size, %relative : f64
    %over = subtract %error, %allowed : f64
    %is_within = less %over, %least : bool
    %excess = select %is_within, %least, %over : f64
    %excess_bits = reinterpret %excess : u64
    %bits = select %is_same, %none, %excess_bits : u64
    %old_worst = get %worst : u64
    %new_worst = max %old_worst, %bits : u64
    set %worst, %new_worst
  }}
  %unit = unit_pos axis=x : index
  %my_worst = get %worst : u64
  %my_total = get %total : f64
  atomic_max %excesses, %unit, %my_worst : u64
  atomic_add %magnitudes, %unit, %my_total : f64
}}
)";

/// An error may be `relative` times its value, plus `of_mean` times the mean, plus `absolute`.
struct ErrorBound {
  double relative = 0;
  double of_mean = 0;
  double absolute = 0;
};

/// Sums in another order keep half the bits of their accumulator, which is at least an f32, unless
/// they cancel. Rounding to a narrow float can then go either way, also among its subnormals.
ErrorBound allowance_for(StorageType dtype, std::optional<double> tolerance) {
  if (kind_of(dtype) != Kind::Float) {
    return {};
  }
  const int accumulator_bits = std::max(info(dtype).mantissa_bits, info(f32).mantissa_bits);
  const double reordering = tolerance.value_or(std::exp2(-0.5 * accumulator_bits));
  const double rounding = tolerance ? 0 : std::exp2(-info(dtype).mantissa_bits);
  return {.relative = reordering + rounding,
          .of_mean = reordering,
          .absolute = Scalar::from_bits(1, dtype).as<double>()};
}

} // namespace

const IrKernel& comparison_kernel(StorageType dtype) {
  static Mutex mutex;
  static auto& kernels = *new std::map<StorageType, IrKernel>;
  const std::scoped_lock lock(mutex);
  if (!kernels.contains(dtype)) {
    kernels.emplace(dtype, IrKernel::parse(fmt::format(comparison_text, name_of(dtype))));
  }
  return kernels.at(dtype);
}

bool agree(const Stream& stream, const Tensor& actual, const Tensor& expected,
           std::optional<double> tolerance) {
  const IrKernel& kernel = comparison_kernel(actual.dtype());
  const Target& target = stream.device().target();
  const std::int64_t units = kernel.cube_dim().x;
  const std::int64_t cubes =
      std::min((actual.size() / units) + 1,
               std::int64_t{target.multiprocessors} * target.max_units_per_multiprocessor / units);
  const ErrorBound bound = allowance_for(actual.dtype(), tolerance);
  const Tensor excesses = stream.zeros(u64, {units});
  const Tensor magnitudes = stream.zeros(f64, {units});
  kernel.launch(stream, cubes, {actual, expected, bound.relative, excesses, magnitudes});

  const auto excess =
      std::bit_cast<double>(std::ranges::max(stream.download<std::uint64_t>(excesses)));
  const std::vector<double> totals = stream.download<double>(magnitudes);
  const double mean =
      std::reduce(totals.begin(), totals.end()) / static_cast<double>(actual.size());
  return std::isfinite(excess) && excess <= (bound.of_mean * mean) + bound.absolute;
}

} // namespace kiln::detail
