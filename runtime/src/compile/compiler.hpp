// From CUDA source to a binary: out of the disk cache, or else through NVRTC.
#pragma once

#include "ir/src/function.hpp"
#include "runtime/src/compile/binary.hpp"
#include "runtime/src/compile/disk_cache.hpp"

#include <kiln/runtime/compiled_kernel.hpp>

namespace kiln::detail {

/// Whether a binary records the source line of each instruction.
enum class LineTables : std::uint8_t { Off, On };

struct Compiled {
  Binary binary{};
  std::string key{};
  Origin origin{};
};

/// `header` is that of the function that the source was made from.
Compiled compile(const Function& function, const std::string& source, LineTables tables,
                 const DiskCache& cache);

} // namespace kiln::detail
