// A cube that takes a tile touches short runs that lie far apart, which no hardware prefetcher
// follows, and so does a loop down a column. But the next run, of the next cube or lap, mostly lies
// as far beyond this one as this one lies beyond the last.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

enum class Intent : std::uint8_t { Read, Write };

/// For a gang's access to so many bytes of a tensor.
void prefetch_next_run(Lowering& out, llvm::Value* address, std::uint64_t bytes, Intent intent);

} // namespace kiln::detail::native
