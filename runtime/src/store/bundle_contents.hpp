// What bundles hold, and its form in a file. docs/bundles.md describes the format.
#pragma once

#include "runtime/src/store/binary.hpp"
#include "runtime/src/store/stored_winner.hpp"

#include <functional>
#include <map>

namespace kiln::detail {

inline constexpr int bundle_version = 1;

/// A bundled kernel has a cubin, or if NVRTC made none, PTX. Both would double a bundle, and the
/// time to open it.
struct BundledKernel {
  static BundledKernel of(std::string name, std::string architecture, const Binary& binary);
  [[nodiscard]] Binary binary() const;

  std::string name{};
  std::string architecture{};
  /// The release of Kiln that generated the kernel, if the bundle says.
  std::optional<std::string> release{};
  /// The path of the bundle that the kernel was read from.
  std::string path{};
  int registers = 0;
  int spill_bytes = 0;
  int local_bytes = 0;
  bool is_cubin = true;
  std::size_t bytes = 0;
  /// Gives it from memory, or reads it from its file and checks it.
  std::function<std::string()> code{};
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

/// A bundle file's bytes, which depend on nothing but the contents.
std::string encode_bundle(const BundleContents& contents);

/// Throws `Io` unless the file is whole. Its kernels keep it open, and their code stays there.
BundleContents read_bundle(const std::string& path);

} // namespace kiln::detail
