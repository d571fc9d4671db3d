// The IR's conversions, on bits in the form that `Scalar::bits` describes.
//
// The simulator converts every lane of every narrow-float operation, where APFloat would be most
// of its time. The tests hold these functions against APFloat instead.
#pragma once

#include <kiln/ir/dtype.hpp>

#include <cstdint>

namespace kiln::detail {

/// The exact value of a float of any dtype.
double decode_float(std::uint64_t bits, StorageType dtype);

/// `value` rounded once, to nearest even. An fp8 saturates.
std::uint64_t encode_float(double value, StorageType dtype);

/// The meaning of the `cast` instruction.
std::uint64_t convert(std::uint64_t bits, StorageType from, StorageType to);

} // namespace kiln::detail
