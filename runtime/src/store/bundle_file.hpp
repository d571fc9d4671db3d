// An open bundle file, whose parts are checked whenever they are read. The driver takes no length,
// so it must never see a damaged cubin.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace kiln::detail {

/// 128 bits of XXH3, in hexadecimal. Opening a bundle checks all of it, which BLAKE3 would slow.
std::string checksum_of(std::string_view bytes);

/// An open bundle. It is thread-safe, and goes on reading the same file if another takes its name.
class BundleFile {
public:
  struct Part {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::string checksum{};
  };

  explicit BundleFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t bytes) const;
  /// Throws unless it matches its checksum.
  [[nodiscard]] std::string read(const Part& part) const;

  /// Throws `Io`.
  [[noreturn]] void refuse(std::string_view cause,
                           std::string_view remedy = "copy or build it again") const;

private:
  std::string path_;
  std::uint64_t size_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

} // namespace kiln::detail
