// Kiln's own files in a cache folder, which may hold other people's too.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

namespace kiln::detail {

/// A kind of entry. Its file's name is its key, and then the extension.
struct CacheFormat {
  /// The file's first line, which has the format's version.
  std::string_view first_line;
  std::string_view extension;
};

inline constexpr CacheFormat binary_format{.first_line = "kiln binary 3\n", .extension = ".kbin"};
inline constexpr CacheFormat winner_format{.first_line = "kiln tuning 2\n", .extension = ".ktune"};

struct CacheFile {
  enum class Kind : std::uint8_t { Binary, Winner, Draft };

  std::string name;
  Kind kind;
  std::uint64_t bytes;
  /// When it was last written or loaded.
  std::chrono::system_clock::time_point used;
};

/// The regular files whose names only Kiln gives, the most recently used first. A folder that does
/// not exist has none.
std::vector<CacheFile> list_cache_files(const std::string& folder, std::error_code& error);

/// Removes abandoned drafts, and if the folder is over the limit, the least recently used entries.
/// Gives the bytes that stay.
std::uint64_t trim_cache_files(const std::string& folder, std::uint64_t limit);

} // namespace kiln::detail
