// The arithmetic of the softmaxes and the norms. Each sums up a row in a few numbers, and then maps
// each element through that summary.
#pragma once

#include "kernels/src/rows/row_layout.hpp"

#include <kiln/frontend/handles.hpp>

#include <vector>

namespace kiln::detail::rows {

enum class Normalization : std::uint8_t { Softmax, LogSoftmax, LayerNorm, RmsNorm };

/// What one unit holds of a row, or across memory of one row in each lane.
struct Share {
  Direction direction;
  std::vector<Float> vectors;
  /// For each vector. Where it is false, the vector is padding, or in a ragged row part padding.
  std::vector<Bool> is_inside;
};

/// What a formula needs to know of some of a row's elements. Each number has a lane for each row.
using Summary = std::vector<Float>;
inline constexpr int most_summary_fields = 3;

struct Formula {
  /// What stands for the elements past a row's end.
  double padding;
  Summary (*summarize)(const Share& share);
  /// The summary of two disjoint parts.
  Summary (*merge)(const Summary& a, const Summary& b);
  /// The result for `x`, from the summary of its whole row.
  Float (*apply)(const Float& x, const Summary& row, const Float& length, const Float& eps);
};

Formula formula_of(Normalization normalization);

} // namespace kiln::detail::rows
