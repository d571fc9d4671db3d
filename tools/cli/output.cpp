// A file is written under another name in its folder, and renamed once it is whole.
#include "output.hpp"

#include "fail.hpp"

#include <llvm/ADT/ScopeExit.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

void check(bool has_succeeded) {
  if (!has_succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

void write_in_place(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  std::ofstream file(path, std::ios::binary);
  check(file.is_open());
  for (const std::string_view piece : pieces) {
    file << piece;
  }
  file.close();
  check(file.good());
}

void replace(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  const fs::path draft = path.parent_path() / fmt::format(".kiln-{:x}.tmp", std::random_device{}());
  const auto remove_draft = llvm::make_scope_exit([&] { unlink(draft.c_str()); });
  write_in_place(draft, pieces);
  if (fs::exists(path)) {
    // Renaming alone would replace a read-only file, and forget the permissions of any.
    check(access(path.c_str(), W_OK) == 0);
    fs::permissions(draft, fs::status(path).permissions());
  }
  fs::rename(draft, path);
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

void write_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  if (is_standard_output(path)) {
    for (const std::string_view piece : pieces) {
      print(piece);
    }
    return;
  }
  try {
    if (fs::exists(path) && !fs::is_regular_file(path)) {
      write_in_place(path, pieces);
    } else {
      replace(fs::weakly_canonical(path), pieces);
    }
  } catch (const std::system_error& error) {
    fail("cannot write {}: {}; give -o a file in a writable folder with room for it", path,
         error.code().message());
  }
}

} // namespace kiln::cli
