// The scalars of one launch, packed into one by-value kernel parameter.
#pragma once

#include <kiln/ir/scalar.hpp>
#include <kiln/runtime/inline_vector.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// Groups scalars by dtype, widest first so that none needs padding, and in push order within a
/// dtype. A launch's scalars, lengths, shapes and strides all travel this way, with no device
/// allocation or copy.
class KILN_API ScalarState {
public:
  /// Adds a value of any scalar type.
  void push(Scalar value);
  /// Adds the value with these low bits.
  void push_bits(std::uint64_t bits, StorageType dtype);
  /// Adds the values whose bytes these are. Throws, and adds nothing, unless the bytes make one
  /// or more whole values.
  void push_raw(std::span<const std::byte> bytes, StorageType dtype);

  /// How many values of a dtype there are.
  [[nodiscard]] std::size_t count(StorageType dtype) const;
  /// The values of one dtype. Valid until the next push.
  [[nodiscard]] std::span<const std::byte> bytes(StorageType dtype) const;
  /// The whole parameter, padded at its end as a C struct is. Valid until the next push.
  [[nodiscard]] std::span<const std::byte> bytes() const;

private:
  static constexpr std::size_t max_groups = 20;

  /// Opens a gap at the end of a group.
  std::byte* make_room(StorageType dtype, std::size_t size);
  [[nodiscard]] std::size_t start_of(std::size_t group) const;

  /// The values, then zeros that serve as the padding.
  detail::InlineVector<std::byte, 256> bytes_;
  /// The bytes of the values, in all and in each group.
  std::size_t size_ = 0;
  std::array<std::uint32_t, max_groups> group_sizes_{};
  /// A push to this group or a later one moves nothing.
  std::size_t last_group_ = 0;
  std::size_t alignment_ = 1;
};

} // namespace kiln
