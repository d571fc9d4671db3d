// The hardware's prefetchers stop at the end of a page, and do not follow the rows of a tile.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// Fetches what is likely to follow a gang's access to so many bytes of a tensor, whose subscripts
/// have this spread.
void prefetch_after(Lowering& out, llvm::Value* address, std::uint64_t bytes, Spread spread);

/// The same for a vector that the whole gang reads, as when one unit copies the rows of a tile.
void prefetch_along_row(Lowering& out, llvm::Value* address);

} // namespace kiln::detail::native
