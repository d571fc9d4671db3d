// Reads in steps that grow with what has arrived.
#include "input.hpp"

#include "fail.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace kiln::cli {
namespace {

constexpr std::size_t first_pipe_read = std::size_t{1} << 16;

} // namespace

Input::Input(const std::string& path, std::string_view remedy)
    : remedy_(remedy), opened_(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose),
      file_(path == "-" ? stdin : opened_.get()) {
  if (file_ == nullptr) {
    fail("{}; {}", std::strerror(errno), remedy_);
  }
}

std::vector<std::byte> Input::read_up_to(std::size_t count) {
  std::vector<std::byte> bytes;
  std::size_t done = 0;
  while (done == bytes.size() && done < count) {
    bytes.resize(std::min(count, std::max(2 * done, bytes_left().value_or(0) + first_pipe_read)));
    done += std::fread(&bytes[done], 1, bytes.size() - done, file_);
  }
  if (std::ferror(file_) != 0) {
    fail("{}; {}", std::strerror(errno), remedy_);
  }
  bytes.resize(done);
  return bytes;
}

std::vector<std::byte> Input::read(std::size_t count, std::string_view what) {
  const auto require = [&](std::size_t available) {
    if (available < count) {
      fail("it is truncated: {} takes {} bytes and only {} are left; save or copy it again", what,
           count, available);
    }
  };
  require(bytes_left().value_or(count));
  std::vector<std::byte> bytes = read_up_to(count);
  require(bytes.size());
  return bytes;
}

std::optional<std::size_t> Input::bytes_left() const {
  struct stat status{};
  if (fstat(fileno(file_), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return std::max<off_t>(status.st_size - ftello(file_), 0);
}

} // namespace kiln::cli
