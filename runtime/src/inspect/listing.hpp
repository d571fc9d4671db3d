// The stages of a kernel as lines, each with the instruction that it comes from.
#pragma once

#include "ir/src/function.hpp"

#include <optional>
#include <string>
#include <vector>

namespace kiln::detail {

class Program;

struct ListedLine {
  std::string text;
  std::optional<ValueId> origin{};
};

using Listing = std::vector<ListedLine>;

Listing list_ir(const Function& function);
/// The CUDA, or the LLVM IR, whose lines have no origin.
Listing list_source(Program& program);
/// Listing the PTX takes a compile of its own, with line tables.
Listing list_ptx(Program& program);

} // namespace kiln::detail
