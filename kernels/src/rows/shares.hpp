// The two ways in which a kernel lets a formula go over a row.
#pragma once

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/rows/formulas.hpp"
#include "kernels/src/rows/row.hpp"

namespace kiln::detail::rows {

/// The batch that one unit holds in registers.
class HeldShare final : public Share {
public:
  /// Where `is_inside` is false, the vector is padding, or in a ragged row part padding.
  HeldShare(Direction direction, std::vector<Float> vectors, std::vector<Bool> is_inside,
            const Float& eps)
      : Share(eps), is_along_(direction == Direction::Along), vectors_(std::move(vectors)),
        is_inside_(std::move(is_inside)) {}

  [[nodiscard]] const std::vector<Float>& vectors() const { return vectors_; }
  [[nodiscard]] int rows() const override { return is_along_ ? 1 : lanes(); }
  [[nodiscard]] Float count() const override;
  [[nodiscard]] Float greatest() const override;
  [[nodiscard]] Float sum(Term term) const override;
  [[nodiscard]] std::pair<Float, Float> deviations(const Float& scale,
                                                   const Float& mean) const override;

private:
  [[nodiscard]] int lanes() const { return vectors_.front().vector_size(); }

  bool is_along_;
  std::vector<Float> vectors_;
  std::vector<Bool> is_inside_;
};

/// A whole row of neighbouring elements, which a plane reads again for each result.
class WholeRow final : public Share {
public:
  WholeRow(const Scope& s, const Rows& rows, const Row& row, const Float& eps)
      : Share(eps), s_(s), rows_(rows), row_(row) {}

  using Visit = llvm::function_ref<void(const Float& x, const Int& position)>;

  /// Gives `visit` each of this unit's elements, in the computed dtype, with its position.
  void for_each(Visit visit) const { walk(visit, visit); }

  [[nodiscard]] int rows() const override { return 1; }
  [[nodiscard]] Float count() const override { return cast(rows_.length, eps().dtype()); }
  [[nodiscard]] Float greatest() const override;
  [[nodiscard]] Float sum(Term term) const override;
  [[nodiscard]] std::pair<Float, Float> deviations(const Float& scale,
                                                   const Float& mean) const override;

private:
  /// `tail` gets the last elements, which only some units have.
  void walk(Visit whole, Visit tail) const;
  /// Joins the terms of all the row's elements. Every unit gets the result.
  [[nodiscard]] Summary reduce(const Monoid<Summary>& monoid, int levels,
                               llvm::function_ref<Summary(const Float&)> term) const;

  const Scope& s_;
  const Rows& rows_;
  const Row& row_;
};

} // namespace kiln::detail::rows
