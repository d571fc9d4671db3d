// An open bundle file: a heading, an index and code. Its parts are checked whenever they are read.
// The driver takes no length, so it must never see a damaged cubin.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace kiln::detail {

/// 128 bits of XXH3, in hexadecimal. Opening a bundle checks all of it, which BLAKE3 would slow.
std::string checksum_of(std::string_view bytes);
/// The checksum of the blocks' checksums, so that a long file can be checked through a short
/// buffer.
std::string checksum_of_blocks(std::string_view bytes);

/// An open bundle. It is thread-safe, and goes on reading the same file if another takes its name.
class BundleFile {
public:
  struct Part {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::string checksum{};
  };

  /// A file's bytes, in the latest version of the format.
  static std::string encode(std::string_view index, std::string_view code);

  /// Throws unless it has a sound heading, and the length that the heading promises.
  explicit BundleFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int version() const { return version_; }
  /// The offset counts from the start of the code.
  [[nodiscard]] bool has_code(const Part& part) const {
    return part.offset <= code_bytes_ && part.bytes <= code_bytes_ - part.offset;
  }

  // These three throw unless the checksum matches.
  [[nodiscard]] std::string read_index() const { return read_checked(0, index_); }
  [[nodiscard]] std::string read_code(const Part& part) const {
    return read_checked(code_offset(), part);
  }
  /// Takes its `checksum_of_blocks`.
  void check_all_code(std::string_view checksum) const;

  /// Throws `Io`.
  [[noreturn]] void refuse(std::string_view cause,
                           std::string_view remedy = "copy or build it again") const;

private:
  void read_heading(std::uint64_t file_bytes);
  /// Gives what follows the version's line.
  std::string_view read_version(std::string_view start);
  [[nodiscard]] std::uint64_t code_offset() const { return index_.offset + index_.bytes; }
  void read(std::uint64_t offset, std::string& bytes) const;
  [[nodiscard]] std::string read_checked(std::uint64_t origin, const Part& part) const;
  void require_match(std::string_view found, std::string_view promised) const;

  std::string path_;
  int version_ = 0;
  Part index_;
  std::uint64_t code_bytes_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

} // namespace kiln::detail
