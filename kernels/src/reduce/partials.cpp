// Steps see scalars only, so each of these goes through a job's outputs in turn.
#include "kernels/src/reduce/partials.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {

JobSteps::JobSteps(Scope& s, const CompleteSteps& steps, const ReduceDType& dtype, int width)
    : steps_(steps) {
  const Fields one = steps.identity(s, dtype);
  fields_ = one.size();
  for (int output = 0; output < width; ++output) {
    append_fields(identity_, one);
  }
}

Fields JobSteps::of_output(const Fields& partials, std::size_t first) const {
  const std::span fields = std::span(partials).subspan(first, fields_);
  return {fields.begin(), fields.end()};
}

Fields JobSteps::combine(std::span<const Fields> partials) const {
  const std::size_t half = partials.size() / 2;
  if (half == 0) {
    return partials.front();
  }
  const Fields a = combine(partials.first(half));
  const Fields b = combine(partials.subspan(half));
  Fields joined;
  for (std::size_t first = 0; first < a.size(); first += fields_) {
    append_fields(joined, steps_.combine(of_output(a, first), of_output(b, first)));
  }
  return joined;
}

Fields JobSteps::along(const Number& vector, const Int& position) const {
  if (steps_.prepare_vector && vector.vector_size() > 1) {
    return steps_.prepare_vector(vector, position);
  }
  std::vector<Fields> lanes;
  lanes.reserve(vector.vector_size());
  for (int k = 0; k < vector.vector_size(); ++k) {
    lanes.push_back(steps_.prepare(lane(vector, k), position + k));
  }
  return combine(lanes);
}

Fields JobSteps::across(const Number& vector, const Int& position) const {
  Fields partials;
  for (int k = 0; k < vector.vector_size(); ++k) {
    append_fields(partials, steps_.prepare(lane(vector, k), position));
  }
  return partials;
}

std::vector<Number> JobSteps::finish(const Fields& total, const Int& count) const {
  std::vector<Number> results;
  for (std::size_t first = 0; first < total.size(); first += fields_) {
    results.push_back(steps_.finish(of_output(total, first), count));
  }
  return results;
}

Monoid<Fields> JobSteps::monoid() const {
  return {identity_,
          [this](const Fields& a, const Fields& b) { return combine(std::array{a, b}); }};
}

} // namespace kiln::detail
