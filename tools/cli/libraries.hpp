// Shared libraries that add a user's own kernels to the registry.
#pragma once

#include <string>

namespace kiln::cli {

/// Loads one for good. Throws if that fails, or if it registers no operation.
void load_library(const std::string& path);

} // namespace kiln::cli
