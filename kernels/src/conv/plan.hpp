// A convolution's plan. Planning is pure host code: a problem and a target in, a plan out.
#pragma once

#include "kernels/src/conv/patches.hpp"

namespace kiln::detail::conv {

/// In the order of their names in a strategy.
enum class Routine : std::uint8_t {
  Im2col,
  Gather,
  Fma,
  Matmul,
  Panels,
  Stem,
  Direct,
  Channels,
  Groups
};

/// The others are products of matrices.
inline bool is_on_patches(Routine routine) { return routine >= Routine::Stem; }

struct Plan {
  Routine routine;
  /// For the routines that are a product of matrices.
  matmul::Plan product{};
  matmul::Extents extents{};
  /// For those on patches.
  PatchTiling patch{};
  /// The packing in which the kernel takes each tensor, or nothing if the tensor is not repacked.
  std::optional<Packing> x{};
  std::optional<Packing> weights{};
  /// Whether the weights have that packing already.
  bool are_weights_ready = false;
};

/// Throws if `strategy` forces what does not fit.
Plan plan_for(const Target& target, const Problem& problem, std::string_view strategy);

/// The problem is padded to three spatial axes.
Plan general_plan(const Target& target, const Problem& problem);

/// If the problem's plan has TMA, each that the heuristic may take for tensors that lie the same
/// way.
std::vector<Plan> with_other_tiles(const Target& target, const Problem& problem, Plan plan);

/// What the autotuner tries.
std::vector<std::string> conv_candidates();

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const Plan& plan);

/// Queues the plan's kernels. The result has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const matmul::EpilogueSpec& spec);
/// The same, for a routine on patches and a problem that is padded to three spatial axes.
void launch_on_patches(const Stream& stream, const Plan& plan, const Problem& problem,
                       const matmul::EpilogueSpec& spec);

} // namespace kiln::detail::conv
