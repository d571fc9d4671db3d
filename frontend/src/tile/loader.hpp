// Gives a finished kernel its loading warpgroup.
#pragma once

#include "frontend/src/tile/analysis.hpp"

#include <kiln/frontend/scope.hpp>

namespace kiln::detail {

struct LoaderParts {
  /// Instructions that are in no block, and declare what both roles use.
  const Block& set_up;
  /// The instructions that fill the stages. They stand where the other units take each stage.
  std::span<const IdRange> loading;
  /// The named barrier that takes the place of the cube's.
  int barrier_number;
};

/// Adds a warpgroup to the cube. One unit of each plane runs the loading instructions, inside a
/// copy of the loops, branches and arithmetic that they need. The kernel's own units run all the
/// rest.
void add_loader(const Scope& s, const LoaderParts& parts);

} // namespace kiln::detail
