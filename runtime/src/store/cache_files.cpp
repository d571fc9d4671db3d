// No process locks anything: a file that another has just removed is as good as evicted, and a
// reader that has opened a file keeps it.
#include "runtime/src/store/cache_files.hpp"

#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/files.hpp"

#include <llvm/ADT/StringRef.h>
#include <sys/stat.h>

#include <algorithm>

namespace kiln::detail {
namespace {

/// Writing one takes milliseconds. A writer whose draft is removed only loses that entry.
constexpr std::chrono::minutes abandoned_draft_age{10};
/// Eviction frees this share of the limit too, so that the next stores need none.
constexpr std::uint64_t limit_per_spare_byte = 10;

std::optional<CacheFile::Kind> kind_of_file(llvm::StringRef name) {
  if (name.find_first_not_of("0123456789abcdef") != digest_length) {
    return std::nullopt;
  }
  llvm::StringRef rest = name.drop_front(digest_length);
  const bool is_binary = rest.consume_front(binary_format.extension);
  if (!is_binary && !rest.consume_front(winner_format.extension)) {
    return std::nullopt;
  }
  if (rest.empty()) {
    return is_binary ? CacheFile::Kind::Binary : CacheFile::Kind::Winner;
  }
  return is_draft_suffix(rest) ? std::optional(CacheFile::Kind::Draft) : std::nullopt;
}

std::chrono::system_clock::time_point time_of(const timespec& time) {
  return std::chrono::system_clock::from_time_t(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

} // namespace

std::vector<CacheFile> list_cache_files(const std::string& folder, std::error_code& error) {
  std::vector<CacheFile> files;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    const std::optional<CacheFile::Kind> kind = kind_of_file(name);
    struct stat status{};
    if (kind && lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      files.push_back({.name = std::move(name),
                       .kind = *kind,
                       .bytes = static_cast<std::uint64_t>(status.st_size),
                       .used = time_of(status.st_mtim)});
    }
  }
  if (error == std::errc::no_such_file_or_directory) {
    error.clear();
  }
  std::ranges::sort(files, std::greater{}, &CacheFile::used);
  return files;
}

std::uint64_t trim_cache_files(const std::string& folder, std::uint64_t limit) {
  std::error_code ignored;
  std::vector<CacheFile> files = list_cache_files(folder, ignored);
  const auto remove = [&](const CacheFile& file) {
    std::filesystem::remove(std::filesystem::path(folder) / file.name, ignored);
  };
  const auto long_ago = std::chrono::system_clock::now() - abandoned_draft_age;
  std::uint64_t total = 0;
  for (const CacheFile& file : files) {
    if (file.kind != CacheFile::Kind::Draft) {
      total += file.bytes;
    } else if (file.used < long_ago) {
      remove(file);
    }
  }
  std::erase_if(files, [](const CacheFile& file) { return file.kind == CacheFile::Kind::Draft; });

  const std::uint64_t wanted = total > limit ? limit - (limit / limit_per_spare_byte) : limit;
  // The newest entry is not given up for spare room.
  for (; total > (files.size() == 1 ? limit : wanted); files.pop_back()) {
    remove(files.back());
    total -= files.back().bytes;
  }
  return total;
}

} // namespace kiln::detail
