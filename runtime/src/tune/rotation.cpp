// Operands that share an allocation share its copy, so they overlap there as they do here.
#include "runtime/src/tune/rotation.hpp"

#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

namespace kiln::detail {

Rotation::Rotation(const Stream& stream, std::span<const Tensor> operands, std::size_t most_sets) {
  std::map<const Storage*, ByteRange> byte_ranges;
  for (const Tensor& operand : operands) {
    if (operand.size() > 0) {
      byte_ranges.try_emplace(Access::storage(operand).get(), operand)
          .first->second.include(operand);
    }
  }
  std::size_t bytes = 1;
  for (const auto& [storage, range] : byte_ranges) {
    bytes += range.bytes();
  }
  const std::size_t cache_bytes = Access::state(stream.device()).backend().info().cache_bytes;
  copies_.resize(std::min((2 * cache_bytes / bytes) + 1, most_sets));
  for (auto& set : std::span(copies_).subspan(1)) {
    for (const auto& [storage, range] : byte_ranges) {
      set.try_emplace(storage, stream, range).first->second.copy_original();
    }
  }
}

RecordedPlan::Substitute Rotation::for_call(std::size_t call) const {
  return [&set = copies_[call % sets()]](const Tensor& tensor) {
    const auto found = set.find(Access::storage(tensor).get());
    return found == set.end() ? tensor : found->second.view_like(tensor);
  };
}

} // namespace kiln::detail
