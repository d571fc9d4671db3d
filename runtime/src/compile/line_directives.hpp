// Makes NVIDIA's tools blame a kernel's own source, and not the generated one.
#pragma once

#include "codegen/src/source.hpp"

namespace kiln::detail {

/// The source with a `#line` in front of each line that comes from an instruction.
std::string with_line_directives(const GeneratedSource& source, const Function& function);

} // namespace kiln::detail
