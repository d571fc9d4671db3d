// Gives each axis its role, and counts the work.
#include "kernels/src/reduce/problem.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/runtime/layout.hpp>

#include <numeric>

namespace kiln::detail {
namespace {

bool has_axis(const Dims& axes, int axis) { return std::ranges::count(axes, axis) > 0; }

std::int64_t elements_on(const Dims& shape, const Dims& axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) {
    count *= shape[static_cast<int>(axis)];
  }
  return count;
}

/// From one element to the next on the last of these axes that has two. A broadcast axis is never
/// worth following, so it counts as endless.
std::uint64_t last_pitch(const SideLayout& side, const Dims& axes) {
  std::int64_t pitch = 0;
  for (const std::int64_t axis : axes) {
    pitch = side.shape[static_cast<int>(axis)] > 1 ? side.strides[static_cast<int>(axis)] : pitch;
  }
  return pitch == 0 ? UINT64_MAX : static_cast<std::uint64_t>(std::abs(pitch));
}

/// Of one load: the outputs that it serves.
int lanes_across(const ReduceProblem& problem) {
  return problem.is_across() ? problem.dtype.input_vector_size : 1;
}

} // namespace

std::int64_t ReduceProblem::outputs() const { return elements_on(input.shape, axes.kept); }

std::int64_t ReduceProblem::length() const { return elements_on(input.shape, axes.reduced); }

bool ReduceProblem::is_across() const {
  if (lanes() > 1) {
    return !wide && has_axis(axes.kept, input.shape.size() - 1);
  }
  return last_pitch(input, axes.kept) < last_pitch(input, axes.reduced);
}

int ReduceProblem::job_width() const {
  return std::lcm(lanes_across(*this), dtype.output_vector_size);
}

int ReduceProblem::loads_per_step() const { return job_width() / lanes_across(*this); }

std::int64_t ReduceProblem::steps() const { return is_across() ? length() : length() / lanes(); }

Dims reduced_axes(std::string_view operation, const Dims& shape, const Dims& given) {
  if (shape.empty() && (given == Dims{0} || given == Dims{-1})) {
    return {}; // As in NumPy, its one element counts as an axis.
  }
  Dims named;
  for (const std::int64_t axis : given) {
    if (axis < -shape.size() || axis >= shape.size()) {
      throw_error(ErrorKind::InvalidArgument, "{} cannot take axis {}: the shape {} has {} {}",
                  operation, axis, to_string(shape), shape.size(),
                  shape.size() == 1 ? "axis" : "axes");
    }
    const auto position = static_cast<int>(axis < 0 ? axis + shape.size() : axis);
    if (has_axis(named, position)) {
      throw_error(ErrorKind::InvalidArgument,
                  "the axes {} of {} name axis {} twice; name each once", to_string(given),
                  operation, position);
    }
    named.push_back(position);
  }
  Dims ascending;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (given.empty() || has_axis(named, axis)) {
      ascending.push_back(axis);
    }
  }
  return ascending;
}

Dims result_shape(const Dims& shape, const Dims& reduced, Keepdims keepdims) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(reduced, axis)) {
      result.push_back(shape[axis]);
    } else if (keepdims == Keepdims::Yes) {
      result.push_back(1);
    }
  }
  return result;
}

ReduceAxes match_axes(std::string_view operation, const Dims& input, const Dims& output,
                      const Dims& reduced) {
  const Dims dropped = result_shape(input, reduced, Keepdims::No);
  const Dims with_ones = result_shape(input, reduced, Keepdims::Yes);
  const bool is_one_total = dropped.empty() && element_count(output) == 1;
  if (output != dropped && output != with_ones && !is_one_total) {
    throw_error(
        ErrorKind::InvalidArgument,
        "{} of the shape {} over the axes {} cannot be written to the shape {}; give it {} or {}",
        operation, to_string(input), to_string(reduced), to_string(output), to_string(dropped),
        to_string(with_ones));
  }
  ReduceAxes axes{.reduced = reduced};
  for (int axis = 0; axis < input.size(); ++axis) {
    if (!has_axis(reduced, axis)) {
      axes.written.push_back(output == dropped ? axes.kept.size() : axis);
      axes.kept.push_back(axis);
    }
  }
  return axes;
}

std::string describe(const ReduceProblem& problem) {
  return fmt::format("{} {} of {} {} each", problem.outputs(),
                     problem.outputs() == 1 ? "output" : "outputs", problem.length(),
                     name_of(problem.dtype.input));
}

} // namespace kiln::detail
