// Chooses a sum's vectors and its grid.
#include "kernels/src/reduce/sum_plan.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/signature.hpp"
#include "kernels/src/strided.hpp"
#include "runtime/src/layout.hpp"

namespace kiln::detail {

struct SumAccess {
  static std::optional<std::int64_t> elements_per_unit(const SumStrategy& strategy) {
    return strategy.elements_per_unit_;
  }
};

namespace {

/// With cubes this large, the last one collects about one total in each unit for each wave.
/// Smaller cubes need more rounds of collecting, and larger ones start more slowly.
constexpr std::int64_t units_per_cube = 512;
/// Enough to keep memory busy, in few enough registers that a dense float sum can fill the device.
constexpr int loads_in_flight = 4;
/// Up to this many vectors in each unit, a lone cube finishes before several could pass on their
/// totals.
constexpr std::int64_t most_for_a_lone_cube = 8;
/// Multiprocessors read at unequal rates, so a long input goes in several waves of cubes, of which
/// the faster ones take more. A cube needs this many vectors in each unit to repay its start.
constexpr std::int64_t least_for_a_second_wave = 16;
/// Each wave costs the last cube one more round of collecting.
constexpr std::int64_t most_waves = 8;
/// A shorter row has more elements in its head and tail than vectors between them.
constexpr std::int64_t least_vectors_in_a_cut_row = 8;

std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return count == 0 ? 0 : ((count - 1) / size) + 1;
}

/// Whether the rows are contiguous, and all equally far from where a vector may start.
bool has_like_rows(const Tensor& view, int lanes) {
  const Dims& strides = view.strides();
  return view.is_contiguous() ||
         (strides[-1] == 1 && std::all_of(strides.begin(), strides.end() - 1,
                                          [&](auto stride) { return stride % lanes == 0; }));
}

int default_vector_size(const Tensor& view) {
  const auto is_worth_cutting = [&](int lanes) {
    return view.is_contiguous() ||
           (has_like_rows(view, lanes) && view.shape()[-1] >= least_vectors_in_a_cut_row * lanes);
  };
  int lanes = static_cast<int>(widest_access / size_of(view.dtype()));
  while (!allows_vector(view, lanes) && !is_worth_cutting(lanes)) {
    lanes /= 2;
  }
  return lanes;
}

/// Cuts off each row's ends, where that leaves whole aligned vectors. A contiguous input is always
/// cut, so that its length and alignment choose no variant.
SumParts cut_rows(const Tensor& view, int lanes) {
  const Tensor nothing = view.slice(-1, 0, 0).vectorized(lanes); // Refuses what is no vector size.
  if (!view.is_contiguous() && (allows_vector(view, lanes) || !has_like_rows(view, lanes))) {
    return {.body = view.vectorized(lanes)};
  }
  const std::int64_t length = view.shape()[-1];
  const std::size_t alignment = alignment_of(view.dtype(), lanes);
  const std::size_t gap = (alignment - (view.address() % alignment)) % alignment;
  const auto left = std::min(static_cast<std::int64_t>(gap / size_of(view.dtype())), length);
  const std::int64_t right = length - ((length - left) % lanes);
  return {.body = left == right ? nothing : view.slice(-1, left, right).vectorized(lanes),
          .head = view.slice(-1, 0, left),
          .tail = view.slice(-1, right, length)};
}

/// In whole batches. A wave is as many units as the device has room for.
std::int64_t default_vectors_per_unit(const Target& target, std::int64_t vectors) {
  if (vectors <= units_per_cube * most_for_a_lone_cube) {
    return most_for_a_lone_cube;
  }
  const std::int64_t wave =
      std::int64_t{target.multiprocessors} * target.max_units_per_multiprocessor;
  const std::int64_t per_unit = std::clamp(
      least_for_a_second_wave, divide_up(vectors, wave * most_waves), divide_up(vectors, wave));
  return divide_up(per_unit, loads_in_flight) * loads_in_flight;
}

} // namespace

SumPlan plan_sum(const Target& target, const Tensor& x, const SumStrategy& strategy,
                 std::optional<int> vector_size) {
  const Tensor ordered = in_memory_order(x);
  const int lanes = vector_size.value_or(default_vector_size(ordered));
  SumParts parts = cut_rows(ordered, lanes);

  const std::int64_t vectors = parts.body.size() / lanes;
  const std::optional<std::int64_t> forced = SumAccess::elements_per_unit(strategy);
  const std::int64_t wanted =
      forced ? divide_up(*forced, lanes) : default_vectors_per_unit(target, vectors);
  const std::int64_t per_unit =
      std::clamp<std::int64_t>(divide_up(vectors, units_per_cube), 1, wanted);
  const std::int64_t adders = divide_up(vectors, per_unit * units_per_cube);
  // The collecting cube has no stretch of its own, so that it is already waiting, with the
  // letters' memory in L2, when the others finish.
  const std::int64_t cubes = adders > 1 ? adders + 1 : 1;
  if (cubes > target.max_cubes.x) {
    fail(ErrorKind::InvalidArgument,
         "one-shot:{} does not fit {}: it needs {} cubes, and the limit is {}; give each unit more",
         per_unit * lanes, describe(x), cubes, target.max_cubes.x);
  }
  return {.parts = std::move(parts),
          .is_dense = ordered.is_contiguous(),
          .vectors_per_unit = per_unit,
          .grid = {cubes, units_per_cube},
          .batch = loads_in_flight};
}

std::string to_string(const SumPlan& plan) {
  const int lanes = plan.parts.body.vector_size();
  const std::int64_t cubes = plan.grid.cubes().x;
  return fmt::format("one-shot:{}, {} {} of {} units, vectors of {}{}",
                     plan.vectors_per_unit * lanes, cubes, cubes == 1 ? "cube" : "cubes",
                     plan.grid.units().x, lanes, plan.is_dense ? "" : ", strided");
}

} // namespace kiln::detail
