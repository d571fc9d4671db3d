// Reductions and scans along an axis. Each digit of the axis is one step: within a unit's
// registers, by shuffles within a plane, or through shared memory between planes.
#include "frontend/src/collective/combining.hpp"
#include "frontend/src/tile/tile_data.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/plane.hpp>

#include <bit>

namespace kiln {
namespace detail {
namespace {

/// With more planes than this, units read one partial result each and join them by shuffles.
constexpr int most_planes_read_by_each = 4;

int count_of(std::span<const Digit> digits) {
  int count = 1;
  for (const Digit digit : digits) {
    count *= digit.size;
  }
  return count;
}

template <class Test>
std::vector<Digit> digits_where(std::vector<Digit> digits, const Test& holds) {
  std::erase_if(digits, [&](Digit digit) { return digit.is_register() || !holds(digit); });
  return digits;
}

/// Some values of each plane in shared memory. The planes differ in the digits `across`, and only
/// units that agree in the digits `kept` read each other's.
class PlaneExchange {
public:
  PlaneExchange(const Holders& holders, std::span<const Fields> values,
                const std::vector<Digit>& kept, const std::vector<Digit>& across)
      : holders_(holders), planes_(count_of(across)),
        readers_(count_of(kept) * holders.teams.count),
        own_((holders.team_pos() * count_of(kept)) + holders.number(kept)),
        memory_(holders.s, values.front(), std::ssize(values) * readers_ * planes_, "partials") {
    std::vector<Digit> both = kept;
    both.insert(both.end(), across.begin(), across.end());
    holders.s.if_(holders.is_first_copy(both), [&] {
      for (int i = 0; i < std::ssize(values); ++i) {
        memory_.write(first_of(i) + holders.number(across), values[i]);
      }
    });
    holders.barrier();
  }

  [[nodiscard]] const SharedFields& memory() const { return memory_; }
  /// Where the first plane's `i`th value is. The other planes' follow it.
  [[nodiscard]] Int first_of(int i) const { return (own_ + (i * readers_)) * planes_; }

  void finish() const {
    if (holders_.s.builder().is_in_loop()) {
      holders_.barrier(); // The next lap overwrites the values.
    }
  }

private:
  const Holders& holders_;
  int planes_;
  int readers_;
  Int own_;
  SharedFields memory_;
};

/// Some tiles of one shape, as lines along one axis: a unit's elements of each, with a field for
/// each tile.
class Lines {
public:
  Lines(std::span<const TileOperand> operands, int axis, std::string_view what)
      : holders(builder_of(operands), operands.front().location()), shape_(common_shape(operands)),
        is_transposed_(runs_down(axis)),
        layout(is_transposed_ ? common_layout(holders, operands, shape_).transposed()
                              : common_layout(holders, operands, shape_)),
        values(layout.rows.registers(), std::vector<Fields>(layout.columns.registers())) {
    holders.context.require_whole_team(what, holders.at);
    const TileLayout own = is_transposed_ ? layout.transposed() : layout;
    for (const TileOperand& operand : operands) {
      const Tile tile = as_tile(holders, operand, operand.term().literal().dtype());
      for (std::size_t i = 0; const Number& element : elements_in(holders, tile, own, holders.at)) {
        register_at(i++).push_back(element.value());
      }
    }
  }

  /// The tiles that `values` now make, in which the lines lie as `along` says.
  std::vector<Tile> tiles(const AxisLayout& along) {
    TileShape shape = shape_;
    (is_transposed_ ? shape.rows : shape.columns) = along.extent();
    const TileLayout result{layout.rows, along};
    std::vector<Tile> results;
    for (std::size_t field = 0; field < values[0][0].size(); ++field) {
      std::vector<Number> elements;
      elements.reserve(values.size() * values[0].size());
      for (std::size_t i = 0; i < values.size() * values[0].size(); ++i) {
        elements.emplace_back(register_at(i)[field]);
      }
      results.push_back(tile_of_elements(holders, shape,
                                         is_transposed_ ? result.transposed() : result, elements));
    }
    return results;
  }

  const Holders holders;

private:
  static ir::Builder builder_of(std::span<const TileOperand> operands) {
    if (operands.front().data() == nullptr) {
      fail(ErrorKind::InvalidKernel, operands.front().location(), "the first must be a tile");
    }
    return operands.front().data()->builder;
  }

  [[nodiscard]] bool runs_down(int axis) const {
    if (axis < -shape_.rank || axis >= shape_.rank) {
      fail(ErrorKind::InvalidKernel, holders.at,
           "a tile of {} has no axis {}; name one from {} to {}", to_string(shape_), axis,
           -shape_.rank, shape_.rank - 1);
    }
    return shape_.rank == 2 && axis % 2 == 0;
  }

  /// The `i`th in the row-major order of the tiles themselves.
  Fields& register_at(std::size_t i) {
    const std::size_t width = is_transposed_ ? values.size() : values[0].size();
    return is_transposed_ ? values[i % width][i / width] : values[i / width][i % width];
  }

  TileShape shape_;
  bool is_transposed_;

public:
  /// Its rows are the lines.
  const TileLayout layout;
  std::vector<std::vector<Fields>> values;
};

/// Whether `combine(a, b)` has the same bits as `combine(b, a)`.
enum class Commuting : std::uint8_t { Roughly, Exactly };

class Reducer {
public:
  Reducer(Lines& lines, Combine combine, Commuting commuting)
      : lines_(lines), holders_(lines.holders), along_(lines.layout.columns),
        combine_(std::move(combine)), commuting_(commuting) {}

  std::vector<Tile> reduce() {
    if (along_.is_padded()) {
      pass_over_padding();
    }
    const std::vector<Digit> in_plane =
        digits_where(along_.digits(), [](Digit digit) { return digit.is_within_plane(); });
    std::vector<Fields> totals;
    totals.reserve(lines_.values.size());
    for (const std::vector<Fields>& line : lines_.values) {
      totals.push_back(in_pairs(line));
    }
    for (const Digit digit : in_plane) {
      by_shuffles(totals, digit);
    }
    across_planes(totals, in_plane);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      lines_.values[i] = {{totals[i].begin(), totals[i].end() - (along_.is_padded() ? 1 : 0)}};
    }
    return lines_.tiles({1, {}});
  }

private:
  /// A combining function has no known identity. So each value gets a last field that says whether
  /// it is an element.
  void pass_over_padding() {
    for (std::vector<Fields>& line : lines_.values) {
      for (int i = 0; i < std::ssize(line); ++i) {
        line[i].push_back(holders_.is_element(along_, i).value());
      }
    }
    combine_ = [inner = combine_, at = holders_.at](Fields a, Fields b) {
      const Attribution attribution(a.back().builder(), at);
      const Bool has_a(a.back());
      const Bool has_b(b.back());
      a.pop_back();
      b.pop_back();
      Fields result =
          combined_where(has_a & has_b, inner, a, expand_select(term(has_b, at), b, a), at);
      result.push_back((has_a | has_b).value());
      return result;
    };
  }

  [[nodiscard]] Fields in_pairs(std::span<const Fields> values) const {
    if (values.size() == 1) {
      return values.front();
    }
    const Fields first = in_pairs(values.first(values.size() / 2));
    return combined(combine_, first, in_pairs(values.subspan(values.size() / 2)), holders_.at);
  }

  void by_shuffles(std::vector<Fields>& totals, Digit digit) const {
    const Location at = holders_.at;
    for (int mask = digit.pitch; mask < digit.pitch * digit.size; mask *= 2) {
      const Term is_first = term((holders_.s.unit_pos() & mask) == 0, at);
      for (Fields& own : totals) {
        const Fields other = expand_shuffle(Op::ShuffleXor, own, {mask, at});
        if (commuting_ == Commuting::Exactly) {
          own = combined(combine_, own, other, at);
        } else {
          const Fields first = expand_select(is_first, own, other);
          own = combined(combine_, first, expand_select(is_first, other, own), at);
        }
      }
    }
  }

  void across_planes(std::vector<Fields>& totals, const std::vector<Digit>& in_plane) const {
    const std::vector<Digit> across =
        digits_where(along_.digits(), [](Digit digit) { return !digit.is_within_plane(); });
    if (across.empty()) {
      return;
    }
    const int planes = count_of(across);
    const std::vector<Digit> kept =
        digits_where(lines_.layout.rows.digits(), [](Digit) { return true; });
    const PlaneExchange exchange(holders_, totals, kept, across);
    const bool shares_reading = planes > most_planes_read_by_each && !in_plane.empty();
    const Digit readers =
        shares_reading ? Digit{std::min(planes & -planes, in_plane[0].size), in_plane[0].pitch}
                       : Digit{1, 1};
    for (int i = 0; i < std::ssize(totals); ++i) {
      const Int first = exchange.first_of(i);
      totals[i] = combine_entries(exchange.memory(), first + holders_.digit(readers),
                                  planes / readers.size, readers.size, combine_, holders_.at);
    }
    by_shuffles(totals, readers);
    exchange.finish();
  }

  Lines& lines_;
  const Holders& holders_;
  const AxisLayout& along_;
  Combine combine_;
  Commuting commuting_;
};

/// After each digit, a line is made of blocks that are scanned within themselves. Padding comes
/// last in a line, so it reaches no element's result.
class Scanner {
public:
  Scanner(Lines& lines, const Combine& combine)
      : lines_(lines), holders_(lines.holders), combine_(combine) {
    for (const std::vector<Fields>& line : lines.values) {
      totals_.insert(totals_.end(), line.begin(), line.end());
    }
  }

  std::vector<Tile> scan() {
    std::vector<Digit> outer = lines_.layout.unit_digits();
    for (const Digit digit : lines_.layout.columns.digits()) {
      std::erase(outer, digit);
      if (digit.is_register()) {
        in_registers(digit.size);
      } else if (digit.is_within_plane()) {
        in_plane(digit);
      } else {
        across_planes(digit, outer);
      }
    }
    return lines_.tiles(lines_.layout.columns);
  }

private:
  /// Puts `before` in front of each element of a block, where the condition holds.
  void continue_from(const Fields& before, std::size_t block, const Bool& condition) const {
    const std::size_t width = lines_.values[0].size();
    for (std::size_t i = block * block_; i < (block + 1) * block_; ++i) {
      Fields& value = lines_.values[i / width][i % width];
      value = combined_where(condition, combine_, before, value, holders_.at);
    }
  }

  void in_registers(std::size_t size) {
    std::vector<Fields> totals;
    for (std::size_t block = 0; block < totals_.size(); ++block) {
      if (block % size == 0) {
        totals.push_back(totals_[block]);
      } else {
        continue_from(totals.back(), block, holders_.s.constant(true, boolean));
        totals.back() = combined(combine_, totals.back(), totals_[block], holders_.at);
      }
    }
    totals_ = std::move(totals);
    block_ *= size;
  }

  void in_plane(Digit digit) {
    const Location at = holders_.at;
    const Int own = holders_.digit(digit);
    const Int last = holders_.s.unit_pos_in_plane() | ((digit.size - 1) * digit.pitch);
    for (std::size_t block = 0; block < totals_.size(); ++block) {
      Fields& total = totals_[block];
      for (int distance = 1; distance < digit.size; distance *= 2) {
        const Fields earlier = expand_shuffle(Op::ShuffleUp, total, {distance * digit.pitch, at});
        total = combined_where(own >= distance, combine_, earlier, total, at);
      }
      const Fields before = expand_shuffle(Op::ShuffleUp, total, {digit.pitch, at});
      continue_from(before, block, own > 0);
      total = expand_shuffle(Op::Shuffle, total, term(last, at));
    }
  }

  void across_planes(Digit digit, const std::vector<Digit>& outer) {
    const PlaneExchange exchange(holders_, totals_, outer, {digit});
    const Int own = holders_.digit(digit);
    for (int block = 0; block < std::ssize(totals_); ++block) {
      Fields total = exchange.memory().read(exchange.first_of(block));
      Fields before = total;
      for (int plane = 1; plane < digit.size; ++plane) {
        before = expand_select(term(own == plane, holders_.at), total, before);
        total = combined(combine_, total, exchange.memory().read(exchange.first_of(block) + plane),
                         holders_.at);
      }
      continue_from(before, block, own > 0);
      totals_[block] = total;
    }
    exchange.finish();
  }

  Lines& lines_;
  const Holders& holders_;
  const Combine& combine_;
  /// The total of each block, for all the lines in a row.
  std::vector<Fields> totals_;
  /// The unit's registers in each block.
  std::size_t block_ = 1;
};

Tile fold(const Tile& tile, int axis, Op op, Location at) {
  const TileOperand operand(tile, at);
  Lines lines({&operand, 1}, axis, "a reduction");
  return Reducer(lines, combine_with(op, at), Commuting::Exactly).reduce().front();
}

} // namespace

std::vector<Tile> reduce_tiles(std::span<const TileOperand> tiles, int axis,
                               const Combine& combine) {
  Lines lines(tiles, axis, "a reduction");
  return Reducer(lines, combine, Commuting::Roughly).reduce();
}

std::vector<Tile> scan_tiles(std::span<const TileOperand> tiles, int axis, const Combine& combine) {
  Lines lines(tiles, axis, "a scan");
  return Scanner(lines, combine).scan();
}

} // namespace detail

Tile Tile::sum(int axis, Location at) const {
  return cast(detail::fold(widen(*this, at), axis, ir::Op::Add, at), dtype(), at);
}

Tile Tile::min(int axis, Location at) const { return detail::fold(*this, axis, ir::Op::Min, at); }

Tile Tile::max(int axis, Location at) const { return detail::fold(*this, axis, ir::Op::Max, at); }

Tile Tile::cumsum(int axis, Location at) const {
  const detail::TileOperand wide(widen(*this, at), at);
  return cast(detail::scan_tiles({&wide, 1}, axis, detail::combine_with(ir::Op::Add, at)).front(),
              dtype(), at);
}

} // namespace kiln
