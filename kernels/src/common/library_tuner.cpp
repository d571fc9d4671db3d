// Gives each tuner the revision that kernels/CMakeLists.txt computes from its family's pins.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"

namespace kiln::detail {

Autotuner library_tuner(std::string_view family, std::string operation,
                        std::vector<std::string> candidates, AutotunerOptions options) {
  using Revision = std::pair<std::string_view, std::string_view>;
  for (const auto& [name, hash] : std::initializer_list<Revision>{KILN_PINNED_REVISIONS}) {
    if (name == family) {
      options.revision = hash;
      return {std::move(operation), std::move(candidates), std::move(options)};
    }
  }
  throw_error(ErrorKind::Internal, "there is no kernels/pins/{}.txt", family);
}

} // namespace kiln::detail
