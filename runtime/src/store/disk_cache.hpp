// What outlives the process: one file for each key. Any fault is a miss.
#pragma once

#include "runtime/src/store/cache_files.hpp"

#include <kiln/runtime/device.hpp>

#include <atomic>

namespace kiln::detail {

class DiskCache {
public:
  struct Lookup {
    std::optional<std::string> body{};
    /// Why there is none, for the log.
    std::string why_not{};
  };

  /// Takes `cache_dir` and `cache_limit`. Throws if `KILN_CACHE_LIMIT` is no size.
  explicit DiskCache(const DeviceOptions& options);

  /// Empty if there is none.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::uint64_t limit() const { return limit_; }

  /// A hit counts as a use of the entry.
  [[nodiscard]] Lookup load(CacheFormat format, const std::string& key) const;
  /// Publishes an entry atomically, and keeps the folder within its limit. The process's first
  /// failure gives a warning.
  void store(CacheFormat format, const std::string& key, std::string_view body) const;

private:
  void make_up_for(std::size_t stored_bytes) const;

  std::string folder_;
  bool is_off_;
  std::uint64_t limit_;
  /// The bytes that may be stored before the folder is counted again.
  mutable std::atomic<std::int64_t> allowance_;
};

} // namespace kiln::detail
