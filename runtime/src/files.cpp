// A file is written under another name in its folder, and renamed once it is whole.
#include "runtime/src/files.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <random>

namespace kiln::detail {

std::optional<std::string> read_file(const std::filesystem::path& path) {
  constexpr std::uintmax_t most_bytes = std::uintmax_t{1} << 30;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size > most_bytes) {
    return std::nullopt;
  }
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    return std::nullopt;
  }
  return bytes;
}

std::error_code publish_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  if (path.has_parent_path()) {
    std::filesystem::create_directories(path.parent_path(), error);
  }
  if (error) {
    return error;
  }
  const std::string draft = fmt::format("{}.{:x}.tmp", path.string(), std::random_device{}());
  std::ofstream file(draft, std::ios::binary);
  file << bytes;
  file.close();
  if (file) {
    std::filesystem::rename(draft, path, error);
  } else {
    error.assign(errno, std::generic_category());
  }
  if (file && error == std::errc::no_such_file_or_directory) {
    error.clear(); // Someone who is emptying the folder removed the draft.
  }
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  return error;
}

} // namespace kiln::detail
