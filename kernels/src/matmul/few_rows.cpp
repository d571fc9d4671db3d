// The kernels for a few rows: `thin`, and the CPU's `dots`. No element of b is used often enough to
// be worth a copy, so each of its lines streams through the registers once.
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/plane.hpp>

namespace kiln::detail::matmul {
namespace {

/// The `lanes` elements from `k` of one column of b.
Number read_column(Scope& s, const StoredFactor& b, const Matrix& matrix, const Int& column,
                   const Int& k, int lanes) {
  return b.order == MatrixOrder::RowMajor ? read_run(s, b.tensor, matrix, column, k, lanes)
                                          : read_run(s, b.tensor, matrix, k, column, 1);
}

/// Unit i gets the sum over all the units of `parts[i % parts.size()]`. Both are powers of two.
Number sums_over_units(const Scope& s, const std::vector<Number>& parts, int bit = 1) {
  if (bit == s.cube_dim().x) {
    return parts.front();
  }
  const Bool is_upper = (s.unit_pos() & bit) != 0;
  std::vector<Number> halved;
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    const Number& lower = parts[i];
    const Number& upper = parts[std::min(i + 1, parts.size() - 1)];
    halved.push_back(add_wrapping(select(is_upper, upper, lower),
                                  plane_shuffle_xor(select(is_upper, lower, upper), bit)));
  }
  return sums_over_units(s, halved, 2 * bit);
}

/// The products of a few lines of each factor.
class DotBlock {
public:
  /// `left` and `right` have the subscript at which each line starts.
  DotBlock(Scope& s, const In<Number>& a, const In<Number>& b, std::vector<Int> left,
           std::vector<Int> right)
      : s_(s), arithmetic_(s.target(), a.dtype()), a_(a), b_(b), left_(std::move(left)),
        right_(std::move(right)),
        sums_(vars(left_.size() * right_.size(), s.constant(0, arithmetic_.sums))) {}

  void add(const Int& first_k, const Int& stop_k) {
    const int lanes = arithmetic_.word_lanes;
    const int vector = arithmetic_.vector_elements();
    const Int whole = stop_k - modulo(stop_k - first_k, vector);
    const Int own = s_.unit_pos() * lanes;
    for (const Int k : s_.range(first_k, whole, vector)) {
      add_words([&](const In<Number>& from, const Int& line) {
        return from.load_vector(line + k + own, lanes);
      });
    }
    // A word of the last elements has one of them, and then zeros.
    for (const Int k : s_.range(whole, stop_k, arithmetic_.units)) {
      add_words([&](const In<Number>& from, const Int& line) {
        const Number zero = s_.constant(0, from.dtype());
        const Int at = k + s_.unit_pos();
        const Number element = s_.guard(at < stop_k, zero, [&] { return from[line + at]; });
        return lanes == 1 ? element : join({element, zero});
      });
    }
  }

  /// Unit i has the sum for the right factor's line i.
  [[nodiscard]] Number totals(int row) const {
    const auto first = sums_.begin() + (row * std::ssize(right_));
    return sums_over_units(s_, std::vector<Number>(first, first + std::ssize(right_)));
  }

private:
  template <class Read> void add_words(const Read& read) {
    const auto word = [&](const In<Number>& from, const Int& line) {
      return cast(read(from, line), arithmetic_.word_dtype);
    };
    std::vector<Number> rows;
    rows.reserve(left_.size());
    for (const Int& line : left_) {
      rows.push_back(word(a_, line));
    }
    for (std::size_t j = 0; j < right_.size(); ++j) {
      const Number column = word(b_, right_[j]);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        Var<Number>& sum = sums_[(i * right_.size()) + j];
        sum = add_word_product(sum, rows[i], column);
      }
    }
  }

  Scope& s_;
  CpuArithmetic arithmetic_;
  const In<Number>& a_;
  const In<Number>& b_;
  std::vector<Int> left_;
  std::vector<Int> right_;
  std::deque<Var<Number>> sums_;
};

/// Past a factor's edge, its last line stands in.
std::vector<Int> line_starts(const Matrix& matrix, const Int& first, int count) {
  std::vector<Int> starts;
  starts.reserve(count);
  for (int i = 0; i < count; ++i) {
    starts.push_back(matrix.start_of(first + i));
  }
  return starts;
}

} // namespace

void thin_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                 const Schedule& schedule, const Tiling& tiling) {
  const int steps_in_flight = tiling.m == 1 ? 6 : 4;
  const StorageType dtype = sum_dtype(a.tensor.dtype());
  const int pairs = tiling.n / 2;
  const int units_along_k = thin_units / pairs;
  const int lanes = tiling.k / units_along_k;
  const Int unit = s.unit_pos();
  const Int pair = b.order == MatrixOrder::RowMajor ? unit / units_along_k : unit % pairs;
  const Int position_along_k =
      b.order == MatrixOrder::RowMajor ? unit % units_along_k : unit / pairs;
  // One more than the units along k, so that the units which add them up use different banks.
  const Shared<Number> parts = s.shared(dtype, std::int64_t{tiling.m} * pairs * (units_along_k + 1),
                                        {.vector_size = 2, .name = "parts"});

  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const Matrix left(a.tensor, work.batch);
    const Matrix right(b.tensor, work.batch);
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    auto first_sums = vars(tiling.m, s.constant(0, dtype));
    auto second_sums = vars(tiling.m, s.constant(0, dtype));
    for (const Int first_step : s.range(0, work.steps, steps_in_flight).unroll(1)) {
      std::vector<std::tuple<Int, Number, Number>> loaded;
      for (int i = 0; i < steps_in_flight; ++i) { // Past the last step, k is outside both factors.
        const Int step = first_step + i;
        const Int k =
            select(step < work.steps, work.first_k + (step * tiling.k), a.tensor.shape(-1)) +
            (position_along_k * lanes);
        loaded.emplace_back(k, read_column(s, b, right, work.left + (2 * pair), k, lanes),
                            read_column(s, b, right, work.left + (2 * pair) + 1, k, lanes));
      }
      for (const auto& [k, first, second] : loaded) {
        for (int row = 0; row < tiling.m; ++row) {
          const Number factors = cast(read_run(s, a.tensor, left, work.top + row, k, lanes), dtype);
          first_sums[row] = dot(factors, cast(first, dtype), first_sums[row]);
          second_sums[row] = dot(factors, cast(second, dtype), second_sums[row]);
        }
      }
    }
    for (int row = 0; row < tiling.m; ++row) {
      const Int first_part = ((row * pairs) + pair) * (units_along_k + 1);
      parts[first_part + position_along_k] = join({first_sums[row].get(), second_sums[row].get()});
    }
    finisher.fill_stages();
    s.barrier();
    s.if_(unit < tiling.m * pairs, [&] {
      Var total = s.constant(0, dtype, 2);
      for (const Int other : s.range(units_along_k)) {
        total = add_wrapping(total, parts[(unit * (units_along_k + 1)) + other]);
      }
      finisher.write(total, unit / pairs, unit % pairs * 2);
    });
    s.barrier();
  });
}

void dots_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                 const Schedule& schedule, const Tiling& tiling) {
  const CpuArithmetic arithmetic(s.target(), a.tensor.dtype());
  const int lines = std::min(dot_lines, arithmetic.units);
  const Shared<Number> sums =
      s.shared(arithmetic.sums, std::int64_t{tiling.m} * tiling.n, {.name = "sums"});

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int rows = min(finisher.rows() - work.top, tiling.m);
    const Int columns = min(finisher.columns() - work.left, tiling.n);
    const Int depth = min(a.tensor.shape(-1), b.tensor.shape(-1)); // A copy may be longer.
    const Int stop_k = work.first_k + min(work.steps * tiling.k, depth - work.first_k);
    finisher.fill_stages();
    for (const Int column : s.range(0, columns, lines)) {
      for (const Int top : s.range(0, rows, tiling.block_rows)) {
        DotBlock block(s, a.tensor, b.tensor,
                       line_starts({a.tensor, work.batch}, work.top + top, tiling.block_rows),
                       line_starts({b.tensor, work.batch}, work.left + column, lines));
        block.add(work.first_k, stop_k);
        for (int row = 0; row < tiling.block_rows; ++row) {
          const Number totals = block.totals(row);
          s.if_(s.unit_pos() < lines,
                [&] { sums[((top + row) * tiling.n) + column + s.unit_pos()] = totals; });
        }
      }
    }
    const Int zero = s.constant(0, index_type);
    write_sums(s, finisher, sums, zero, tiling.n, zero, rows, columns);
  });
}

} // namespace kiln::detail::matmul
