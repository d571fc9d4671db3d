// The CPU's usual routine. It copies a step of each factor to a panel that stays in the cache, and
// goes over the two with a block of sums that fills the vector registers.
#pragma once

#include "kernels/src/matmul/cpu_products.hpp"

namespace kiln::detail::matmul {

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

/// A step of one factor, as a shared array of words with zeros for what is outside: up to `rows` of
/// the tile's rows or columns, by the tile's k.
class Panel {
public:
  /// The panel's lines go along k if `order` is row-major. That must be the factor's own order, or
  /// else be column-major.
  Panel(Scope& s, const PanelFactor& factor, MatrixOrder order, int rows, int depth,
        const std::string& name);

  /// Copies `rows` from the factor's row `top`, and `words` along k from its element `first_k`. To
  /// change the order, the rows must be a multiple of the units.
  void fill(const Work& work, const Int& top, const Int& rows, const Int& first_k,
            const Int& words) const;

  /// As a factor of a block that reads the `first` row, and those that are `rows_apart` from there.
  [[nodiscard]] BlockFactor factor(const Int& first, int rows_apart) const;

  /// The shared memory of such a panel, or a little more.
  static std::int64_t bytes(const CpuArithmetic& arithmetic, int rows, int depth);

private:
  /// The subscript of a word.
  [[nodiscard]] Int place(const Int& row, const Int& word) const;
  void copy_run(const Run& run, const Shared<Number>& to, int pitch) const;
  void copy_lines(const Work& work, const Lines& lines, const Int& first, const Int& count,
                  const Shared<Number>& to, int pitch) const;
  void interleave(const Work& work, const Int& top, const Int& rows, const Int& first_k,
                  const Int& words) const;
  void transpose(const Work& work, const Int& top, const Int& rows, const Int& first_k,
                 const Int& words) const;

  Scope& s_;
  const PanelFactor& factor_;
  MatrixOrder order_;
  CpuArithmetic arithmetic_;
  /// The elements of a line of `words_`, and of `staging_`.
  int pitch_;
  int staging_pitch_;
  Shared<Number> words_;
  /// A few of the factor's own lines, on their way to another arrangement.
  Shared<Number> staging_;
};

/// The vectors across a block, in a tile that is `n` wide. Each unit has one column of each.
int block_vectors(const CpuArithmetic& arithmetic, int n);

/// `depth` is the extent of k. The tile's step is whole vectors of words.
void expand_panels(Scope& s, const PanelFactor& a, const PanelFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling);

} // namespace kiln::detail::matmul
