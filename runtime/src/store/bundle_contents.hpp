// What bundles hold, and its form in a file. docs/bundles.md describes the format.
#pragma once

#include "runtime/src/store/binary.hpp"
#include "runtime/src/store/stored_winner.hpp"

#include <functional>
#include <map>

namespace kiln::detail {

inline constexpr int bundle_version = 1;

/// It has a cubin, or if NVRTC made none, PTX. Both would double a bundle, and the time to open it.
struct BundledKernel {
  static BundledKernel of(std::string name, std::string architecture, const Binary& binary);
  [[nodiscard]] Binary binary() const;

  std::string name{};
  std::string architecture{};
  /// That of the Kiln that generated it, if the bundle says.
  std::optional<std::string> release{};
  /// Of the bundle that it was read from.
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

/// The same contents always give the same bytes.
std::string encode_bundle(const BundleContents& contents);

/// Throws `Io` unless the file is whole. Its kernels keep it open, and their code stays there.
BundleContents read_bundle(const std::string& path);

} // namespace kiln::detail
