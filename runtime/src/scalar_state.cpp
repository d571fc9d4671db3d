// Packs scalars in the order that a kernel's Signature expects.
#include "ir/src/fail.hpp"
#include "ir/src/signature.hpp"

#include <kiln/runtime/scalar_state.hpp>

#include <llvm/Support/MathExtras.h>

namespace kiln {
namespace {

constexpr auto groups = [] {
  std::array<std::size_t, detail::dtype_table.size()> by_dtype{};
  for (std::size_t i = 0; i < by_dtype.size(); ++i) {
    by_dtype[i] = detail::packing_rank(static_cast<StorageType>(i));
  }
  return by_dtype;
}();

std::size_t group_of(StorageType dtype) { return groups.at(static_cast<std::size_t>(dtype)); }

} // namespace

void ScalarState::push(Scalar value) {
  const std::uint64_t bits = value.bits();
  push_raw(std::as_bytes(std::span(&bits, 1)).first(size_of(value.dtype())), value.dtype());
}

void ScalarState::push_raw(std::span<const std::byte> bytes, StorageType dtype) {
  static_assert(groups.size() < max_groups);
  const std::size_t group = group_of(dtype);
  const std::size_t size = size_of(dtype);
  if (bytes.empty() || (bytes.size() & (size - 1)) != 0) {
    detail::fail(ErrorKind::InvalidArgument, "{} bytes do not make whole {} values, of {} each",
                 bytes.size(), name_of(dtype), size);
  }
  if (bytes_.size() == 0) {
    bytes_.append(std::array<std::byte, sizeof(std::uint64_t)>{});
  }
  bytes_.insert(starts_[group + 1], bytes);
  for (std::size_t later = group + 1; later <= groups.size(); ++later) {
    starts_[later] += static_cast<std::uint32_t>(bytes.size());
  }
  alignment_ = std::max(alignment_, size);
}

std::size_t ScalarState::count(StorageType dtype) const {
  return bytes(dtype).size() / size_of(dtype);
}

std::span<const std::byte> ScalarState::bytes(StorageType dtype) const {
  const std::size_t group = group_of(dtype);
  return bytes_.span().subspan(starts_[group], starts_[group + 1] - starts_[group]);
}

std::span<const std::byte> ScalarState::bytes() const {
  return bytes_.span().first(llvm::alignToPowerOf2(starts_[groups.size()], alignment_));
}

} // namespace kiln
