// What outlives the process: one file for each key. Any fault is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail {

class DiskCache {
public:
  /// A kind of entry.
  struct Format {
    /// It has the format's version.
    std::string_view first_line;
    std::string_view extension;
  };

  struct Lookup {
    std::optional<std::string> body{};
    /// Why there is none, for the log.
    std::string why_not{};
  };

  /// As `DeviceOptions::cache_dir`.
  explicit DiskCache(const std::optional<std::string>& folder);

  [[nodiscard]] Lookup load(Format format, const std::string& key) const;
  /// Publishes an entry atomically. The process's first failure gives a warning.
  void store(Format format, const std::string& key, std::string_view body) const;

private:
  /// Empty if there is none.
  std::string folder_;
  bool is_off_;
};

} // namespace kiln::detail
