// The kernels of a matmul, and how any product gives them its factors and launches them.
#pragma once

#include "kernels/src/matmul/planning.hpp"

#include <kiln/frontend/register_block.hpp>

namespace kiln::detail::matmul {

/// The signature of each routine's kernel.
using ProductKernel = void(Scope&, const StoredFactor& a, const StoredFactor& b, const Epilogue&,
                           const Schedule&, const Tiling&);

/// Every routine with stages.
ProductKernel tiles_kernel;
ProductKernel panels_kernel;

/// Reads both operands straight into registers, for a tile of a few rows. `a` is row-major, and the
/// units stand along the lines of `b`. Its cube has `thin_units`, and each of those two columns.
ProductKernel thin_kernel;
inline constexpr int thin_units = 256;

/// The CPU's routine for a few rows. In both factors, neighbours along k are neighbours in memory.
/// The units stand along k. It takes so many lines of `b` at once, or as many as it has units.
ProductKernel dots_kernel;
inline constexpr int dot_lines = 4;

/// Where a factor's boxes come from.
struct Factor {
  Feed feed;
  /// If it is column-major, its boxes are transposed.
  MatrixOrder order;
  /// The box of a tile's step at k.
  std::function<Corner(const Work& work, const Int& k)> corner;
};

/// A factor whose boxes are those of a tensor. TMA loads them if the tiling says so.
Factor stored_factor(const StoredFactor& stored, Side side, const Tiling& tiling);

/// A factor whose units gather each box. A locator takes one of its rows and a k, or the reverse if
/// it is column-major. All that lies beyond the last k is outside.
Factor gathered_factor(const StoredFactor& stored, Side side, const Tiling& tiling,
                       const std::function<Locator(const Work&)>& locator_for);

void multiply_tiles(Scope& s, const Factor& a, const Factor& b, const Epilogue& epilogue,
                    const Schedule& schedule, const Tiling& tiling);

/// How a CPU multiplies factors of one dtype, in the words of a register block. A cube is one gang,
/// whose units fill a vector register with sums. Its barriers therefore cost nothing.
struct CpuArithmetic {
  CpuArithmetic(const Target& target, StorageType factors);

  /// The elements in a word of each unit.
  [[nodiscard]] int vector_elements() const { return units * word_lanes; }

  StorageType sums;
  int word_lanes;
  StorageType word_dtype;
  int units;
  /// The registers for sums, which leave room for the factors.
  int accumulators;
};

/// Finishes and stores some rows of a tile, from its row `top`. Their sums are in an array from
/// `first`, with `pitch` to a row.
void write_sums(Scope& s, const TileEpilogue& finisher, const Shared<Number>& sums,
                const Int& first, int pitch, const Int& top, const Int& rows, const Int& columns);

/// How many pieces of `each` cover an extent.
inline Int pieces_in(const Int& extent, int each) { return (extent + (each - 1)) / each; }

/// Some consecutive lines of a factor.
struct Lines {
  Int first;
  Int count;
};

/// A piece of a factor's line, whose elements lie along the last axis of a tensor. Some of the
/// following lines may have the same piece.
struct Run {
  /// Those lines, counted from the first that was asked for.
  Lines lines;
  /// Where it starts in the stretch of the line that was asked for, and its elements.
  Int offset;
  Int length;
  /// Those from `begin` to before `end` are inside the tensor. Neither is negative.
  Int begin;
  Int end;
  /// The subscript of the element at `begin`, if that is inside, and what each later line adds.
  Int subscript;
  Int line_step;
};

/// An operand as lines, which go along k if it is row-major, and else across k.
struct PanelFactor {
  using Visit = std::function<void(const Run&)>;

  In<Number> tensor;
  MatrixOrder order;
  /// Visits the runs that make up `count` elements of each line, from `first`.
  std::function<void(const Work&, const Lines&, const Int& first, const Int& count, const Visit&)>
      for_each_run;
};

/// The lines inside the tensor are one run, and those beyond it another.
PanelFactor in_runs(const StoredFactor& factor);

/// The shared memory of a panel of so many rows and so much of k, or a little more.
std::int64_t panel_bytes(const CpuArithmetic& arithmetic, int rows, int depth);

/// The vectors across a block, in a tile that is `n` wide. Each unit has one column of each.
int block_vectors(const CpuArithmetic& arithmetic, int n);

/// `depth` is the extent of k. The tile's step is whole vectors of words.
void expand_panels(Scope& s, const PanelFactor& a, const PanelFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling);

/// The problem has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec);

using ProductLauncher = llvm::function_ref<void(const Grid&, const EpilogueArgument&,
                                                const Parameter<Schedule>::Argument&)>;

/// Any product of factors of this dtype: `multiply` launches its kernel, and whatever that reads.
/// With splits, a second kernel adds those up, and only it runs the epilogue.
void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply);

/// Queues a contiguous copy for wide loads, in which zeros fill up each of the groups to so many
/// channels. The last axis is the channels, which is a matmul's k, and the others count pixels.
Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups, std::int64_t channels);

/// The copies for `Tf32x3` cost about as much as so many plain uses of each element.
inline constexpr std::int64_t least_split_uses = 192;

/// Whether `Tf32x3` is asked for, is within the bound of `Full`, and is faster or is what the
/// strategy's routine needs. Throws if that needs it beyond the bound.
bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy);

/// Each factor x is high + low, where high is what the tensor cores keep of it. A product of the
/// factors [low, high, high] and [high, low, high], each three times as long in k, lacks only
/// low * low. The small terms come first, so that their sum is not rounded against the large ones.
///
/// This gives the factor with each of `groups` equal parts of its last axis made three times as
/// long. With no stream, it is a placeholder.
Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side,
                      std::int64_t groups = 1);

} // namespace kiln::detail::matmul
