// One host value whose dtype is chosen at run time: a literal, a constant or a launch argument.
#pragma once

#include <kiln/ir/dtype.hpp>
#include <kiln/ir/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// A dtype and the bits of one value of it.
class KILN_API Scalar {
public:
  /// Keeps the dtype of the C++ type.
  template <HostScalar T> Scalar(T value) : Scalar(read(&value, dtype_of<T>)) {}

  /// Gives the value another dtype, as a literal in a kernel gets one: floats round to nearest.
  /// It is an error if the value is out of range or becomes 0, or if a float is made an integer.
  Scalar(Scalar value, StorageType dtype, Location at = Location::current());

  /// The value with these low bits.
  static Scalar from_bits(std::uint64_t bits, StorageType dtype);
  /// The element at `address`, which need not be aligned.
  static Scalar read(const void* address, StorageType dtype);
  /// Stores the element at `address`, which need not be aligned.
  void write(void* address) const;

  [[nodiscard]] StorageType dtype() const { return dtype_; }
  /// Signed integers are sign-extended; everything else is zero-extended.
  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  /// Converts as `cast` does in a kernel. It never fails.
  [[nodiscard]] Scalar cast(StorageType dtype) const;

  /// The value cast to the dtype of `T`.
  template <HostScalar T> [[nodiscard]] T as() const {
    T result{};
    cast(dtype_of<T>).write(&result);
    return result;
  }

private:
  Scalar() = default;

  std::uint64_t bits_ = 0;
  StorageType dtype_ = StorageType::Bool;
};

/// The shortest decimal text that identifies the value in its dtype, whatever the locale.
KILN_API std::string to_string(Scalar value);
/// Reads such a text, rounded as a literal is, or the value's bits after "0x". Throws if it is
/// neither, or out of range.
KILN_API Scalar parse_scalar(std::string_view text, StorageType dtype);

} // namespace kiln
