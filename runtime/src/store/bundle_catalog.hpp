// The names, architectures and releases of bundled kernels, which explain why one is missing.
#pragma once

#include "runtime/src/store/bundle_contents.hpp"

#include <set>
#include <span>

namespace kiln::detail {

class BundleCatalog {
public:
  BundleCatalog() = default;
  /// Parses every entry.
  explicit BundleCatalog(std::span<const Bundle> bundles);

  /// What is most likely wrong, if the bundles lack this kernel.
  [[nodiscard]] std::string explain_absence(const std::string& name,
                                            const std::string& architecture) const;

private:
  struct Names {
    std::set<std::string> of_this_release;
    /// With one kernel of each name.
    std::map<std::string, BundledKernel> of_other_releases;
  };

  std::map<std::string, Names> by_architecture_;
};

} // namespace kiln::detail
