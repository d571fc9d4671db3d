// Draws a pool of values one by one, and fills the rest of a large array with randomly placed
// runs of that pool, which goes at the speed of a copy.
#include "random.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace kiln::cli {
namespace {

constexpr std::size_t pool_elements = std::size_t{1} << 18;
/// A prime, so that runs do not line up with rows or vectors.
constexpr std::size_t run_elements = 1021;

/// The standard's distributions differ between libraries, so this uses the generator's bits.
Scalar draw(std::uint64_t bits, StorageType dtype) {
  const bool coin = bits % 2 != 0;
  const int sign = coin && has_sign(dtype) ? -1 : 1;
  switch (kind_of(dtype)) {
  case Kind::Bool: return coin;
  case Kind::Int: return Scalar(sign * static_cast<int>(1 + ((bits >> 1) % 100))).cast(dtype);
  default:
    // At least 2^-24, so that not even an f16 rounds to zero.
    return Scalar(sign * static_cast<double>((bits >> 40) | 1) * 0x1p-24).cast(dtype);
  }
}

} // namespace

Array random_array(StorageType dtype, const Dims& shape, std::uint64_t seed) {
  Array array{dtype, shape, std::vector<std::byte>(byte_count(dtype, shape))};
  const std::size_t count = array.size();
  const std::size_t width = size_of(dtype);
  std::mt19937_64 generator(seed);
  for (std::size_t i = 0; i < std::min(count, pool_elements); ++i) {
    draw(generator(), dtype).write(&array.bytes[i * width]);
  }
  for (std::size_t i = pool_elements; i < count; i += run_elements) {
    const std::size_t start = generator() % (pool_elements - run_elements);
    std::memcpy(&array.bytes[i * width], &array.bytes[start * width],
                std::min(run_elements, count - i) * width);
  }
  return array;
}

} // namespace kiln::cli
