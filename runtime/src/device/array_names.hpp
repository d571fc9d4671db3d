// How a fault's message names an array, on every device.
#pragma once

#include "ir/src/function.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/core.h>

namespace kiln::detail {

/// `in<f32> "x"`, or without a label, its position among the parameters, from 1, or its line.
inline std::string name_array(const Function& function, ValueId declaration) {
  const Instruction& array = function[declaration];
  const std::string type = to_string(array.type);
  if (!array.name.empty()) {
    return fmt::format("{} {}", type, quote(array.name));
  }
  return array.op == Op::Parameter ? fmt::format("{} parameter {}", type, index_of(declaration) + 1)
                                   : fmt::format("the {} of {}", type, to_string(array.location));
}

/// What follows the range in a fault, if that is of the first of several subscripts.
inline std::string of_vector_starts(std::int64_t covered) {
  return covered > 1 ? fmt::format(", where a vector of {} may start", covered) : "";
}

} // namespace kiln::detail
