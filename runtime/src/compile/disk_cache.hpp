// Binaries that outlive the process: one file for each key. Any fault is a miss.
#pragma once

#include "runtime/src/compile/binary.hpp"

#include <optional>
#include <string>

namespace kiln::detail {

class DiskCache {
public:
  struct Lookup {
    std::optional<Binary> binary{};
    /// Why there is none, for the log.
    std::string why_not{};
  };

  /// As `DeviceOptions::cache_dir`.
  explicit DiskCache(const std::optional<std::string>& folder);

  [[nodiscard]] Lookup load(const std::string& key) const;
  /// Publishes an entry atomically. The process's first failure gives a warning.
  void store(const std::string& key, const Binary& binary) const;

private:
  /// Empty if there is none.
  std::string folder_;
  bool is_off_;
};

} // namespace kiln::detail
