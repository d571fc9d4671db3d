// Turns the command line's operands into tensors.
#pragma once

#include "array.hpp"

#include <kiln/runtime/stream.hpp>

#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

/// Whole numbers joined by x, or none at all. Nothing if the text is anything else.
std::optional<Dims> parse_extents(std::string_view text);

/// Whether the operand is a spec such as f16:4096x512, and not a file.
bool is_spec(const std::string& operand);

/// The array that a spec describes, without its bytes.
Array parse_spec(const std::string& spec);

/// Reads a file or generates a spec, and converts it to `wanted`. For a dry device, the arrays
/// that this function and the next give have no bytes.
Array load_operand(const std::string& operand, std::uint64_t seed,
                   std::optional<StorageType> wanted, const Stream& stream);

/// The array of zeros that a spec describes.
Array zeros_for(const std::string& spec, const Stream& stream);

/// A new tensor for each array.
std::vector<Tensor> upload(const Stream& stream, const std::vector<Array>& operands);

} // namespace kiln::cli
