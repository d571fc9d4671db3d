// Runs a tile program as a kernel.
#pragma once

#include "tests/random/tile_program.hpp"

#include <kiln/runtime/stream.hpp>

namespace kiln::test {

/// Gives the output.
Tensor launch_program(const TileProgram& program, const Stream& stream);

} // namespace kiln::test
