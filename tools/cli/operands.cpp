// An operand is a .npy file, or a spec of random data such as f16:4096x512.
#include "operands.hpp"

#include "device.hpp"
#include "fail.hpp"
#include "npy.hpp"
#include "random.hpp"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <unistd.h>

namespace kiln::cli {
namespace {

/// Lets a device that lacks the room say so before the host's memory is filled.
void check_room(const Stream& stream, StorageType dtype, const Dims& shape) {
  static_cast<void>(stream.empty(dtype, shape));
}

} // namespace

std::optional<Dims> parse_extents(std::string_view text) {
  llvm::SmallVector<llvm::StringRef> parts;
  if (!text.empty()) {
    llvm::StringRef(text).split(parts, 'x');
  }
  Dims extents;
  for (const llvm::StringRef part : parts) {
    std::int64_t extent = 0;
    if (part.getAsInteger(10, extent) || extent < 0) {
      return std::nullopt;
    }
    extents.push_back(extent);
  }
  return extents;
}

bool is_spec(const std::string& operand) {
  // A file may have a colon in its name too.
  return operand.find(':') < operand.find('/') && !operand.ends_with(".npy") &&
         access(operand.c_str(), F_OK) != 0;
}

Array parse_spec(const std::string& spec) {
  const auto [dtype_text, shape_text] = llvm::StringRef(spec).split(':');
  const StorageType dtype = parse_element_dtype(dtype_text);
  const std::optional<Dims> shape = parse_extents(shape_text);
  if (!shape) {
    fail("{} has no valid shape; write whole numbers joined by x, as in f16:4096x512", spec);
  }
  return {dtype, *shape};
}

Array load_operand(const std::string& operand, std::uint64_t seed,
                   std::optional<StorageType> wanted, const Stream& stream) {
  Array array = is_spec(operand) ? parse_spec(operand) : read_npy(operand);
  const StorageType dtype = wanted.value_or(array.dtype);
  if (is_dry(stream.device())) {
    return {dtype, array.shape};
  }
  if (is_spec(operand)) {
    check_room(stream, dtype, array.shape);
    array = random_array(array.dtype, array.shape, seed);
  }
  return convert(std::move(array), dtype);
}

Array zeros_for(const std::string& spec, const Stream& stream) {
  Array array = parse_spec(spec);
  if (!is_dry(stream.device())) {
    check_room(stream, array.dtype, array.shape);
    array.bytes.resize(byte_count(array.dtype, array.shape));
  }
  return array;
}

std::vector<Tensor> upload(const Stream& stream, const std::vector<Array>& operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Array& array : operands) {
    tensors.push_back(is_dry(stream.device())
                          ? stream.empty(array.dtype, array.shape)
                          : stream.upload(array.bytes, array.dtype, array.shape));
  }
  return tensors;
}

} // namespace kiln::cli
