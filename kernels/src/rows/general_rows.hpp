// What the general plans of the softmaxes, the norms and the scan share: a few views of the rows,
// each with a few fixed teams.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/rows/tiling.hpp"

namespace kiln::detail::rows {

/// One form of a general plan, for one problem.
struct GeneralRows {
  const RowProblem& problem;
  /// The output that the problem's placement describes.
  const Tensor& y;
  RowLayout layout;
  Tiling tiling;
  /// Whether several cubes share a row.
  bool is_split;

  [[nodiscard]] std::int64_t cube_units() const {
    return std::max(std::int64_t{tiling.units} * tiling.width, least_cube_units);
  }
  /// The cubes that it takes to give each row a team.
  [[nodiscard]] std::int64_t groups() const {
    return ceil_div(layout.count, cube_units() / tiling.units);
  }
  /// The residency that leaves 40 registers to each unit, which suits vectors of four f32.
  [[nodiscard]] int lean_residency(const Target& target) const {
    constexpr int units = 1536;
    return static_cast<int>(std::min(units, target.max_units_per_multiprocessor) / cube_units());
  }
};

/// Whether an operation can take all of a tensor as one row.
enum class FlatRows : std::uint8_t { Never, Possible };

/// Calls `launch` with the form that fits the problem, or with each form for a specimen of it.
void for_general_rows(const Stream& stream, const RowProblem& problem, const Tensor& y, Forms forms,
                      FlatRows flat_rows, llvm::function_ref<void(const GeneralRows&)> launch);

/// Calls `launch` for contiguous tensors of each size class, which are otherwise like the
/// problem's.
void for_menu_rows(const Stream& stream, const RowProblem& problem, const Tensor& y,
                   llvm::function_ref<void(const RowProblem&, const Tensor& y)> launch);

} // namespace kiln::detail::rows
