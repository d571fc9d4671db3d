// Gives a user's function the vectors that it was traced for.
#include "kernels/src/map/keyed_function.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {
namespace {

std::vector<Number> in_lanes(const std::vector<Number>& values, int lanes) {
  std::vector<Number> vectors;
  vectors.reserve(values.size());
  for (const Number& value : values) {
    vectors.push_back(value.vector_size() == lanes ? value : splat(value, lanes));
  }
  return vectors;
}

} // namespace

KeyedFunction::KeyedFunction(const Elementwise& function, std::span<const StorageType> dtypes,
                             int lanes, const Target& target)
    : function_(&function), lanes_(lanes) {
  const TracedFunction traced = function.trace_lanes(dtypes, lanes, target);
  fingerprint_ = traced.fingerprint();
  result_dtypes_ = traced.result_dtypes();
}

std::vector<Number> KeyedFunction::expand(Scope& s, const std::vector<Number>& operands) const {
  return in_lanes(function_->expand(s, in_lanes(operands, lanes_)), lanes_);
}

std::vector<StorageType> dtypes_of(std::span<const TensorOrScalar> operands) {
  std::vector<StorageType> dtypes;
  dtypes.reserve(operands.size());
  for (const TensorOrScalar& operand : operands) {
    dtypes.push_back(std::visit([](const auto& either) { return either.dtype(); }, operand));
  }
  return dtypes;
}

} // namespace kiln::detail
