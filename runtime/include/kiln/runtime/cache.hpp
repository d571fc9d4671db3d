// Looks into the disk cache, and empties it.
#pragma once

#include <kiln/runtime/device.hpp>

namespace kiln {

/// Kiln's files in a cache folder. Whatever else is there does not count.
struct CacheInfo {
  /// Empty if there is no disk cache.
  std::string folder{};
  std::uint64_t limit_bytes = 0;
  /// The size of Kiln's files. It includes files that are being written, or that a killed process
  /// left.
  std::uint64_t bytes = 0;
  std::size_t kernels = 0;
  std::size_t tuning_results = 0;
};

/// Describes the cache that a device with these options uses. Throws `Io` if its folder is
/// unreadable.
KILN_API CacheInfo cache_info(const DeviceOptions& options = {});

/// Removes Kiln's files, and tells what they were. Other processes may be using the cache.
KILN_API CacheInfo clear_cache(const DeviceOptions& options = {});

} // namespace kiln
