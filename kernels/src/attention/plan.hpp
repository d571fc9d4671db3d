// How a call of attention is cut among cubes, and the launches of its two routines.
#pragma once

#include "kernels/src/attention/problem.hpp"

namespace kiln::detail::attention {

enum class Routine : std::uint8_t {
  /// A cube takes a block of one head's queries through all the keys that they see.
  Blocks,
  /// A cube takes a few queries of all the heads that share their keys, through a part of those.
  Split,
};

/// A kernel's constants.
struct Tiling {
  /// Of a block of scores.
  int rows = 0;
  int keys = 0;
  /// The operands' own, rounded up to what the tensor cores take.
  int width = 0;
  int value_width = 0;
  int stages = 0;
  /// Whether a block's softmax overlaps the product of the last block's values.
  bool overlaps = false;
};

struct Plan {
  Routine routine;
  Tiling tiling;
  /// For `Blocks`: the most cubes, and how many heads' blocks are sorted by length together. With
  /// 0, a cube takes a long and a short block in turn.
  std::int64_t cubes = 0;
  std::int64_t heads_together = 1;
  /// For `Split`: about how many parts the keys of all the sequences are cut into. With 1, none is
  /// cut.
  std::int64_t parts = 1;
};

/// Throws if the strategy does not fit.
Plan plan_attention(const Target& target, const Problem& problem, std::string_view strategy);
std::string describe_plan(const Plan& plan);
/// Strategies that have each kernel which the heuristic takes for some lengths.
std::vector<std::string> menu_of(const Target& target, const Problem& problem);

/// `outputs` are the result, and any log-sum-exp.
void launch_blocks(const Stream& stream, const Plan& plan, const Problem& problem,
                   std::span<const Tensor> outputs);
void launch_split(const Stream& stream, const Plan& plan, const Problem& problem,
                  std::span<const Tensor> outputs);

/// The tensor in the widest vectors that a pipeline can gather.
Tensor for_gathering(const Tensor& x);

} // namespace kiln::detail::attention
