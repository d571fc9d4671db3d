// The CPU's routine for a few rows by a factor that lies along k, as a layer's weights do. The
// units stand along k, so nothing is copied, and each line of that factor streams through once.
#include "kernels/src/matmul/cpu_products.hpp"
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/plane.hpp>

namespace kiln::detail::matmul {
namespace {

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
    halved.push_back(accumulated(select(is_upper, upper, lower),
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
