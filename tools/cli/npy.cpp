// A .npy file is a magic string, a version, the header's length, the header and the elements.
#include "npy.hpp"

#include "fail.hpp"
#include "npy_header.hpp"
#include "output.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>

namespace kiln::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t data_alignment = 64;
constexpr std::size_t first_pipe_read = std::size_t{1} << 16;

/// Never allocates much more than the file really has, whatever its header claims.
class Input {
public:
  explicit Input(const std::string& path)
      : opened_(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose),
        file_(path == "-" ? stdin : opened_.get()) {
    if (file_ == nullptr) {
      fail("{}; name a .npy file, or random data such as f32:1024", std::strerror(errno));
    }
  }

  /// Gives fewer bytes only at the end of the file.
  std::vector<std::byte> read_up_to(std::size_t count) {
    std::vector<std::byte> bytes;
    std::size_t done = 0;
    while (done == bytes.size() && done < count) {
      bytes.resize(std::min(count, std::max(2 * done, bytes_left().value_or(0) + first_pipe_read)));
      done += std::fread(&bytes[done], 1, bytes.size() - done, file_);
    }
    if (std::ferror(file_) != 0) {
      fail("{}; name a .npy file", std::strerror(errno));
    }
    bytes.resize(done);
    return bytes;
  }

  std::vector<std::byte> read(std::size_t count, std::string_view what) {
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

private:
  /// Unknown for a pipe.
  [[nodiscard]] std::optional<std::size_t> bytes_left() const {
    struct stat status{};
    if (fstat(fileno(file_), &status) != 0 || !S_ISREG(status.st_mode)) {
      return std::nullopt;
    }
    return std::max<off_t>(status.st_size - ftello(file_), 0);
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened_;
  std::FILE* file_;
};

void check_magic(std::string_view start) {
  if (start.empty()) {
    fail("it is empty; write it with numpy.save");
  }
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) {
    fail("it is a zip archive, such as a .npz file; unzip it and name one .npy file");
  }
  if (start.starts_with('\x80')) {
    fail("it is a pickle; write the array with numpy.save");
  }
  // A file that ends within the magic string is reported as truncated by the next read.
  if (!magic.starts_with(start)) {
    fail("it is not a .npy file; write the array with numpy.save (numpy.loadtxt reads text)");
  }
}

NpyHeader read_header(Input& input) {
  check_magic(as_text(input.read_up_to(magic.size())));
  const std::vector<std::byte> version = input.read(2, "the version");
  const int major = std::to_integer<int>(version[0]);
  const int minor = std::to_integer<int>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail("its format is version {}.{}; save it as version 1.0, 2.0 or 3.0", major, minor);
  }
  const StorageType length_type = major == 1 ? u16 : u32;
  const std::vector<std::byte> length = input.read(size_of(length_type), "the header's length");
  return parse_npy_header(
      as_text(input.read(Scalar::read(length.data(), length_type).bits(), "the header")));
}

void swap_byte_order(Array& array) {
  const auto width = static_cast<std::ptrdiff_t>(size_of(array.dtype));
  for (auto element = array.bytes.begin(); element != array.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

/// Copies the column-major elements from `axis` inwards, where that axis has a stride of `step`
/// bytes, and gives the end of what it wrote.
std::byte* gather(const Dims& shape, int axis, std::size_t step, std::size_t width,
                  const std::byte* from, std::byte* to) {
  if (axis == shape.size()) {
    return std::copy_n(from, width, to);
  }
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    to = gather(shape, axis + 1, step * shape[axis], width, from + (i * step), to);
  }
  return to;
}

/// A strided view would serve too, but a float sum's last bits depend on the order in memory.
void make_row_major(Array& array) {
  const std::size_t width = size_of(array.dtype);
  std::vector<std::byte> reordered(array.bytes.size());
  gather(array.shape, 0, width, width, array.bytes.data(), reordered.data());
  array.bytes = std::move(reordered);
}

Array read_array(Input& input) {
  const NpyHeader header = read_header(input);
  Array array{header.dtype, header.shape,
              input.read(byte_count(header.dtype, header.shape),
                         fmt::format("{} {}", name_of(header.dtype), to_string(header.shape)))};
  if (header.is_big_endian) {
    swap_byte_order(array);
  }
  if (header.is_column_major && !array.bytes.empty()) {
    make_row_major(array);
  }
  if (array.dtype == boolean) {
    // NumPy takes any non-zero byte as true, and kernels count on 0 or 1.
    for (std::byte& element : array.bytes) {
      element = std::min(element, std::byte{1});
    }
  }
  return array;
}

} // namespace

Array read_npy(const std::string& path) {
  try {
    Input input(path);
    Array array = read_array(input);
    if (!input.read_up_to(1).empty()) {
      note(fmt::format("{} goes on after its first array, and the rest is ignored", path));
    }
    return array;
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Array& array) {
  std::string preamble = std::string(magic) + '\1' + '\0';
  std::string header = format_npy_header(array.dtype, array.shape);
  const std::size_t unpadded = preamble.size() + sizeof(std::uint16_t) + header.size() + 1;
  header += std::string(-unpadded % data_alignment, ' ') + '\n';
  preamble += {static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  write_file(path, {preamble, header, as_text(array.bytes)});
}

} // namespace kiln::cli
