// What bundles hold, and its form in a file. docs/bundles.md describes the format.
#pragma once

#include "runtime/src/store/binary.hpp"
#include "runtime/src/store/bundle_file.hpp"
#include "runtime/src/store/stored_winner.hpp"

#include <functional>
#include <map>

namespace kiln::detail {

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

/// By their names.
using BundledWinners = std::map<std::string, StoredWinner>;

struct BundleContents {
  /// By `bundle_key`.
  std::map<std::string, BundledKernel> kernels;
  BundledWinners winners;

  /// Where both have a key, its own entry stays.
  void merge(BundleContents other) {
    kernels.merge(other.kernels);
    winners.merge(other.winners);
  }
};

/// A bundle file's bytes, which depend on nothing but the contents.
std::string encode_bundle(const BundleContents& contents);

/// A file that has been checked. Menus make most of its kernels ones that a process never asks
/// for, so a kernel's entry is parsed only when it is. It is thread-safe.
class Bundle {
public:
  /// Throws `Io` unless the file is whole. It and its kernels keep the file open, and their code
  /// stays there.
  explicit Bundle(const std::string& path);

  [[nodiscard]] int version() const { return file_->version(); }
  [[nodiscard]] const BundledWinners& winners() const { return winners_; }
  [[nodiscard]] bool has_kernel(std::string_view key) const { return !line_of(key).empty(); }
  /// For a key that it has.
  [[nodiscard]] BundledKernel kernel(std::string_view key) const { return parse(line_of(key)); }
  /// Parses every entry.
  [[nodiscard]] BundleContents contents() const;

private:
  void adopt_version_1(const llvm::json::Value& header);
  /// Empty if there is no such kernel.
  [[nodiscard]] std::string_view line_of(std::string_view key) const;
  [[nodiscard]] BundledKernel parse(std::string_view line) const;

  std::shared_ptr<const BundleFile> file_;
  BundledWinners winners_;
  /// A line for each kernel, in the order of their keys.
  std::string kernel_lines_;
};

} // namespace kiln::detail
