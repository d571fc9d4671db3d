// The CPU's usual routine. It copies a step of each factor to a panel that stays in the cache, and
// goes over the two with a block of sums that fills the vector registers. Between steps, the sums
// wait in shared memory. Loops stop at the problem's edges, so it pads to no more than a block.
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/plane.hpp>

namespace kiln::detail::matmul {
namespace {

/// Element j of unit i becomes element i of unit j. There is a word for each unit.
std::vector<Number> transposed(const Scope& s, const std::vector<Number>& words, int bit = 1) {
  if (bit == std::ssize(words)) {
    return words;
  }
  const Bool is_upper = (s.unit_pos() & bit) != 0;
  std::vector<Number> exchanged;
  for (int i = 0; i < std::ssize(words); ++i) {
    const Number other = plane_shuffle_xor(words[i ^ bit], bit);
    exchanged.push_back((i & bit) == 0 ? select(is_upper, other, words[i])
                                       : select(is_upper, words[i], other));
  }
  return transposed(s, exchanged, 2 * bit);
}

/// A line of so many words. The spare vector keeps lines from sharing the sets of L1.
int pitch_for(const CpuArithmetic& arithmetic, int words) {
  return (words + arithmetic.units) * arithmetic.word_lanes;
}

/// A step of one factor, as a shared array of words with zeros for what is outside: up to `rows` of
/// the tile's rows or columns, by the tile's k.
///
/// Only `copy_run` touches the factor, so it alone deals with strides, dtypes and edges. Whatever
/// else a panel needs is done on whole vectors, from a few lines that stay in L1.
class Panel {
public:
  /// The panel's lines go along k if `order` is row-major. That must be the factor's own order, or
  /// else be column-major.
  Panel(Scope& s, const PanelFactor& factor, MatrixOrder order, int rows, int depth,
        const std::string& name)
      : s_(s), factor_(factor), order_(order), arithmetic_(s.target(), factor.tensor.dtype()),
        pitch_(pitch_for(arithmetic_,
                         order == MatrixOrder::RowMajor ? depth / arithmetic_.word_lanes : rows)),
        staging_pitch_(factor.order == MatrixOrder::RowMajor ? depth : rows),
        words_(
            s.shared(arithmetic_.word_dtype,
                     std::int64_t{pitch_} *
                         (order == MatrixOrder::RowMajor ? rows : depth / arithmetic_.word_lanes),
                     {.name = name})),
        staging_(s.shared(arithmetic_.word_dtype, std::int64_t{staging_pitch_} * arithmetic_.units,
                          {.name = name + "_lines"})) {}

  /// Copies `rows` from the factor's row `top`, and `words` along k from its element `first_k`. To
  /// change the order, the rows must be a multiple of the units.
  void fill(const Work& work, const Int& top, const Int& rows, const Int& first_k,
            const Int& words) const {
    if (factor_.order != order_) {
      transpose(work, top, rows, first_k, words);
    } else if (order_ == MatrixOrder::RowMajor) {
      copy_lines(work, {top, rows}, first_k, words * arithmetic_.word_lanes, words_, pitch_);
    } else if (arithmetic_.word_lanes == 1) {
      copy_lines(work, {first_k, words}, top, rows, words_, pitch_);
    } else {
      interleave(work, top, rows, first_k, words);
    }
  }

  /// As a factor of a block that reads the `first` row, and those that are `rows_apart` from there.
  [[nodiscard]] BlockFactor factor(const Int& first, int rows_apart) const {
    const int lanes = arithmetic_.word_lanes;
    const auto [row_step, word_step] =
        order_ == MatrixOrder::RowMajor ? std::array{pitch_, lanes} : std::array{lanes, pitch_};
    return {words_, first * row_step, lanes, rows_apart * row_step, word_step};
  }

private:
  /// The subscript of a word.
  [[nodiscard]] Int place(const Int& row, const Int& word) const {
    return order_ == MatrixOrder::RowMajor ? (row * pitch_) + (word * arithmetic_.word_lanes)
                                           : (word * pitch_) + (row * arithmetic_.word_lanes);
  }

  void copy_run(const Run& run, const Shared<Number>& to, int pitch) const {
    const In<Number>& from = factor_.tensor;
    const Int unit = s_.unit_pos();
    const int lanes = arithmetic_.word_lanes;
    const int vector = arithmetic_.vector_elements();
    const Bool is_dense = from.stride(-1) == 1;
    const auto for_each_line = [&](const auto& copy) {
      for (const Int line : s_.range(run.lines.count)) {
        copy(run.subscript + (line * run.line_step),
             ((run.lines.first + line) * pitch) + run.offset);
      }
    };
    const Int whole = select(is_dense & (run.begin == 0), run.end - modulo(run.end, vector), 0);
    s_.if_(whole > 0, [&] {
      for_each_line([&](const Int& source, const Int& origin) {
        for (const Int i : s_.range(0, whole, vector)) {
          const Number word = from.load_vector(source + i + (unit * lanes), lanes);
          to.store_vector(origin + i + (unit * lanes), cast(word, to.dtype()));
        }
      });
    });
    // The lines are the inner loop here, so that they share the masks.
    for (const Int i : s_.range(whole, run.length, arithmetic_.units)) {
      const Int own = i + unit;
      const Int step = own - run.begin;
      const Bool is_inside = (step >= 0) & (own < run.end);
      const auto copy = [&](const Int& along) {
        for_each_line([&](const Int& source, const Int& origin) {
          to[origin + own] = cast(from[source + along], to.dtype());
        });
      };
      s_.if_(is_inside, [&] {
        s_.if_(is_dense, [&] { copy(step); }).else_([&] { copy(step * from.stride(-1)); });
      });
      s_.if_((own < run.length) & !is_inside,
             [&] { for_each_line([&](const Int&, const Int& origin) { to[origin + own] = 0; }); });
    }
  }

  void copy_lines(const Work& work, const Lines& lines, const Int& first, const Int& count,
                  const Shared<Number>& to, int pitch) const {
    factor_.for_each_run(work, lines, first, count,
                         [&](const Run& run) { copy_run(run, to, pitch); });
  }

  /// Two lines across k become one of words.
  void interleave(const Work& work, const Int& top, const Int& rows, const Int& first_k,
                  const Int& words) const {
    const int staged_words = arithmetic_.units / 2;
    for (const Int first_word : s_.range(0, words, staged_words)) {
      const Int count = min(words - first_word, staged_words);
      copy_lines(work, {first_k + (2 * first_word), 2 * count}, top, rows, staging_,
                 staging_pitch_);
      s_.barrier();
      for (const Int word : s_.range(count)) {
        for (const Int first : s_.range(0, rows, arithmetic_.units)) {
          const Int row = first + s_.unit_pos();
          const Int from = (word * (2 * staging_pitch_)) + row;
          s_.if_(row < rows, [&] {
            words_.store_vector(
                place(row, first_word + word),
                join({Number(staging_[from]), Number(staging_[from + staging_pitch_])}));
          });
        }
      }
      s_.barrier();
    }
  }

  /// Takes as many lines along k as there are units, and transposes them a square at a time.
  void transpose(const Work& work, const Int& top, const Int& rows, const Int& first_k,
                 const Int& words) const {
    const int units = arithmetic_.units;
    const int lanes = arithmetic_.word_lanes;
    const Int unit = s_.unit_pos();
    const Int whole_words = pieces_in(words, units) * units;
    for (const Int first_row : s_.range(0, rows, units)) {
      copy_lines(work, {top + first_row, s_.constant(units, index_type)}, first_k,
                 whole_words * lanes, staging_, staging_pitch_);
      s_.barrier();
      for (const Int first_word : s_.range(0, whole_words, units)) {
        const Int from = (first_word + unit) * lanes;
        const Int to = place(first_row + unit, first_word);
        std::vector<Number> square;
        for (int line = 0; line < units; ++line) {
          const Number word = staging_.load_vector(from + (line * staging_pitch_), lanes);
          square.push_back(lanes == 1 ? word : Number(reinterpret(word, u32)));
        }
        for (int i = 0; const Number& word : transposed(s_, square)) {
          words_.store_vector(to + (pitch_ * i++), reinterpret(word, words_.dtype()));
        }
      }
      s_.barrier();
    }
  }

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

/// The cube's arrays, and the product of one block of them.
struct PanelProduct {
  /// Adds `words` along k to the block whose corner is at `top` and `first_column` of the tile. Its
  /// sums are from `first_sum`, unless this is their first step.
  void multiply_block(Scope& s, const Int& top, const Int& first_column, const Int& words,
                      const Int& first_sum, const Bool& has_sums) const {
    const int count = tiling.block_rows * vectors;
    // Constant offsets come last, so that one address serves all of a block's accesses.
    const Int own_sum = first_sum + s.unit_pos();
    const auto place_of = [&](int i) {
      return own_sum + ((i / vectors * tiling.n) + (i % vectors * arithmetic.units));
    };
    auto block = vars(count, s.constant(0, arithmetic.sums));
    s.if_(has_sums, [&] {
      for (int i = 0; i < count; ++i) {
        block[i] = sums[place_of(i)];
      }
    });
    add_block_product(block, vectors, left.factor(top, 1),
                      right.factor(first_column + s.unit_pos(), arithmetic.units), words);
    for (int i = 0; i < count; ++i) {
      sums[place_of(i)] = block[i];
    }
  }

  const Tiling& tiling;
  CpuArithmetic arithmetic;
  int vectors;
  Panel left;
  Panel right;
  Shared<Number> sums;
};

} // namespace

CpuArithmetic::CpuArithmetic(const Target& target, StorageType factors)
    : sums(sum_dtype(factors)), word_lanes(factors == bf16 && target.has_bf16_dot ? 2 : 1),
      word_dtype(word_lanes == 2 ? factors : sums),
      units(target.vector_bytes / static_cast<int>(size_of(sums))),
      accumulators(block_registers(target)) {}

void write_sums(Scope& s, const TileEpilogue& finisher, const Shared<Number>& sums,
                const Int& first, int pitch, const Int& top, const Int& rows, const Int& columns) {
  s.barrier();
  // The rows are the inner loop, so that they share what depends on the column.
  for (const Int left : s.range(0, columns, 2 * s.cube_dim().x)) {
    const Int column = left + (2 * s.unit_pos());
    s.if_(column < columns, [&] {
      for (const Int row : s.range(rows)) {
        finisher.write(sums.load_vector(first + (row * pitch) + column, 2), top + row, column);
      }
    });
  }
  s.barrier();
}

PanelFactor in_runs(const StoredFactor& factor) {
  const In<Number>& tensor = factor.tensor;
  return {tensor, factor.order,
          [&](const Work& work, const Lines& lines, const Int& first, const Int& count,
              const PanelFactor::Visit& visit) {
            const Scope s(first.value().builder());
            const Matrix matrix(tensor, work.batch);
            const Int zero = s.constant(0, index_type);
            const Int left = max(tensor.shape(-1) - first, 0);
            const Int inside = clamp(matrix.rows() - lines.first, 0, lines.count);
            for (const Int part : s.range(2)) {
              const Bool is_inside = part == 0;
              visit({.lines = {select(is_inside, 0, inside),
                               select(is_inside, inside, lines.count - inside)},
                     .offset = zero,
                     .length = count,
                     .begin = zero,
                     .end = select(is_inside, min(left, count), 0),
                     .subscript = matrix.nearest(lines.first, first),
                     .line_step = select(is_inside, tensor.stride(-2), 0)});
            }
          }};
}

std::int64_t panel_bytes(const CpuArithmetic& arithmetic, int rows, int depth) {
  const std::int64_t spare = arithmetic.units;
  return (rows + (2 * spare)) * ((depth / arithmetic.word_lanes) + spare) *
         static_cast<std::int64_t>(size_of(arithmetic.sums));
}

int block_vectors(const CpuArithmetic& arithmetic, int n) {
  constexpr int fewest_rows = 6; // With fewer, the right panel could not come from L2 in time.
  int vectors = std::max(arithmetic.accumulators / fewest_rows, 1);
  while (n % (vectors * arithmetic.units) != 0) {
    --vectors;
  }
  return vectors;
}

void expand_panels(Scope& s, const PanelFactor& a, const PanelFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling) {
  const CpuArithmetic arithmetic(s.target(), a.tensor.dtype());
  const PanelProduct product{
      .tiling = tiling,
      .arithmetic = arithmetic,
      .vectors = block_vectors(arithmetic, tiling.n),
      .left = Panel(s, a, a.order, tiling.m, tiling.k, "left"),
      .right = Panel(s, b, MatrixOrder::ColumnMajor, tiling.n, tiling.k, "right"),
      .sums = s.shared(arithmetic.sums, std::int64_t{tiling.m} * tiling.n, {.name = "sums"})};
  const int strip = product.vectors * arithmetic.units;

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int rows = min(finisher.rows() - work.top, tiling.m);
    const Int columns = min(finisher.columns() - work.left, tiling.n);
    const Int steps = max(work.steps, 1); // With no k, the sums are zeros.
    s.barrier();
    finisher.fill_stages();
    for (const Int step : s.range(steps)) {
      const Int first_k = work.first_k + (step * tiling.k);
      const Int words = pieces_in(min(depth - first_k, tiling.k), arithmetic.word_lanes);
      product.left.fill(work, work.top, pieces_in(rows, tiling.block_rows) * tiling.block_rows,
                        first_k, words);
      product.right.fill(work, work.left, pieces_in(columns, strip) * strip, first_k, words);
      s.barrier();
      // A band of the left panel stays in L1 while the strips of the right one go by. So do its
      // sums, until they are written.
      for (const Int top : s.range(0, rows, tiling.block_rows)) {
        const Int first_sum = select(steps > 1, top * tiling.n, 0);
        for (const Int column : s.range(0, columns, strip)) {
          product.multiply_block(s, top, column, words, first_sum + column, step > 0);
        }
        s.if_(step == steps - 1, [&] {
          write_sums(s, finisher, product.sums, first_sum, tiling.n, top,
                     min(rows - top, tiling.block_rows), columns);
        });
      }
      s.barrier();
    }
  });
}

void panels_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling) {
  const Int depth = a.tensor.shape(a.order == MatrixOrder::RowMajor ? -1 : -2);
  expand_panels(s, in_runs(a), in_runs(b), depth, epilogue, schedule, tiling);
}

} // namespace kiln::detail::matmul
