// Expands a user's function, in a probe and in a kernel, and holds it to its operands.
#include "kernels/src/elementwise/keyed_function.hpp"

#include "ir/src/fail.hpp"
#include "kernels/src/elementwise/lane_check.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail {
namespace {

void check_kinds(const std::vector<Kind>& kinds, const std::vector<Number>& operands) {
  if (kinds.size() != operands.size()) {
    fail(ErrorKind::InvalidArgument, "the function takes {} operand{}, and is given {}",
         kinds.size(), kinds.size() == 1 ? "" : "s", operands.size());
  }
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] != Kind::Number && kinds[i] != kind_of(operands[i].dtype())) {
      constexpr std::array names{"a Bool", "an Int", "a Float"};
      fail(ErrorKind::InvalidArgument,
           "operand {} is {}, and the function takes {}; make that parameter a Number, and cast it",
           i + 1, name_of(operands[i].dtype()), names.at(static_cast<std::size_t>(kinds[i])));
    }
  }
}

std::vector<Number> in_lanes(const std::vector<Number>& values, int lanes) {
  std::vector<Number> vectors;
  vectors.reserve(values.size());
  for (const Number& value : values) {
    if (value.vector_size() != lanes && value.vector_size() != 1) {
      fail(ErrorKind::InvalidKernel, value.value().location(),
           "the function gives {} for vectors of {}; it must work lane by lane",
           to_string(value.value().type()), lanes);
    }
    vectors.push_back(value.vector_size() == lanes ? value : splat(value, lanes));
  }
  return vectors;
}

} // namespace

KeyedFunction::KeyedFunction(const Elementwise& function, std::span<const StorageType> dtypes,
                             int lanes, const Target& target, std::string_view kernel)
    : function_(&function), lanes_(lanes) {
  Probe probe(target, kernel);
  std::vector<Number> operands;
  operands.reserve(dtypes.size());
  for (const StorageType dtype : dtypes) {
    operands.push_back(probe.unknown(dtype, lanes));
  }
  for (const Number& result : expand(probe.scope(), operands)) {
    Probe::keep(result);
    result_dtypes_.push_back(result.dtype());
  }
  fingerprint_ = probe.fingerprint();
  check_lane_by_lane(function, dtypes, lanes, fingerprint_, target, kernel);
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

} // namespace detail

std::vector<Number> Elementwise::expand(Scope& s, const std::vector<Number>& operands) const {
  if (kinds_) {
    detail::check_kinds(*kinds_, operands);
  }
  const detail::CheckedCode checked(s.builder());
  std::vector<Number> results = function_(s, operands);
  if (results.empty()) {
    detail::fail(ErrorKind::InvalidArgument, "the function gives no result; return at least one");
  }
  return results;
}

} // namespace kiln
