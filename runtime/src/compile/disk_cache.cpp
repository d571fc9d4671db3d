// An entry is a line with the format's version, a checksum of the key and the rest, a Header,
// the PTX and the cubin. The driver takes no length, so it must never see a damaged cubin.
#include "runtime/src/compile/disk_cache.hpp"

#include "runtime/src/compile/digest.hpp"
#include "runtime/src/environment.hpp"
#include "runtime/src/files.hpp"
#include "runtime/src/warn.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <filesystem>

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view first_line = "kiln binary 2\n";

struct Header {
  std::int32_t registers;
  std::int32_t spill_bytes;
  std::int32_t local_bytes;
  std::uint32_t ptx_bytes;
};

std::string encode(const std::string& key, const Binary& binary) {
  const Header header{.registers = binary.registers,
                      .spill_bytes = binary.spill_bytes,
                      .local_bytes = binary.local_bytes,
                      .ptx_bytes = static_cast<std::uint32_t>(binary.ptx.size())};
  std::string body(reinterpret_cast<const char*>(&header), sizeof header);
  body += binary.ptx + binary.cubin;
  return std::string(first_line) + digest({key, body}) + body;
}

std::optional<Binary> decode(const std::string& key, std::string_view entry) {
  const std::size_t preamble = first_line.size() + digest_length;
  if (!entry.starts_with(first_line) || entry.size() < preamble + sizeof(Header) ||
      entry.substr(first_line.size(), digest_length) != digest({key, entry.substr(preamble)})) {
    return std::nullopt;
  }
  Header header{};
  std::memcpy(&header, entry.data() + preamble, sizeof header);
  const std::string_view code = entry.substr(preamble + sizeof header);
  return Binary{.ptx = std::string(code.substr(0, header.ptx_bytes)),
                .cubin = std::string(code.substr(header.ptx_bytes)),
                .registers = header.registers,
                .spill_bytes = header.spill_bytes,
                .local_bytes = header.local_bytes};
}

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

fs::path entry_path(const std::string& folder, const std::string& key) {
  return fs::path(folder) / (key + ".kbin");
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

DiskCache::Lookup DiskCache::load(const std::string& key) const {
  if (folder_.empty()) {
    return {.why_not = is_off_ ? "the disk cache is off" : "HOME is not set"};
  }
  const std::optional<std::string> entry = read_file(entry_path(folder_, key));
  if (!entry) {
    return {.why_not = folder_ + " has no entry for this source, options, architecture and NVRTC"};
  }
  if (std::optional<Binary> binary = decode(key, *entry)) {
    return {.binary = std::move(binary)};
  }
  return {.why_not = "its entry is damaged, or from another version of Kiln"};
}

void DiskCache::store(const std::string& key, const Binary& binary) const {
  if (is_off_) {
    return;
  }
  if (folder_.empty()) {
    return warn_once("HOME is not set");
  }
  if (const std::error_code error = publish_file(entry_path(folder_, key), encode(key, binary))) {
    warn_once(fmt::format("{} cannot be written ({})", folder_, error.message()));
  }
}

} // namespace kiln::detail
