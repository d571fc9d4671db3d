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
  /// cut. For a pass over the keys: how many cubes share the queries of a block.
  std::int64_t parts = 1;
};

/// One kernel of the backward pass, which is planned as `Blocks` is. It goes over the queries,
/// unless it gives the gradient of the keys or of the values. A lone pass gives all three.
struct Pass {
  Plan plan{};
  bool gives_k = false;
  bool gives_v = false;
};

/// Throws if the strategy does not fit.
Plan plan_attention(const Target& target, const Problem& problem, std::string_view strategy);
std::string describe_plan(const Plan& plan);
/// Strategies that have each kernel which the heuristic takes for some lengths.
std::vector<std::string> menu_of(const Target& target, const Problem& problem);

/// The same, for the backward pass.
std::vector<Pass> plan_gradients(const Target& target, const Problem& problem,
                                 std::string_view strategy);
std::string describe_passes(std::span<const Pass> passes);

/// `outputs` are the result, and any log-sum-exp.
void launch_blocks(const Stream& stream, const Plan& plan, const Problem& problem,
                   std::span<const Tensor> outputs);
void launch_split(const Stream& stream, const Plan& plan, const Problem& problem,
                  std::span<const Tensor> outputs);

/// `outputs` are the gradients of the queries, the keys and the values.
void launch_gradients(const Stream& stream, std::span<const Pass> passes, const Problem& problem,
                      std::span<const Tensor> outputs);

/// The tensor in the widest vectors that a pipeline can gather.
Tensor for_gathering(const Tensor& x);

} // namespace kiln::detail::attention
