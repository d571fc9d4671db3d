// An entry is a line with the format's version, a checksum of the key and the body, and the body.
// The driver takes no length, so it must never see a damaged cubin.
#include "runtime/src/store/disk_cache.hpp"

#include "runtime/src/support/byte_size.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/environment.hpp"
#include "runtime/src/support/files.hpp"
#include "runtime/src/support/warn.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t usual_cache_limit = std::uint64_t{1} << 30;
/// A process counts the folder again once it has stored this share of the limit. So that is the
/// most by which each of the others can take the folder past it.
constexpr std::uint64_t limit_per_allowed_byte = 32;

/// A folder whose own size is at most this has few enough files to count in a few milliseconds.
constexpr off_t small_folder_bytes = 128 << 10;

/// A large folder takes longer to count than a kernel to compile. So each process starts at a
/// random point between two counts, and many short ones count as often as one long one would.
std::int64_t first_allowance(const std::string& folder, std::uint64_t limit) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_size <= small_folder_bytes) {
    return 0;
  }
  std::random_device dice;
  return std::uniform_int_distribution<std::int64_t>(
      0, static_cast<std::int64_t>(limit / limit_per_allowed_byte))(dice);
}

std::uint64_t default_limit() {
  const std::string text = environment("KILN_CACHE_LIMIT");
  const std::optional<std::uint64_t> limit =
      text.empty() ? usual_cache_limit : parse_byte_size(text);
  if (!limit) {
    fail(ErrorKind::InvalidArgument,
         "KILN_CACHE_LIMIT is {}; set it to a size such as 500M or 2GiB", quote(text));
  }
  return *limit;
}

std::string default_folder() {
  if (const std::string folder = environment("KILN_CACHE_DIR"); !folder.empty()) {
    return with_home(folder);
  }
  // The XDG specification has a relative path ignored.
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) {
    return base + "/kiln";
  }
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/kiln";
}

fs::path entry_path(const std::string& folder, CacheFormat format, const std::string& key) {
  return fs::path(folder) / (key + std::string(format.extension));
}

std::string seal(CacheFormat format, const std::string& key, std::string_view body) {
  return fmt::format("{}{}{}", format.first_line, digest({key, body}), body);
}

void warn_once(const std::string& cause) {
  static std::atomic_flag has_warned;
  if (!has_warned.test_and_set()) {
    warn(fmt::format("compiled kernels are not kept on disk, as {}; set KILN_CACHE_DIR to a "
                     "writable folder",
                     cause));
  }
}

} // namespace

DiskCache::DiskCache(const DeviceOptions& options)
    : folder_(options.cache_dir ? *options.cache_dir : default_folder()),
      is_off_(options.cache_dir && options.cache_dir->empty()),
      limit_(options.cache_limit ? *options.cache_limit : default_limit()),
      allowance_(first_allowance(folder_, limit_)) {}

DiskCache::Lookup DiskCache::load(CacheFormat format, const std::string& key) const {
  if (folder_.empty()) {
    return {.why_not = is_off_ ? "the disk cache is off" : "HOME is not set"};
  }
  const fs::path path = entry_path(folder_, format, key);
  const std::optional<std::string> entry = read_file(path);
  if (!entry) {
    return {.why_not = folder_ + " has no entry for this source, options, architecture and NVRTC"};
  }
  std::string body =
      entry->substr(std::min(entry->size(), format.first_line.size() + digest_length));
  if (*entry == seal(format, key, body)) {
    // Most file systems are mounted to keep no exact time of access.
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return {.body = std::move(body)};
  }
  return {.why_not = "its entry is damaged, or from another version of Kiln"};
}

void DiskCache::store(CacheFormat format, const std::string& key, std::string_view body) const {
  if (is_off_) {
    return;
  }
  if (folder_.empty()) {
    return warn_once("HOME is not set");
  }
  const std::string entry = seal(format, key, body);
  std::error_code error;
  if (entry.size() <= limit_) {
    error = make_private_folder(folder_); // It holds code that will be run.
    error = error ? error : publish_file(entry_path(folder_, format, key), entry);
  }
  // A draft goes missing when someone empties the folder.
  std::error_code ignored;
  if (error && (error != std::errc::no_such_file_or_directory || !fs::exists(folder_, ignored))) {
    warn_once(fmt::format("{} cannot be written ({})", folder_, error.message()));
  }
  make_up_for(entry.size());
}

void DiskCache::make_up_for(std::size_t stored_bytes) const {
  const auto bytes = static_cast<std::int64_t>(stored_bytes);
  if (allowance_.fetch_sub(bytes) < bytes) {
    const std::uint64_t room = limit_ - trim_cache_files(folder_, limit_);
    allowance_ = static_cast<std::int64_t>(std::min(room, limit_ / limit_per_allowed_byte));
  }
}

} // namespace kiln::detail
