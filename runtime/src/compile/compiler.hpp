// From source to a binary: out of a bundle, else out of the disk cache, else from the toolchain.
#pragma once

#include "runtime/src/compile/toolchain.hpp"
#include "runtime/src/store/bundle_catalog.hpp"
#include "runtime/src/store/disk_cache.hpp"
#include "runtime/src/support/locks.hpp"

namespace kiln::detail {

struct Compiled {
  Binary binary{};
  std::string key{};
  Origin origin{};
};

/// Where one device's binaries come from.
class Compiler {
public:
  enum class Mode : std::uint8_t {
    Usual,
    /// Only the bundles serve, since the options say so.
    Strict,
    /// Only the bundles serve, since the toolchain's compiler is not installed.
    WithoutCompiler,
    /// The device is a BundleBuilder's.
    Building,
  };

  /// Reads the bundles that the options or the environment name. Only a device that runs binaries
  /// can miss the compiler.
  static std::shared_ptr<const Compiler> open(const Toolchain& toolchain,
                                              const DeviceOptions& options, bool runs_binaries);

  Compiler(const Toolchain& toolchain, const DeviceOptions& options, std::vector<Bundle> bundles,
           BundledWinners winners, Mode mode)
      : toolchain_(toolchain), disk_cache_(options), bundles_(std::move(bundles)),
        winners_(std::move(winners)), mode_(mode) {}

  [[nodiscard]] const Toolchain& toolchain() const { return toolchain_; }
  [[nodiscard]] const DiskCache& disk_cache() const { return disk_cache_; }
  [[nodiscard]] const BundledWinners& bundled_winners() const { return winners_; }
  /// The first that has the kernel with this `bundle_key`, or null.
  [[nodiscard]] const Bundle* bundle_with(std::string_view key) const;
  [[nodiscard]] bool has_bundles() const { return !bundles_.empty(); }
  [[nodiscard]] bool has_only_bundles() const {
    return mode_ == Mode::Strict || mode_ == Mode::WithoutCompiler;
  }
  [[nodiscard]] bool is_building() const { return mode_ == Mode::Building; }

  /// If it has bundles, `key` is the job's `bundle_key`.
  [[nodiscard]] Compiled compile(const CompileJob& job, const std::string& key) const;
  /// From the disk cache or the toolchain, whatever the bundles have.
  [[nodiscard]] Compiled compile_unbundled(const CompileJob& job) const;
  /// The kernel's PTX, from the disk cache or the toolchain, whatever the bundles have.
  [[nodiscard]] std::string ptx_of(const CompileJob& job) const;
  /// Throws that the bundles lack this kernel.
  [[noreturn]] void refuse(const FunctionHeader& header, Location at = {}) const;

private:
  /// What is most likely wrong, if the bundles lack a kernel.
  [[nodiscard]] std::string explain_absence(const FunctionHeader& header) const;

  const Toolchain& toolchain_;
  DiskCache disk_cache_;
  std::vector<Bundle> bundles_;
  BundledWinners winners_;
  Mode mode_;
  /// Made once, since each fall-back to a general plan starts as a miss.
  mutable Lazy<BundleCatalog> catalog_;
};

} // namespace kiln::detail
