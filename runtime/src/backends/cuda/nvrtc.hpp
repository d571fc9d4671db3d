// NVRTC, which is loaded when the first kernel misses the bundles and the disk cache.
#pragma once

#include "runtime/src/store/binary.hpp"

#include <kiln/ir/target.hpp>

#include <string>
#include <vector>

namespace kiln::detail::nvrtc {

/// Whether its file was there when this was first asked.
bool is_installed();

/// Tells one build of NVRTC from another. Throws if there is none.
const std::string& identity();

/// The options of every compile, but for the architecture.
std::vector<std::string> common_options();

/// A cubin for the target, or PTX for the nearest older architecture that NVRTC knows.
Binary compile(const std::string& source, const Target& target, std::vector<std::string> options);

} // namespace kiln::detail::nvrtc
