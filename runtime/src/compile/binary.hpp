// What NVRTC makes of one source.
#pragma once

#include <string>

namespace kiln::detail {

struct Binary {
  /// Empty if the cubin is from a bundle.
  std::string ptx{};
  /// Empty if NVRTC does not know the architecture. The driver then compiles the PTX.
  std::string cubin{};
  int registers = 0;
  int spill_bytes = 0;
  int local_bytes = 0;
  /// As in `KernelStats`.
  std::string notes{};
};

} // namespace kiln::detail
