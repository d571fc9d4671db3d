// The disk cache as its owner sees it.
#include "ir/src/fail.hpp"
#include "runtime/src/store/disk_cache.hpp"

#include <kiln/runtime/cache.hpp>

#include <filesystem>

namespace kiln {
namespace {

using detail::CacheFile;

/// Counts the files for which `counts(path)` is true.
template <class Counts> CacheInfo survey_cache(const DeviceOptions& options, const Counts& counts) {
  const detail::DiskCache cache(options);
  CacheInfo info{.folder = cache.folder(), .limit_bytes = cache.limit()};
  if (info.folder.empty()) {
    return info;
  }
  std::error_code error;
  const std::vector<CacheFile> files = detail::list_cache_files(info.folder, error);
  if (error) {
    fail(ErrorKind::Io, "cannot read the cache in {}: {}; set KILN_CACHE_DIR to a folder",
         info.folder, error.message());
  }
  for (const CacheFile& file : files) {
    if (counts(std::filesystem::path(info.folder) / file.name)) {
      info.bytes += file.bytes;
      info.kernels += file.kind == CacheFile::Kind::Binary ? 1 : 0;
      info.tuning_results += file.kind == CacheFile::Kind::Winner ? 1 : 0;
    }
  }
  return info;
}

} // namespace

CacheInfo cache_info(const DeviceOptions& options) {
  return survey_cache(options, [](const std::filesystem::path& /*path*/) { return true; });
}

CacheInfo clear_cache(const DeviceOptions& options) {
  return survey_cache(options, [](const std::filesystem::path& path) {
    std::error_code error;
    const bool was_there = std::filesystem::remove(path, error);
    if (error) {
      fail(ErrorKind::Io, "cannot remove {}: {}; clear the cache as its folder's owner",
           path.string(), error.message());
    }
    return was_there;
  });
}

} // namespace kiln
