// A reduction as its planner sees it: numbers on the host, and no tensor.
#pragma once

#include <kiln/frontend/trace.hpp>
#include <kiln/kernels/reduce.hpp>

namespace kiln::detail {

/// What one side's hooks give in a launch.
struct SideLayout {
  Dims shape;
  Dims strides;
};

/// The axes in each role. Each list ascends.
struct ReduceAxes {
  Dims reduced{};
  Dims kept{};
  /// For each of `kept`, the output's axis.
  Dims written{};
};

/// A second view of an input whose last axis is reduced and contiguous. Its vector `j` holds the
/// elements from subscript `start + j * lanes`, wherever the rows begin. If an output has several
/// rows, all the input's rows are equally far from a vector.
struct WideView {
  int lanes;
  std::int64_t start;
};

struct ReduceProblem {
  ReduceDType dtype;
  SideLayout input;
  SideLayout output;
  ReduceAxes axes;
  std::optional<WideView> wide{};
  /// At least the highest subscript, if that may be beyond every tensor's.
  std::int64_t span = 0;
  /// The dtype of a result before it is cast to the output's.
  StorageType result{};
  /// At least the bytes of one partial result.
  int partial_bytes = 0;
  /// Whether combining partial results may round.
  bool adds_floats = false;
  /// Of the user's code, if there is any.
  Fingerprint fingerprint{};

  [[nodiscard]] std::int64_t outputs() const;
  /// The elements of each output.
  [[nodiscard]] std::int64_t length() const;
  /// Whether neighbours in memory belong to different outputs.
  [[nodiscard]] bool is_across() const;
  /// The lanes of the loads that do most of the work.
  [[nodiscard]] int lanes() const { return wide ? wide->lanes : dtype.input_vector_size; }

  /// Work is dealt out in jobs: the fewest neighbouring outputs that make whole vectors on both
  /// sides. These are the outputs of one.
  [[nodiscard]] int job_width() const;
  [[nodiscard]] std::int64_t jobs() const { return outputs() / job_width(); }
  /// A step along the reduced axes loads this many vectors for a job.
  [[nodiscard]] int loads_per_step() const;
  /// At most the steps of a job.
  [[nodiscard]] std::int64_t steps() const;
};

/// The axes that `given` names in a shape, ascending: all of them if it is empty. Throws if one is
/// absent or repeated.
Dims reduced_axes(std::string_view operation, const Dims& shape, const Dims& given);

enum class Keepdims : std::uint8_t { No, Yes };

Dims result_shape(const Dims& shape, const Dims& reduced, Keepdims keepdims);

/// Throws unless the output has one of the two shapes of the result. For a reduction of every axis,
/// any shape of one element will do.
ReduceAxes match_axes(std::string_view operation, const Dims& input, const Dims& output,
                      const Dims& reduced);

/// "4096 outputs of 512 f32 each".
std::string describe(const ReduceProblem& problem);

} // namespace kiln::detail
