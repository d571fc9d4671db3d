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

/// A file may have a colon in its name too.
bool is_spec(const std::string& operand) {
  return operand.find(':') < operand.find('/') && !operand.ends_with(".npy") &&
         access(operand.c_str(), F_OK) != 0;
}

/// The array that a spec describes, without its bytes.
Array parse_spec(const std::string& spec) {
  const auto [dtype, shape] = llvm::StringRef(spec).split(':');
  Array array{parse_element_dtype(dtype), {}};
  llvm::SmallVector<llvm::StringRef> extents;
  if (!shape.empty()) {
    shape.split(extents, 'x');
  }
  for (const llvm::StringRef text : extents) {
    std::int64_t extent = 0;
    if (text.getAsInteger(10, extent) || extent < 0) {
      fail("{} has no valid shape; write whole numbers joined by x, as in f16:4096x512", spec);
    }
    array.shape.push_back(extent);
  }
  return array;
}

Array load(const std::string& operand, std::uint64_t seed, std::optional<StorageType> wanted,
           const Stream& stream) {
  Array array = is_spec(operand) ? parse_spec(operand) : read_npy(operand);
  const StorageType dtype = wanted.value_or(array.dtype);
  if (is_dry(stream.device())) {
    return {dtype, array.shape};
  }
  if (is_spec(operand)) {
    // Lets a device that lacks the room say so before the host's memory is filled.
    static_cast<void>(stream.empty(dtype, array.shape));
    array = random_array(array.dtype, array.shape, seed);
  }
  return convert(std::move(array), dtype);
}

} // namespace

std::vector<Array> load_operands(const Arguments& arguments, const Stream& stream) {
  std::vector<Array> arrays;
  arrays.reserve(arguments.operands.size());
  for (const std::string& operand : arguments.operands) {
    arrays.push_back(load(operand, arrays.size(), arguments.dtype, stream));
  }
  return arrays;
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
