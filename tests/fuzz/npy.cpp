// Any file is either refused, or is an array that can be saved and read again.
#include "tools/cli/npy.hpp"

#include "tests/fuzz/target.hpp"
#include "tools/cli/output.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <optional>

namespace kiln::cli {
namespace {

/// Through a file that is only in memory.
Array read_bytes(std::string_view bytes) {
  static const int file = memfd_create("fuzz.npy", 0);
  test::require(ftruncate(file, 0) == 0 &&
                    pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
                "cannot make the file");
  return read_npy("/dev/fd/" + std::to_string(file));
}

void fuzz(std::string_view bytes) {
  std::optional<Array> array;
  try {
    array = read_bytes(bytes);
  } catch (const Error&) {
    return;
  }
  test::require(array->bytes.size() == byte_count(array->dtype, array->shape),
                "the elements do not fill the shape");
  const Array again = read_bytes(npy_preamble(*array).append(as_text(array->bytes)));
  test::require(again.dtype == array->dtype && again.shape == array->shape &&
                    again.bytes == array->bytes,
                "saving changed the array");
}

} // namespace
} // namespace kiln::cli

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kiln::cli::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
