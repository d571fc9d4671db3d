// A .npy file is a magic string, a version, the header's length, the header and the elements.
#include "npy.hpp"

#include "fail.hpp"
#include "input.hpp"
#include "npy_header.hpp"
#include "output.hpp"

#include <algorithm>

namespace kiln::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t data_alignment = 64;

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
    Input input(path, "name a .npy file, or random data such as f32:1024");
    Array array = read_array(input);
    if (!input.read_up_to(1).empty()) {
      note(fmt::format("{} goes on after its first array, and the rest is ignored", path));
    }
    return array;
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

std::string npy_preamble(const Array& array) {
  std::string preamble = std::string(magic) + '\1' + '\0';
  std::string header = format_npy_header(array.dtype, array.shape);
  const std::size_t unpadded = preamble.size() + sizeof(std::uint16_t) + header.size() + 1;
  header += std::string(-unpadded % data_alignment, ' ') + '\n';
  preamble += {static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return preamble + header;
}

} // namespace kiln::cli
