// A coordinate outside a tile is a fault, though its place lies inside the ring's memory.
#include "tests/support/fixtures.hpp"

#include <kiln/tensor_cores.hpp>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnSim, "a coordinate outside a tile or a stage is a fault") {
  const StageMemoryConfig config{
      .dtype = f16, .rows = 16, .columns = 128, .tile_rows = 8, .tile_columns = 64, .stages = 3};
  const auto faults = [&](int last, const std::function<void(Scope&, const Int&)>& touch) {
    for (const bool is_checked : {false, true}) {
      const Kernel kernel{
          "touch", [&](Scope& s, Int at) { touch(s, at); }, {.checked = is_checked}};
      kernel.launch(stream, Grid(1, 1), last);
      for (const int outside : {-1, last + 1}) {
        check_error(
            ErrorKind::KernelFault,
            "index " + std::to_string(outside) + " is not in [0, " + std::to_string(last + 1), [&] {
              kernel.launch(stream, Grid(1, 1), outside);
              stream.synchronize();
            });
      }
    }
  };
  const auto tile = [&](Scope& s, const Coords2d& position) {
    return StageMemory(s, config).expand_get_tile(s, 1, position);
  };
  const auto contiguous = [&](Scope& s, const Coords2d& position) {
    return StageMemory<ContiguousTiling>(s, config).expand_get_tile(s, 1, position);
  };
  faults(7, [&](Scope& s, const Int& row) { tile(s, {0, 0})[{row, 0}] = 1; });
  faults(63, [&](Scope& s, const Int& column) { tile(s, {0, 0})[{0, column}] = 1; });
  faults(1, [&](Scope& s, const Int& row) { tile(s, {row, 0})[{0, 0}] = 1; });
  faults(1, [&](Scope& s, const Int& column) { contiguous(s, {0, column})[{0, 0}] = 1; });
  faults(3, [&](Scope& s, const Int& column) {
    tile(s, {0, 0}).part({0, column}, 8, 16)[{0, 0}] = 1;
  });
  faults(0, [&](Scope& s, const Int& panel) { tile(s, {0, 0}).panel(panel) = 1; });
  faults(63, [&](Scope& s, const Int& column) {
    const StageMemoryConfig one_row{f16, 8, 64, 8, 64};
    BiasTilingLayout::expand_get_tile(s, BiasStageMemory(s, one_row), {0, 0},
                                      one_row)[{0, column}] = 1;
  });
}

} // namespace
} // namespace kiln::test
