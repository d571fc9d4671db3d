// The arithmetic of the softmaxes and the norms. Each sums up a row in a few numbers, and then maps
// each element through that summary.
#pragma once

#include "kernels/src/rows/row_layout.hpp"

#include <kiln/frontend/team.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <vector>

namespace kiln::detail::rows {

enum class Normalization : std::uint8_t { Softmax, LogSoftmax, LayerNorm, RmsNorm };

/// Some of a row's elements, or across memory of one row in each lane, as a formula goes over them.
/// Each result has a lane for each row.
class Share {
public:
  using Term = llvm::function_ref<Float(const Float& vector)>;

  explicit Share(const Float& eps) : eps_(eps) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  virtual ~Share() = default;

  /// That of a norm. Its dtype is the one that is computed in.
  [[nodiscard]] const Float& eps() const { return eps_; }
  [[nodiscard]] virtual int rows() const = 0;
  [[nodiscard]] virtual Float count() const = 0;
  [[nodiscard]] virtual Float greatest() const = 0;
  /// The term of a formula's padding must be 0.
  [[nodiscard]] virtual Float sum(Term term) const = 0;
  /// The sums of the scaled elements' deviations from `mean`, and of their squares.
  [[nodiscard]] virtual std::pair<Float, Float> deviations(const Float& scale,
                                                           const Float& mean) const = 0;

private:
  Float eps_;
};

/// What a formula needs to know of some of a row's elements. Each number has a lane for each row.
using Summary = std::vector<Float>;
inline constexpr int most_summary_fields = 5;

struct Formula {
  /// What stands for the elements past a row's end.
  double padding;
  /// The summary of no elements, whose fields are like `zero`.
  Summary (*of_nothing)(const Float& zero);
  Summary (*summarize)(const Share& share);
  /// The summary of two disjoint parts, which have one scale if they have any.
  Summary (*merge)(const Summary& a, const Summary& b);
  /// The result for `x`, from the summary of its whole row.
  Float (*apply)(const Float& x, const Summary& row, const Float& length, const Float& eps);
  /// Null unless a summary's last field is its scale: a power of two by which the elements were
  /// multiplied, to keep their squares in range. It is 1 for all but extreme ones. This gives the
  /// same summary at a scale that is no greater.
  Summary (*at_scale)(const Summary& summary, const Float& scale) = nullptr;

  /// The summary of two disjoint parts, of any scales.
  [[nodiscard]] Summary combine(const Summary& a, const Summary& b) const;
  /// From each member's summary, the team's.
  [[nodiscard]] Summary all_reduce(const Team& team, const Summary& own) const;
};

Formula formula_of(Normalization normalization);

} // namespace kiln::detail::rows
