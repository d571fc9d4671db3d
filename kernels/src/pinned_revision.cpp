// Looks up the hashes that kernels/CMakeLists.txt computes.
#include "kernels/src/pinned_revision.hpp"

#include "ir/src/fail.hpp"

#include <initializer_list>

namespace kiln::detail {

std::string_view pinned_revision(std::string_view family) {
  using Revision = std::pair<std::string_view, std::string_view>;
  for (const auto& [name, hash] : std::initializer_list<Revision>{KILN_PINNED_REVISIONS}) {
    if (name == family) {
      return hash;
    }
  }
  fail(ErrorKind::Internal, "there is no kernels/pins/{}.txt", family);
}

} // namespace kiln::detail
