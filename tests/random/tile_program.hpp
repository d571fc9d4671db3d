// A random program on tiles, as data that a kernel and plain loops can each run. Its numbers are
// small integers, so every dtype and every order of additions gives the same result.
#pragma once

#include <kiln/frontend/tile.hpp>

#include <vector>

namespace kiln::test {

/// A matrix for each instance of the program.
struct RandomInput {
  StorageType dtype{};
  int rows = 0;
  int columns = 0;
  /// The elements after each row that are no part of the tensor, or -1 for one stored by columns.
  int gap = 0;
  std::vector<double> values{};
};

/// A box of an input, or of the output.
struct RandomBox {
  int input = 0;
  int row = 0;
  int column = 0;
  /// None, the end of the rows, or those of the rows and the columns.
  std::vector<int> ends{};
  /// Whether every instance reads the first one's matrix.
  bool is_common = false;
};

/// Each step makes the next tile from the last, `x`.
struct TileStep {
  enum class Kind : std::uint8_t {
    Load,      ///< Starts afresh from a box, with `number` as its fill.
    Gather,    ///< The same, with row i taken from row (5 i + 2) % 11 - 1.
    AddBox,    ///< x + a box of `shape`, which broadcasts.
    Mask,      ///< x where column - row <= `number`, and else -1.
    Wrap,      ///< clamp(x, -3, 3), in `dtype`.
    Centre,    ///< x - its maximum along the axis `number`.
    Sum,       ///< The sum along the axis `number`.
    Best,      ///< The first position of the least element along the axis `number`.
    Cumsum,    ///< Along the axis `number`.
    Carry,     ///< The last element so far that is not 0, along the axis `number`.
    Transpose, ///< The transpose.
    Map,       ///< By unit-level code: x + row if x is positive.
    Loop,      ///< `number` times: x = x + the lap.
    Share,     ///< Through shared memory and back.
    Dot,       ///< x times a box of `shape`, which is stored by columns if `is_transposed`.
    Pipeline,  ///< Starts afresh from the products of `number` pairs of boxes of depth `depth`.
    FedDot,    ///< The sum of x times each of `number` boxes of `shape` from a pipeline.
  };

  Kind kind{};
  TileShape shape{1};
  StorageType dtype{};
  int number = 0;
  RandomBox box{};
  RandomBox second{};
  int depth = 0;
  int stages = 1;
  bool is_transposed = false;
};

struct TileProgram {
  /// 0 leaves the units to the kernel.
  int units = 0;
  /// The teams of a cube. Each runs an instance.
  int teams = 1;
  int cubes = 1;
  int instances = 1;
  /// Whether the cubes share out the instances by a pipeline's walk.
  bool walks = false;
  std::vector<RandomInput> inputs{};
  std::vector<TileStep> steps{};
  /// What the output holds beforehand, and where the last tile goes.
  RandomInput output{};
  RandomBox place{};
  bool adds_atomically = false;
};

TileProgram random_tile_program(std::uint64_t seed);

/// The row of its box that a gather takes for a row of its tile.
template <class Index> auto gathered_row(const Index& row) { return (((5 * row) + 2) % 11) - 1; }

/// The output, as plain loops compute it.
std::vector<double> run_with_loops(const TileProgram& program);

} // namespace kiln::test
