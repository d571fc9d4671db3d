// Turns the command line's operands into tensors.
#pragma once

#include "arguments.hpp"
#include "array.hpp"

#include <kiln/runtime/stream.hpp>

#include <vector>

namespace kiln::cli {

/// Reads each file and generates each spec, in the dtype of `--dtype`. For a dry device, the
/// arrays have no bytes.
std::vector<Array> load_operands(const Arguments& arguments, const Stream& stream);

/// A new tensor for each array.
std::vector<Tensor> upload(const Stream& stream, const std::vector<Array>& operands);

} // namespace kiln::cli
