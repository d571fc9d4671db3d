// Only `copy_run` touches the factor, so it alone deals with strides, dtypes and edges. Whatever
// else a panel needs is done on whole vectors, from a few lines that stay in L1.
#include "kernels/src/matmul/panels.hpp"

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

} // namespace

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

Panel::Panel(Scope& s, const PanelFactor& factor, MatrixOrder order, int rows, int depth,
             const std::string& name)
    : s_(s), factor_(factor), order_(order), arithmetic_(s.target(), factor.tensor.dtype()),
      pitch_(pitch_for(arithmetic_,
                       order == MatrixOrder::RowMajor ? depth / arithmetic_.word_lanes : rows)),
      staging_pitch_(factor.order == MatrixOrder::RowMajor ? depth : rows),
      words_(s.shared(arithmetic_.word_dtype,
                      std::int64_t{pitch_} *
                          (order == MatrixOrder::RowMajor ? rows : depth / arithmetic_.word_lanes),
                      {.name = name})),
      staging_(s.shared(arithmetic_.word_dtype, std::int64_t{staging_pitch_} * arithmetic_.units,
                        {.name = name + "_lines"})) {}

std::int64_t Panel::bytes(const CpuArithmetic& arithmetic, int rows, int depth) {
  const std::int64_t spare = arithmetic.units;
  return (rows + (2 * spare)) * ((depth / arithmetic.word_lanes) + spare) *
         static_cast<std::int64_t>(size_of(arithmetic.sums));
}

BlockFactor Panel::factor(const Int& first, int rows_apart) const {
  const int lanes = arithmetic_.word_lanes;
  const auto [row_step, word_step] =
      order_ == MatrixOrder::RowMajor ? std::array{pitch_, lanes} : std::array{lanes, pitch_};
  return {words_, first * row_step, lanes, rows_apart * row_step, word_step};
}

Int Panel::place(const Int& row, const Int& word) const {
  return order_ == MatrixOrder::RowMajor ? (row * pitch_) + (word * arithmetic_.word_lanes)
                                         : (word * pitch_) + (row * arithmetic_.word_lanes);
}

void Panel::copy_run(const Run& run, const Shared<Number>& to, int pitch) const {
  const In<Number>& from = factor_.tensor;
  const Int unit = s_.unit_pos();
  const int lanes = arithmetic_.word_lanes;
  const int vector = arithmetic_.vector_elements();
  const Bool is_dense = from.stride(-1) == 1;
  const auto for_each_line = [&](const auto& copy) {
    for (const Int line : s_.range(run.lines.count)) {
      copy(run.subscript + (line * run.line_step), ((run.lines.first + line) * pitch) + run.offset);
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

void Panel::copy_lines(const Work& work, const Lines& lines, const Int& first, const Int& count,
                       const Shared<Number>& to, int pitch) const {
  factor_.for_each_run(work, lines, first, count,
                       [&](const Run& run) { copy_run(run, to, pitch); });
}

/// Two lines across k become one of words.
void Panel::interleave(const Work& work, const Int& top, const Int& rows, const Int& first_k,
                       const Int& words) const {
  const int staged_words = arithmetic_.units / 2;
  for (const Int first_word : s_.range(0, words, staged_words)) {
    const Int count = min(words - first_word, staged_words);
    copy_lines(work, {first_k + (2 * first_word), 2 * count}, top, rows, staging_, staging_pitch_);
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
void Panel::transpose(const Work& work, const Int& top, const Int& rows, const Int& first_k,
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

void Panel::fill(const Work& work, const Int& top, const Int& rows, const Int& first_k,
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

} // namespace kiln::detail::matmul
