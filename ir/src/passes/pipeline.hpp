// What happens to every function between its expansion and a back end.
#pragma once

#include "ir/src/function.hpp"

#include <span>
#include <string_view>

namespace kiln::detail {

struct Pass {
  /// As `kiln opt --passes` takes it.
  std::string_view name;
  std::string_view summary;
  /// Takes any verified function, and leaves one.
  void (*run)(Function&);
};

/// In the order in which `run_passes` runs them.
std::span<const Pass> passes();

/// Verifies a new function, and gives it the one form that it has under every C++ compiler.
void canonicalize(Function& function);

/// Runs the passes on a canonical function, and verifies what they leave.
void run_passes(Function& function);

} // namespace kiln::detail
