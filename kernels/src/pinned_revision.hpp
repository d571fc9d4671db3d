// The revision under which the library's tuning results are stored.
#pragma once

#include <string_view>

namespace kiln::detail {

/// A hash of kernels/pins/FAMILY.txt, which changes with that family's plans and generated code.
std::string_view pinned_revision(std::string_view family);

} // namespace kiln::detail
