// Compiles a workload's kernels ahead of time, into one file that `DeviceOptions::bundles` takes.
#pragma once

#include <kiln/runtime/device.hpp>

namespace kiln {

/// Gathers kernels and tuning results. It needs no GPU. Its copies share what it has gathered, and
/// it is thread-safe.
///
///     BundleBuilder builder;
///     workload(builder.device("sm_80").stream());
///     workload(builder.device("sm_90a").stream());
///     builder.save("model.kbundle");
class KILN_API BundleBuilder {
public:
  /// The options are those of its devices. It ignores `bundles`, `strict_bundles` and `target`.
  explicit BundleBuilder(DeviceOptions options = {});

  /// A new dry device. The bundle gets every kernel that is launched or compiled on it, and the
  /// general plan of each library operation that is called. It takes the winners added so far,
  /// and has the multiprocessors of a GPU that they were tuned on.
  [[nodiscard]] Device device(std::string_view architecture) const;
  /// A new dry device for this bundle, with a real device's limits.
  [[nodiscard]] Device device(const Target& target) const;

  /// Adds the winners that a device has tuned or used, and gives their number. Of two for one key
  /// and architecture, the one that was added first stays.
  std::size_t add_tuning(const Device& tuned) const;
  /// Adds the winners in a cache folder, which may be a copy of another machine's.
  std::size_t add_tuning(const std::string& cache_dir) const;
  /// Adds all that another bundle holds.
  void merge(const std::string& path) const;

  /// Compiles what is new on all cores, and gives the file's contents.
  [[nodiscard]] std::string bytes() const;
  /// Replaces the file with those, or throws and leaves it as it was.
  void save(const std::string& path) const;

private:
  class State;
  std::shared_ptr<State> state_;
};

/// What a bundle holds.
struct BundleInfo {
  struct Kernel {
    /// The name of a general plan's kernel ends in "_general".
    std::string name{};
    std::string architecture{};
    /// A hash of its source, options and architecture.
    std::string key{};
    std::size_t bytes = 0;
  };

  struct Winner {
    std::string operation{};
    std::string architecture{};
    /// As `TuningReport::key`.
    std::string key{};
    std::string candidate{};
  };

  /// The version of the file's format.
  int version = 0;
  /// Each list is sorted by architecture, and then by name.
  std::vector<Kernel> kernels{};
  std::vector<Winner> winners{};
};

/// Throws `Io`, naming the cause, unless the file is a whole bundle that this Kiln can read.
KILN_API BundleInfo bundle_info(const std::string& path);

} // namespace kiln
