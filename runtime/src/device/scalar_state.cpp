// Packs scalars in the order that a kernel's Signature expects.
#include "ir/src/fail.hpp"
#include "ir/src/function/signature.hpp"

#include <kiln/runtime/scalar_state.hpp>

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cstring>
#include <numeric>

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

void ScalarState::push(Scalar value) { push_bits(value.bits(), value.dtype()); }

void ScalarState::push_bits(std::uint64_t bits, StorageType dtype) {
  const std::size_t size = detail::info(dtype).bytes;
  if (size == sizeof(std::uint32_t)) { // Most are, and a copy of a constant size is one store.
    std::memcpy(make_room(dtype, sizeof(std::uint32_t)), &bits, sizeof(std::uint32_t));
  } else {
    std::memcpy(make_room(dtype, size), &bits, size);
  }
}

void ScalarState::push_raw(std::span<const std::byte> bytes, StorageType dtype) {
  if (bytes.empty() || bytes.size() % size_of(dtype) != 0) {
    fail(ErrorKind::InvalidArgument, "{} bytes do not make whole {} values, of {} each",
         bytes.size(), name_of(dtype), size_of(dtype));
  }
  const std::vector<std::byte> copy(bytes.begin(), bytes.end()); // They may be this object's own.
  std::ranges::copy(copy, make_room(dtype, copy.size()));
}

std::byte* ScalarState::make_room(StorageType dtype, std::size_t size) {
  static_assert(groups.size() <= max_groups);
  const std::size_t group = group_of(dtype);
  bytes_.grow(size_ + size + most_padding - bytes_.size());
  std::byte* const data = bytes_.data();
  std::size_t position = size_;
  if (group < last_group_) {
    position = start_of(group + 1);
    std::copy_backward(data + position, data + size_, data + size_ + size);
  }
  size_ += size;
  std::fill_n(data + size_, most_padding, std::byte{0});
  group_sizes_[group] += static_cast<std::uint32_t>(size);
  last_group_ = std::max(last_group_, group);
  alignment_ = std::max<std::size_t>(alignment_, detail::info(dtype).bytes);
  return data + position;
}

std::size_t ScalarState::start_of(std::size_t group) const {
  return std::reduce(group_sizes_.begin(), group_sizes_.begin() + group, std::size_t{0});
}

std::size_t ScalarState::count(StorageType dtype) const {
  return bytes(dtype).size() / size_of(dtype);
}

std::span<const std::byte> ScalarState::bytes(StorageType dtype) const {
  const std::size_t group = group_of(dtype);
  return bytes_.span().subspan(start_of(group), group_sizes_[group]);
}

std::span<const std::byte> ScalarState::bytes() const {
  return bytes_.span().first(llvm::alignToPowerOf2(size_, alignment_));
}

} // namespace kiln
