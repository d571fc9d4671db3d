// Conversions in CUDA, with the IR's meaning where C++ leaves one undefined.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <string>

namespace kiln::detail::cuda {

/// `cast` of one element.
std::string spell_cast(Prelude& prelude, const Target& target, const std::string& value,
                       StorageType from, StorageType to);

/// `reinterpret` of one element.
std::string spell_reinterpret(Prelude& prelude, const std::string& value, StorageType from,
                              StorageType to);

} // namespace kiln::detail::cuda
