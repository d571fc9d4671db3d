// Writes each field as bytes, with the length before each list, and hashes those.
#include "ir/src/function/fingerprint.hpp"

#include <llvm/Support/xxhash.h>

namespace kiln::detail {

std::array<std::uint64_t, 2> fingerprint_of(const Function& function) {
  llvm::SmallVector<std::uint8_t, 4096> bytes;
  const auto add = [&](const auto* first, std::size_t count) {
    bytes.append(reinterpret_cast<const std::uint8_t*>(first),
                 reinterpret_cast<const std::uint8_t*>(first + count));
  };
  const auto add_list = [&](const auto& list) {
    const auto size = static_cast<std::uint32_t>(list.size());
    add(&size, 1);
    add(list.data(), size);
  };
  add(&function.header.strict, 1);
  add_list(function.header.name);
  add_list(function.results);
  for (const Instruction& instruction : function.instructions) {
    const Type type = instruction.type;
    const std::array kind{static_cast<int>(instruction.op), static_cast<int>(type.dtype),
                          type.lanes, static_cast<int>(type.space)};
    add(&kind, 1);
    add_list(instruction.operands);
    add_list(instruction.attributes);
    add_list(instruction.name);
    std::ranges::for_each(instruction.blocks, add_list);
  }
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(bytes);
  return {hash.low64, hash.high64};
}

} // namespace kiln::detail
