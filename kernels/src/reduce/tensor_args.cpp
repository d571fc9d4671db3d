// The lengths that follow from a shape and its strides.
#include "kernels/src/common/throw_error.hpp"

#include <kiln/frontend/math.hpp>
#include <kiln/kernels/tensor_args.hpp>

namespace kiln::detail {
namespace {

/// Gives `start` after `step(so_far, axis)` for each axis. It appends no variable, so the host can
/// compute the result.
template <class Step> Int fold_axes(const Int& rank, std::int64_t start, const Step& step) {
  const ir::Builder builder = rank.value().builder();
  const std::optional<Scalar> axes = builder.constant_of(rank.value());
  if (!axes) {
    throw_error(
        ErrorKind::InvalidKernel, rank.value().location(),
        "this rank is no constant, so the lengths cannot follow from it; use Scope::constant");
  }
  std::optional<Int> result = Scope(builder).constant(start, index_type);
  for (int axis = 0; axis < axes->as<int>(); ++axis) {
    result.emplace(step(Int(*result), axis));
  }
  return *result;
}

} // namespace

Int expand_vector_count(const Int& rank, const AxisHook& shape, int lanes) {
  return fold_axes(rank, 1, [&](const Int& count, int axis) { return count * shape(axis); }) /
         lanes;
}

Int expand_vector_span(const Int& rank, const AxisHook& shape, const AxisHook& stride, int lanes) {
  const Int span = fold_axes(rank, 1, [&](const Int& so_far, int axis) {
    const Int steps = shape(axis) - 1;
    return so_far + steps * abs(stride(axis));
  });
  return select(expand_vector_count(rank, shape, 1) == 0, 0, span / lanes);
}

} // namespace kiln::detail
