// An entry is a line with the format's version, a checksum of the key and the body, and the body.
// The driver takes no length, so it must never see a damaged cubin.
#include "runtime/src/compile/disk_cache.hpp"

#include "runtime/src/compile/digest.hpp"
#include "runtime/src/environment.hpp"
#include "runtime/src/files.hpp"
#include "runtime/src/warn.hpp"

#include <fmt/core.h>

#include <atomic>
#include <filesystem>

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

std::string default_folder() {
  if (std::string folder = environment("KILN_CACHE_DIR"); !folder.empty()) {
    return folder;
  }
  // The XDG specification has a relative path ignored.
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) {
    return base + "/kiln";
  }
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/kiln";
}

fs::path entry_path(const std::string& folder, DiskCache::Format format, const std::string& key) {
  return fs::path(folder) / (key + std::string(format.extension));
}

std::string seal(DiskCache::Format format, const std::string& key, std::string_view body) {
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

DiskCache::DiskCache(const std::optional<std::string>& folder)
    : folder_(folder ? *folder : default_folder()), is_off_(folder && folder->empty()) {}

DiskCache::Lookup DiskCache::load(Format format, const std::string& key) const {
  if (folder_.empty()) {
    return {.why_not = is_off_ ? "the disk cache is off" : "HOME is not set"};
  }
  const std::optional<std::string> entry = read_file(entry_path(folder_, format, key));
  if (!entry) {
    return {.why_not = folder_ + " has no entry for this source, options, architecture and NVRTC"};
  }
  std::string body =
      entry->substr(std::min(entry->size(), format.first_line.size() + digest_length));
  if (*entry == seal(format, key, body)) {
    return {.body = std::move(body)};
  }
  return {.why_not = "its entry is damaged, or from another version of Kiln"};
}

void DiskCache::store(Format format, const std::string& key, std::string_view body) const {
  if (is_off_) {
    return;
  }
  if (folder_.empty()) {
    return warn_once("HOME is not set");
  }
  if (const std::error_code error =
          publish_file(entry_path(folder_, format, key), seal(format, key, body))) {
    warn_once(fmt::format("{} cannot be written ({})", folder_, error.message()));
  }
}

} // namespace kiln::detail
