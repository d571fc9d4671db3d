// Both factors are copied to panels in the dtype of the sums. A strip of the right one stays in L1
// while the left one's rows go by. The product lies in squares of 8 by 8, as a plane holds them.
#include "frontend/src/tile/cpu_product.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/register_block.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/Support/MathExtras.h>

namespace kiln::detail {
namespace {

constexpr int square_side = 8;
/// It divides a square, and leaves room for a row of vectors beside the sums.
constexpr int rows_in_block = 4;
/// The depth of the panels is a multiple of this, which is whole vectors of any shared tile.
constexpr int depth_step = 16;
/// Deeper strips would overflow L1, and a larger left panel would crowd L2.
constexpr int deepest_panel = 64;
constexpr int most_left_elements = 16384;

int rounded_up(int count, int each) { return static_cast<int>(llvm::alignTo(count, each)); }

/// The vector of a line that starts at `along`. Past the tile's edges, it repeats the last one.
Number vector_of(const StridedTile& tile, const Int& line, const Int& along) {
  const TileFormat& format = tile.format();
  const Int own_line = min(line, format.line_count() - 1);
  const Int start = min(along, format.line_length() - tile.vector_size());
  return format.order == MatrixOrder::RowMajor ? tile[{own_line, start}] : tile[{start, own_line}];
}

class CpuProduct {
public:
  CpuProduct(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
             const SharedTile& b)
      : holders_(holders), s_(holders.s), sum_(sum), a_(a.memory()), b_(b.memory()),
        k_(a.shape().columns),
        lanes_(s_.target().vector_bytes / static_cast<int>(size_of(sum.dtype))),
        grain_(std::max({lanes_, square_side, b_.vector_size()})),
        rows_(rounded_up(sum.shape.rows, std::max(square_side, a_.vector_size()))),
        columns_(rounded_up(sum.shape.columns, grain_)),
        depth_(std::min({rounded_up(k_, depth_step), deepest_panel,
                         rounded_up(std::max(most_left_elements / rows_, 1), depth_step)})),
        strip_(even_strip()), length_(((rows_ + strip_) * depth_) + (rows_ * columns_)),
        memory_(holders.context.workspace(sum.dtype, std::int64_t{length_} * holders.teams.count)),
        left_(holders.team_pos() * length_), right_(left_ + (rows_ * depth_)),
        product_(right_ + (strip_ * depth_)) {}

  /// For one unit.
  void compute() const {
    for (const Int first_k : s_.range(0, k_, depth_)) {
      const Int depth = min(k_ - first_k, depth_);
      const BlockFactor left = copy_left(first_k, depth);
      const int whole = columns_ - (columns_ % strip_);
      for (const Int column : s_.range(0, whole, strip_)) {
        multiply_strip(left, column, strip_, first_k, depth);
      }
      if (whole < columns_) {
        multiply_strip(left, holders_.constant(whole), columns_ - whole, first_k, depth);
      }
    }
  }

  /// For every unit. A square that is only padding takes the last one again.
  void hand_out(SumUpdate update) const {
    const Int own = product_ + (holders_.digit({s_.plane_size(), 1}) * 2);
    const Int top = holders_.digit(sum_.down) * (sum_.rows_each / square_side);
    const Int left = holders_.digit(sum_.across) * (sum_.columns_each / square_side);
    for (const Int block : s_.range(sum_.columns_each / square_side)) {
      const Int across = min(left + block, (columns_ / square_side) - 1);
      const auto pair = [&](int square) {
        const Int down = min(top + square, (rows_ / square_side) - 1);
        return memory_.load_vector(square_at(down, across) + own, 2);
      };
      for (int band = 0; band < std::ssize(sum_.bands); ++band) {
        const Number term = join({pair(2 * band), pair((2 * band) + 1)});
        const Local<Number>& sums = sum_.bands[band];
        sums[block] = update == SumUpdate::Add
                          ? add_word_product(sums[block], term, s_.constant(1, sum_.dtype))
                          : term;
      }
    }
  }

private:
  /// The narrowest strips that cover the columns in as few as the registers allow.
  [[nodiscard]] int even_strip() const {
    const int grains = columns_ / grain_;
    const int most = std::max(block_registers(s_.target()) / rows_in_block * lanes_ / grain_, 1);
    return static_cast<int>(llvm::divideCeil(grains, llvm::divideCeil(grains, most))) * grain_;
  }

  [[nodiscard]] Int square_at(const Int& down, const Int& across) const {
    return ((down * (columns_ / square_side)) + across) * (square_side * square_side);
  }

  /// Copies `lines` of `length` elements, from the line `top` and the element `left` of each.
  void copy_lines(const StridedTile& from, const Int& top, const Int& lines, const Int& left,
                  int length, const Int& to) const {
    for (const Int line : s_.range(lines)) {
      for (const Int i : s_.range(0, length, from.vector_size())) {
        const Number vector = cast(vector_of(from, top + line, left + i), sum_.dtype);
        memory_.store_vector(to + (line * length) + i, vector);
      }
    }
  }

  /// It keeps its order, since a block reads it a word at a time.
  [[nodiscard]] BlockFactor copy_left(const Int& first_k, const Int& depth) const {
    const Int zero = holders_.constant(0);
    if (a_.format().order == MatrixOrder::RowMajor) {
      copy_lines(a_, zero, holders_.constant(rows_), first_k, depth_, left_);
      return {.memory = memory_, .first = left_, .step = depth_, .step_along_k = 1};
    }
    copy_lines(a_, first_k, depth, zero, rows_, left_);
    return {.memory = memory_, .first = left_, .step = 1, .step_along_k = rows_};
  }

  /// Its lines go across k.
  void copy_right(const Int& column, int width, const Int& first_k, const Int& depth) const {
    if (b_.format().order == MatrixOrder::ColumnMajor) {
      return copy_lines(b_, first_k, depth, column, width, right_);
    }
    for (const Int line : s_.range(0, width, lanes_)) {
      for (const Int k : s_.range(0, depth, b_.vector_size())) {
        std::vector<Number> vectors;
        vectors.reserve(lanes_);
        for (int i = 0; i < lanes_; ++i) {
          vectors.push_back(vector_of(b_, column + line + i, first_k + k));
        }
        for (int j = 0; j < b_.vector_size(); ++j) {
          std::vector<Number> words;
          words.reserve(lanes_);
          for (const Number& vector : vectors) {
            words.push_back(lane(vector, j));
          }
          memory_.store_vector(right_ + ((k + j) * width) + line, cast(join(words), sum_.dtype));
        }
      }
    }
  }

  void multiply_strip(const BlockFactor& left, const Int& column, int width, const Int& first_k,
                      const Int& depth) const {
    copy_right(column, width, first_k, depth);
    const int vectors = width / lanes_;
    const int piece = std::min(lanes_, square_side);
    for (const Int row : s_.range(0, rows_, rows_in_block)) {
      const Int first = product_ +
                        square_at(quotient(row, square_side), quotient(column, square_side)) +
                        (modulo(row, square_side) * square_side);
      const auto place_of = [&](int sum, int part) {
        const int across = (sum % vectors * lanes_) + part;
        const int rows_before = (across / square_side * square_side) + (sum / vectors);
        return first + ((rows_before * square_side) + (across % square_side));
      };
      auto sums = vars(std::size_t{rows_in_block} * vectors, s_.constant(0, sum_.dtype, lanes_));
      if (k_ > depth_) {
        s_.if_(first_k > 0, [&] {
          for (int i = 0; i < std::ssize(sums); ++i) {
            std::vector<Number> pieces;
            for (int part = 0; part < lanes_; part += piece) {
              pieces.push_back(memory_.load_vector(place_of(i, part), piece));
            }
            sums[i] = join(pieces);
          }
        });
      }
      add_block_product(sums, vectors,
                        {memory_, left.first + (row * left.step), 1, left.step, left.step_along_k},
                        {memory_, right_, lanes_, lanes_, width}, depth);
      for (int i = 0; i < std::ssize(sums); ++i) {
        for (int part = 0; part < lanes_; part += piece) {
          memory_.store_vector(place_of(i, part), lane_slice(sums[i].get(), part, part + piece));
        }
      }
    }
  }

  const Holders& holders_;
  Scope& s_;
  const SumRegisters& sum_;
  StridedTile a_;
  StridedTile b_;
  int k_;
  /// The sums in a vector register, and what the width of each strip is a multiple of.
  int lanes_;
  int grain_;
  /// The extents of the product with its padding, and of the panels.
  int rows_;
  int columns_;
  int depth_;
  int strip_;
  /// Each team has `length_` elements, in which these three start.
  int length_;
  Shared<Number> memory_;
  Int left_;
  Int right_;
  Int product_;
};

} // namespace

void multiply_on_cpu(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                     const SharedTile& b, SumUpdate update) {
  const CpuProduct product(holders, sum, a, b);
  holders.s.if_(holders.member() == 0, [&] { product.compute(); });
  holders.barrier();
  product.hand_out(update);
  holders.barrier(); // The next product may use the same memory.
}

} // namespace kiln::detail
