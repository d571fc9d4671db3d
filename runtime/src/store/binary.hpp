// What NVRTC or LLVM makes of one source.
#pragma once

#include <string>

namespace kiln::detail {

struct Binary {
  /// Empty if the cubin is from a bundle, and for the CPU.
  std::string ptx{};
  /// A cubin, or for the CPU an object file. Empty if NVRTC does not know the architecture. The
  /// driver then compiles the PTX.
  std::string code{};
  int registers = 0;
  int spill_bytes = 0;
  int local_bytes = 0;
  /// As in `KernelStats`.
  std::string notes{};
};

} // namespace kiln::detail
