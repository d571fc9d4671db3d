// The heading is a line with the version, and a line with two lengths and the index's checksum. The
// file is read by position, so that threads share no cursor.
#include "runtime/src/store/bundle_file.hpp"

#include "ir/src/fail.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace kiln::detail {
namespace {

constexpr std::string_view bundle_magic = "kiln bundle ";
constexpr unsigned latest_bundle_version = 2;
/// The greatest size of the first two lines together.
constexpr std::uint64_t most_heading_bytes = 128;
/// Part of the format. A block fits a core's own cache.
constexpr std::uint64_t checked_block_bytes = std::uint64_t{64} << 10;

} // namespace

std::string checksum_of(std::string_view bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string checksum_of_blocks(std::string_view bytes) {
  std::string checksums;
  for (std::uint64_t at = 0; at < bytes.size(); at += checked_block_bytes) {
    checksums += checksum_of(bytes.substr(at, checked_block_bytes));
  }
  return checksum_of(checksums);
}

std::string BundleFile::encode(std::string_view index, std::string_view code) {
  return fmt::format("{}{}\n{} {} {}\n{}{}", bundle_magic, latest_bundle_version,
                     index.size() + code.size(), index.size(), checksum_of(index), index, code);
}

BundleFile::BundleFile(std::string path) : path_(std::move(path)) {
  std::error_code error;
  // This refuses a pipe, whose opening might never return.
  static_cast<void>(std::filesystem::file_size(path_, error));
  if (!error) {
    file_.reset(std::fopen(path_.c_str(), "rbe"));
    error.assign(file_ ? 0 : errno, std::generic_category());
  }
  if (error) {
    refuse(error.message(),
           "name a readable, regular file that `kiln dump --emit bundle` or a BundleBuilder made");
  }
  read_heading(lseek(fileno(file_.get()), 0, SEEK_END)); // A new file may just have taken the name.
}

void BundleFile::read_heading(std::uint64_t file_bytes) {
  std::string start(std::min(file_bytes, most_heading_bytes), '\0');
  read(0, start);
  llvm::StringRef rest = read_version(start);
  if (!rest.contains('\n') && start.size() < most_heading_bytes) {
    refuse("it is cut short in its heading");
  }
  const auto take_number = [&](std::uint64_t& number) {
    return !rest.consumeInteger(10, number) && rest.consume_front(" ");
  };
  std::uint64_t length = 0;
  if (!take_number(length) || !take_number(index_.bytes) || index_.bytes > length ||
      !rest.contains('\n')) {
    refuse("its heading is damaged");
  }
  index_.checksum = rest.split('\n').first;
  index_.offset = start.size() - rest.split('\n').second.size();
  if (const std::uint64_t found = file_bytes - index_.offset; found != length) {
    refuse(fmt::format("it is {}: it has {} bytes after its heading, which promises {}",
                       found < length ? "cut short" : "damaged", found, length));
  }
  code_bytes_ = length - index_.bytes;
}

std::string_view BundleFile::read_version(std::string_view start) {
  if (bundle_magic.starts_with(start)) {
    refuse(start.empty() ? "it is empty" : "it is cut short in its heading");
  }
  llvm::StringRef rest = start;
  unsigned version = 0;
  if (!rest.consume_front(bundle_magic) || rest.consumeInteger(10, version) || version == 0) {
    refuse("it is not a Kiln bundle", "make one with `kiln dump --emit bundle`");
  }
  if (version > latest_bundle_version) {
    refuse(fmt::format("its format is version {}, and this Kiln reads up to version {}", version,
                       latest_bundle_version),
           "use a newer Kiln, or build it with this one");
  }
  if (rest.starts_with("\r")) {
    refuse("its line ends have been converted", "copy it as a binary file");
  }
  version_ = static_cast<int>(version);
  rest.consume_front("\n");
  return start.substr(start.size() - rest.size());
}

void BundleFile::read(std::uint64_t offset, std::string& bytes) const {
  const ssize_t count =
      pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (count != std::ssize(bytes)) {
    refuse(count < 0 ? std::generic_category().message(errno) : "it was cut short while in use");
  }
}

std::string BundleFile::read_checked(std::uint64_t origin, const Part& part) const {
  std::string bytes(part.bytes, '\0');
  read(origin + part.offset, bytes);
  require_match(checksum_of(bytes), part.checksum);
  return bytes;
}

void BundleFile::check_all_code(std::string_view checksum) const {
  std::string block;
  std::string checksums;
  for (std::uint64_t at = 0; at < code_bytes_; at += checked_block_bytes) {
    block.resize(std::min(checked_block_bytes, code_bytes_ - at));
    read(code_offset() + at, block);
    checksums += checksum_of(block);
  }
  require_match(checksum_of(checksums), checksum);
}

void BundleFile::require_match(std::string_view found, std::string_view promised) const {
  if (found != promised) {
    refuse("it is damaged, or was overwritten while in use: a checksum does not match");
  }
}

void BundleFile::refuse(std::string_view cause, std::string_view remedy) const {
  fail(ErrorKind::Io, "cannot use the bundle {}: {}; {}", path_, cause, remedy);
}

} // namespace kiln::detail
