// Reads by position, so that threads share no cursor.
#include "runtime/src/store/bundle_file.hpp"

#include "ir/src/fail.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace kiln::detail {

std::string checksum_of(std::string_view bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

BundleFile::BundleFile(std::string path) : path_(std::move(path)) {
  std::error_code error;
  // This refuses a pipe, whose opening might never return.
  size_ = std::filesystem::file_size(path_, error);
  if (!error) {
    file_.reset(std::fopen(path_.c_str(), "rbe"));
    error.assign(file_ ? 0 : errno, std::generic_category());
  }
  if (error) {
    refuse(error.message(),
           "name a readable, regular file that `kiln dump --emit bundle` or a BundleBuilder made");
  }
  size_ = lseek(fileno(file_.get()), 0, SEEK_END); // A new file may just have taken the name.
}

std::string BundleFile::read(std::uint64_t offset, std::uint64_t bytes) const {
  std::string part(bytes, '\0');
  const ssize_t count = pread(fileno(file_.get()), part.data(), bytes, static_cast<off_t>(offset));
  if (count != std::ssize(part)) {
    refuse(count < 0 ? std::generic_category().message(errno) : "it was cut short while in use");
  }
  return part;
}

std::string BundleFile::read(const Part& part) const {
  std::string bytes = read(part.offset, part.bytes);
  if (checksum_of(bytes) != part.checksum) {
    refuse("it is damaged, or was overwritten while in use: a checksum does not match");
  }
  return bytes;
}

void BundleFile::refuse(std::string_view cause, std::string_view remedy) const {
  fail(ErrorKind::Io, "cannot use the bundle {}: {}; {}", path_, cause, remedy);
}

} // namespace kiln::detail
