// Chooses a sum's vectors and its grid.
#include "kernels/src/reduce/sum_plan.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/signature.hpp"
#include "kernels/src/strided.hpp"
#include "runtime/src/layout.hpp"

namespace kiln::detail {
namespace {

/// With a resident wave of cubes this large, the last one collects about one total in each unit.
/// Smaller cubes need more rounds of collecting, and larger ones start more slowly.
constexpr std::int64_t units_per_cube = 512;
/// Enough to keep memory busy, in few enough registers that every unit stays resident.
constexpr int loads_in_flight = 4;
/// Up to this many vectors in each unit, a lone cube finishes before several could pass on their
/// totals.
constexpr std::int64_t most_for_a_lone_cube = 8;

std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return count == 0 ? 0 : ((count - 1) / size) + 1;
}

/// The elements before the first one at which a vector may start.
std::int64_t head_length(const Tensor& dense, int lanes) {
  const std::size_t alignment = alignment_of(dense.dtype(), lanes);
  const std::size_t gap = (alignment - (dense.address() % alignment)) % alignment;
  return std::min(static_cast<std::int64_t>(gap / size_of(dense.dtype())), dense.size());
}

/// Enough that all the cubes are resident at once, in whole batches.
std::int64_t default_vectors_per_unit(const Target& target, std::int64_t vectors) {
  if (vectors <= units_per_cube * most_for_a_lone_cube) {
    return most_for_a_lone_cube;
  }
  const std::int64_t units =
      std::int64_t{target.multiprocessors} * target.max_units_per_multiprocessor;
  return divide_up(vectors, units * loads_in_flight) * loads_in_flight;
}

} // namespace

SumPlan plan_sum(const Target& target, const Tensor& x, const SumStrategy& strategy,
                 std::optional<int> vector_size) {
  const Tensor ordered = in_memory_order(x);
  std::optional<Tensor> head;
  std::optional<Tensor> tail;
  // An empty slice allows every vector size that there is.
  const Tensor probe = ordered.is_contiguous() ? ordered.slice(0, 0, 0) : ordered;
  Tensor body = probe.vectorized(vector_size.value_or(widest_vector(probe)));
  const int lanes = body.vector_size();
  if (ordered.is_contiguous()) {
    const std::int64_t start = head_length(ordered, lanes);
    const std::int64_t stop = ordered.size() - ((ordered.size() - start) % lanes);
    head = ordered.slice(0, 0, start);
    body = ordered.slice(0, start, stop).vectorized(lanes);
    tail = ordered.slice(0, stop, ordered.size());
  }

  const std::int64_t vectors = body.size() / lanes;
  const std::optional<std::int64_t> forced = strategy.elements_per_unit();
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
  return {.body = std::move(body),
          .head = std::move(head),
          .tail = std::move(tail),
          .vectors_per_unit = per_unit,
          .grid = {cubes, units_per_cube},
          .batch = loads_in_flight};
}

std::string to_string(const SumPlan& plan) {
  const int lanes = plan.body.vector_size();
  const std::int64_t cubes = plan.grid.cubes().x;
  return fmt::format("one-shot:{}, {} {} of {} units, vectors of {}{}",
                     plan.vectors_per_unit * lanes, cubes, cubes == 1 ? "cube" : "cubes",
                     plan.grid.units().x, lanes, plan.head ? "" : ", strided");
}

} // namespace kiln::detail
