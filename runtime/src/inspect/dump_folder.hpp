// What `KILN_DUMP_DIR` asks for.
#pragma once

#include <kiln/runtime/compiled_kernel.hpp>

namespace kiln::detail {

/// Writes every stage of the kernel, if the variable names a folder. A stage that cannot be made
/// or written gives a warning, and never fails the launch.
void dump_stages(const CompiledKernel& kernel);

} // namespace kiln::detail
