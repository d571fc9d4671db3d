// Another release is blamed only if it made a kernel of that name, or all the architecture's.
#include "runtime/src/store/bundle_catalog.hpp"

#include "runtime/src/store/release.hpp"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace kiln::detail {
namespace {

std::string blame_release_of(const BundledKernel& kernel) {
  return fmt::format("the bundle {} was built by another release, Kiln {}, and this is Kiln {}, "
                     "which may generate other code",
                     kernel.path, kernel.release.value_or(std::string(unrecorded_release)),
                     this_release());
}

} // namespace

BundleCatalog::BundleCatalog(std::span<const Bundle> bundles) {
  for (const Bundle& bundle : bundles) {
    for (const auto& [key, kernel] : bundle.contents().kernels) {
      Names& names = by_architecture_[kernel.architecture];
      if (kernel.release == this_release()) {
        names.of_this_release.insert(kernel.name);
      } else {
        names.of_other_releases.emplace(kernel.name, kernel);
      }
    }
  }
}

std::string BundleCatalog::explain_absence(const std::string& name,
                                           const std::string& architecture) const {
  if (by_architecture_.empty()) {
    return "the device has no bundle with any kernel";
  }
  if (!by_architecture_.contains(architecture)) {
    return "the bundles are for " + llvm::join(llvm::make_first_range(by_architecture_), ", ");
  }
  const auto& [current, others] = by_architecture_.at(architecture);
  if (current.contains(name)) {
    return "the bundles have it only for other dtypes, options or plans, or from other code";
  }
  if (others.contains(name)) {
    return blame_release_of(others.at(name));
  }
  return current.empty() ? blame_release_of(others.begin()->second)
                         : "the bundles have no kernel of that name";
}

} // namespace kiln::detail
