// A file is written under another name in its folder, and renamed once it is whole. Making a
// stream may lock the global locale, which a fork must not meet in use.
#include "runtime/src/support/files.hpp"

#include "runtime/src/support/fork.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>
#include <sys/stat.h>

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
  const ForkDelay delay;
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    return std::nullopt;
  }
  return bytes;
}

std::error_code make_private_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (folder.empty() || std::filesystem::exists(folder, ignored)) {
    return {};
  }
  if (folder.has_relative_path()) {
    if (const std::error_code error = make_private_folder(folder.parent_path())) {
      return error;
    }
  }
  const bool is_there = mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST;
  return {is_there ? 0 : errno, std::generic_category()};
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
  const ForkDelay delay;
  std::ofstream file(draft, std::ios::binary);
  file << bytes;
  file.close();
  if (file) {
    std::filesystem::rename(draft, path, error);
  } else {
    error.assign(errno, std::generic_category());
  }
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  return error;
}

bool is_draft_suffix(std::string_view suffix) {
  llvm::StringRef rest = suffix;
  std::uint32_t number = 0;
  return rest.consume_front(".") && !rest.consumeInteger(16, number) && rest == ".tmp";
}

} // namespace kiln::detail
