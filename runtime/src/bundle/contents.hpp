// What bundles hold, and its form in a file. docs/bundles.md describes the format.
#pragma once

#include "runtime/src/compile/binary.hpp"
#include "runtime/src/tune/stored_winner.hpp"

#include <map>

namespace kiln::detail {

inline constexpr int bundle_version = 1;

/// It has a cubin, or if NVRTC made none, PTX. Both would double a bundle, and the time to open it.
struct BundledKernel {
  static BundledKernel of(std::string name, std::string architecture, const Binary& binary);
  [[nodiscard]] Binary binary() const;

  std::string name{};
  std::string architecture{};
  int registers = 0;
  int spill_bytes = 0;
  int local_bytes = 0;
  bool is_cubin = true;
  /// It lies in `memory`, which the kernels of one file share.
  std::string_view code{};
  std::shared_ptr<const std::string> memory{};
};

struct BundleContents {
  /// By `bundle_key`.
  std::map<std::string, BundledKernel> kernels;
  /// By their names.
  std::map<std::string, StoredWinner> winners;

  /// Where both have a key, its own entry stays.
  void merge(BundleContents other) {
    kernels.merge(other.kernels);
    winners.merge(other.winners);
  }
};

/// The same contents always give the same bytes.
std::string encode_bundle(const BundleContents& contents);

/// Throws `Io` unless the file is whole. The driver takes no length, so it must never see a
/// damaged cubin.
BundleContents read_bundle(const std::string& path);

} // namespace kiln::detail
