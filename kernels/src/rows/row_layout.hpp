// How the rows of an input and its output lie in memory. A row is all the elements along one axis.
#pragma once

#include "kernels/src/common/library.hpp"

namespace kiln::detail::rows {

/// Which way memory runs, and so the vectors.
enum class Direction : std::uint8_t {
  Along,  ///< A vector holds neighbours in one row.
  Across, ///< A vector holds one element from each of several rows.
};

/// A longer row has a plane or more to itself.
inline constexpr std::int64_t longest_short_row = 256;

enum class RowKind : std::uint8_t {
  /// Its dense rows take as few kernels as can serve them well, since their length changes from
  /// call to call.
  Softmax,
  /// It takes no vector that is part padding: its weights would be out of step with the vectors,
  /// and its mean would be off.
  Norm,
  Scan,
};

class FusedRows;

struct RowProblem {
  RowKind kind;
  Tensor x;
  Tensor y;
  /// It counts from 0. With none, all the elements make one row.
  std::optional<int> axis;
  /// A vector size that the caller demands.
  std::optional<int> lanes{};
  /// Tensors of one axis that are read beside each row.
  std::vector<Tensor> beside{};
  /// Whether it has a number besides its tensors that f32 cannot hold.
  bool needs_f64 = false;
  /// If there is one, `x` and `y` are only its placeholders.
  std::shared_ptr<const FusedRows> fused{};
  /// The menu's row that the strategy `general` takes, in place of the one that fits best.
  std::optional<std::size_t> general_row{};
};

struct RowLayout {
  Direction direction = Direction::Along;
  /// As few axes as hold both tensors. The row's are last if it runs along memory, else first.
  Dims shape;
  Dims x_strides;
  Dims y_strides;
  /// The row's axes: more than one only where it is a whole view that is not contiguous.
  int row_rank = 1;
  int lanes = 1;
  /// Whether the rows are dense, and need not start and end with a vector.
  bool is_ragged = false;
  /// Whether these are a softmax's dense rows.
  bool has_small_menu = false;
  /// Whether it has every axis that a tensor can, so that one kernel serves any layout.
  bool is_general = false;
  /// The rows, or across memory the vectors of rows.
  std::int64_t count = 0;
  /// The elements of a row.
  std::int64_t length = 0;
  /// The accesses that cover a row: at least 1.
  std::int64_t positions = 1;
  /// How many of `count` lie side by side in memory.
  std::int64_t neighbours = 1;
};

/// Throws if the vector size that the problem demands does not fit.
RowLayout lay_out(const RowProblem& problem);

TuningKey tuning_key(const RowProblem& problem);

/// Counts an axis from 0, and throws if `x` lacks it. As in NumPy, the one element of a tensor with
/// no axes counts as an axis, for which this gives nothing.
std::optional<int> checked_axis(std::string_view operation, const Tensor& x, std::int64_t axis);

} // namespace kiln::detail::rows
