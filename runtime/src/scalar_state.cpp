// Packs scalars in the order that a kernel's Signature expects.
#include "ir/src/fail.hpp"
#include "ir/src/signature.hpp"

#include <kiln/runtime/scalar_state.hpp>

#include <llvm/Support/MathExtras.h>

#include <algorithm>

namespace kiln {
namespace {

constexpr auto groups = [] {
  std::array<std::size_t, detail::dtype_table.size()> by_dtype{};
  for (std::size_t i = 0; i < by_dtype.size(); ++i) {
    by_dtype[i] = detail::packing_rank(static_cast<StorageType>(i));
  }
  return by_dtype;
}();

constexpr std::size_t most_padding = 8;

std::size_t group_of(StorageType dtype) { return groups.at(static_cast<std::size_t>(dtype)); }

} // namespace

void ScalarState::push(Scalar value) {
  value.write(make_room(value.dtype(), detail::info(value.dtype()).bytes));
}

void ScalarState::push_raw(std::span<const std::byte> bytes, StorageType dtype) {
  if (bytes.empty() || bytes.size() % size_of(dtype) != 0) {
    detail::fail(ErrorKind::InvalidArgument, "{} bytes do not make whole {} values, of {} each",
                 bytes.size(), name_of(dtype), size_of(dtype));
  }
  const std::vector<std::byte> copy(bytes.begin(), bytes.end()); // They may be this object's own.
  std::ranges::copy(copy, make_room(dtype, copy.size()));
}

std::byte* ScalarState::make_room(StorageType dtype, std::size_t size) {
  static_assert(groups.size() < max_groups);
  const std::size_t group = group_of(dtype);
  const std::size_t position = starts_[group + 1];
  const std::size_t end = starts_.back();
  bytes_.grow(end + size + most_padding - bytes_.size());

  std::byte* const data = bytes_.data();
  std::copy_backward(data + position, data + end, data + end + size);
  std::fill_n(data + end + size, most_padding, std::byte{0});
  for (std::uint32_t other = 0; other < max_groups; ++other) { // With no branch, it vectorises.
    starts_[other] +=
        other > static_cast<std::uint32_t>(group) ? static_cast<std::uint32_t>(size) : 0;
  }
  alignment_ = std::max<std::size_t>(alignment_, detail::info(dtype).bytes);
  return data + position;
}

std::size_t ScalarState::count(StorageType dtype) const {
  return bytes(dtype).size() / size_of(dtype);
}

std::span<const std::byte> ScalarState::bytes(StorageType dtype) const {
  const std::size_t group = group_of(dtype);
  return bytes_.span().subspan(starts_[group], starts_[group + 1] - starts_[group]);
}

std::span<const std::byte> ScalarState::bytes() const {
  return bytes_.span().first(llvm::alignToPowerOf2(starts_.back(), alignment_));
}

} // namespace kiln
