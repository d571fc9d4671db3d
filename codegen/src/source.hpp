// The text that a code generator makes of one kernel.
#pragma once

#include "codegen/src/checks.hpp"

#include <optional>

namespace kiln::detail {

/// CUDA source or LLVM IR. For the latter, only `text` is filled in.
struct GeneratedSource {
  std::string text{};
  /// The kernel's symbol.
  std::string entry{};
  /// By line of the text, from 0: the instruction that it belongs to, if any.
  std::vector<std::optional<ValueId>> origins{};
  /// In the order of their numbers in a `FaultRecord`.
  std::vector<CheckSite> checks{};
};

} // namespace kiln::detail
