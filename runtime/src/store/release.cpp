// The build defines the version for this file alone.
#include "runtime/src/store/release.hpp"

namespace kiln::detail {

std::string_view this_release() { return KILN_VERSION; }

} // namespace kiln::detail
