// Hashes each part with its length.
#include "runtime/src/support/digest.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>

namespace kiln::detail {

std::string digest(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hasher;
  for (const std::string_view part : parts) {
    hasher.update(std::to_string(part.size()) + ':');
    hasher.update(part);
  }
  return llvm::toHex(hasher.final<digest_length / 2>(), /*LowerCase=*/true);
}

} // namespace kiln::detail
