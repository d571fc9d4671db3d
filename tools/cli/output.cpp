// A file is written under another name in its folder, and renamed once all the files are whole.
#include "output.hpp"

#include "fail.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

void check(bool has_succeeded) {
  if (!has_succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

void write_in_place(const fs::path& path, std::span<const std::string_view> pieces) {
  std::ofstream file(path, std::ios::binary);
  check(file.is_open());
  for (const std::string_view piece : pieces) {
    file << piece;
  }
  file.close();
  check(file.good());
}

/// A file's new contents, under another name. They are removed unless they are committed.
class Draft {
public:
  explicit Draft(fs::path path)
      : path_(std::move(path)),
        draft_(path_.parent_path() / fmt::format(".kiln-{:x}.tmp", std::random_device{}())) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(draft_.c_str()); }

  void write(std::span<const std::string_view> pieces) const {
    write_in_place(draft_, pieces);
    if (fs::exists(path_)) {
      // Renaming alone would replace a read-only file, and forget the permissions of any.
      check(access(path_.c_str(), W_OK) == 0);
      fs::permissions(draft_, fs::status(path_).permissions());
    }
  }
  void commit() const { fs::rename(draft_, path_); }

private:
  fs::path path_;
  fs::path draft_;
};

template <class Action> void writing(const std::string& path, const Action& action) {
  try {
    action();
  } catch (const std::system_error& error) {
    fail("cannot write {}: {}; give -o a file in a writable folder with room for it", path,
         error.code().message());
  }
}

} // namespace

void print(std::string_view text) {
  if (!text.empty() && (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
                        std::fflush(stdout) != 0)) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

void note(std::string_view message) {
  std::fputs(fmt::format("kiln: {}\n", message).c_str(), stderr);
}

bool is_standard_output(const std::string& path) {
  struct stat named{};
  struct stat standard{};
  return path.empty() || path == "-" ||
         (stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
          named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

void write_files(const std::vector<OutputFile>& files) {
  std::map<fs::path, Draft> drafts;
  for (const OutputFile& file : files) {
    writing(file.path, [&] {
      if (is_standard_output(file.path)) {
        std::ranges::for_each(file.pieces, print);
      } else if (fs::exists(file.path) && !fs::is_regular_file(file.path)) {
        write_in_place(file.path, file.pieces);
      } else {
        const fs::path path = fs::weakly_canonical(fs::absolute(file.path));
        const auto [entry, is_new] = drafts.try_emplace(path, path);
        if (!is_new) {
          fail("two results would go to {}; give each its own -o", file.path);
        }
        entry->second.write(file.pieces);
      }
    });
  }
  for (const auto& entry : drafts) {
    writing(entry.first, [&] { entry.second.commit(); });
  }
}

} // namespace kiln::cli
