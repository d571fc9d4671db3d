// From source to a binary: out of a bundle, else out of the disk cache, else through NVRTC or LLVM.
#pragma once

#include "ir/src/function.hpp"
#include "runtime/src/store/bundle_contents.hpp"
#include "runtime/src/store/disk_cache.hpp"

namespace kiln::detail {

/// Whether a binary records the source line of each instruction.
enum class LineTables : std::uint8_t { Off, On };

struct Compiled {
  Binary binary{};
  std::string key{};
  Origin origin{};
};

/// A hash of the source, the options and the architecture.
std::string bundle_key(const FunctionHeader& header, const std::string& source, LineTables tables);

/// Where one device's binaries come from.
class Compiler {
public:
  enum class Mode : std::uint8_t {
    Usual,
    /// Only the bundles serve, since the options say so.
    Strict,
    /// Only the bundles serve, since there is no NVRTC.
    WithoutNvrtc,
    /// The device is a BundleBuilder's.
    Building,
  };

  /// Reads the bundles that the options or the environment name. Only a device that runs cubins
  /// can miss NVRTC.
  static std::shared_ptr<const Compiler> open(const DeviceOptions& options, bool runs_cubins);

  Compiler(const DeviceOptions& options, BundleContents bundled, Mode mode)
      : disk_cache_(options), bundled_(std::move(bundled)), mode_(mode) {}

  [[nodiscard]] const DiskCache& disk_cache() const { return disk_cache_; }
  [[nodiscard]] const BundleContents& bundled() const { return bundled_; }
  [[nodiscard]] bool has_only_bundles() const {
    return mode_ == Mode::Strict || mode_ == Mode::WithoutNvrtc;
  }
  [[nodiscard]] bool is_building() const { return mode_ == Mode::Building; }

  /// `function` is what the source was made from.
  [[nodiscard]] Compiled compile(const Function& function, const std::string& source,
                                 LineTables tables) const;
  /// From the disk cache or NVRTC, whatever the bundles have.
  [[nodiscard]] std::string ptx_of(const Function& function, const std::string& source,
                                   LineTables tables) const;
  /// Throws that the bundles lack this kernel.
  [[noreturn]] void refuse(const FunctionHeader& header, Location at = {}) const;

private:
  [[nodiscard]] Compiled compile_unbundled(const Function& function, const std::string& source,
                                           LineTables tables) const;

  DiskCache disk_cache_;
  BundleContents bundled_;
  Mode mode_;
};

} // namespace kiln::detail
