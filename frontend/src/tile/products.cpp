// Takes `wgmma` where the factors allow it, or else `mma`, or else plain arithmetic. All
// leave a sum in the same registers.
#include "frontend/src/tile/products.hpp"

#include "frontend/src/hardware/tile_rules.hpp"
#include "frontend/src/tile/cpu_product.hpp"
#include "frontend/src/tile/shared_tile.hpp"
#include "frontend/src/tile/unit_products.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/Support/MathExtras.h>

#include <numeric>

namespace kiln::detail {
namespace {

constexpr int block_rows = TileSum::block_rows;
constexpr int block_columns = TileSum::block_columns;
constexpr int warpgroup_rows = 64;
constexpr int most_wgmma_columns = 256;
/// The registers for the partial sums of one product of fp8. A lone accumulator leaves more.
constexpr int most_partial_registers = 64;
constexpr int most_lone_partial_registers = 96;

int blocks_for(int count, int each) { return static_cast<int>(llvm::divideCeil(count, each)); }

/// How many of the planes go down a sum, so that each reads the least of the factors. The extents
/// count squares of 16.
int squarest_rows(int planes, int down, int across) {
  const auto cost = [&](int along_rows) {
    const int rows = blocks_for(down, along_rows);
    const int columns = blocks_for(across, divisor_from(planes / along_rows, across));
    return std::pair{rows * columns, rows + columns};
  };
  int best = 1;
  for (int along_rows = 2; along_rows <= planes; ++along_rows) {
    best = planes % along_rows == 0 && cost(along_rows) < cost(best) ? along_rows : best;
  }
  return best;
}

std::vector<Local<Number>> new_bands(const Scope& s, StorageType dtype, std::size_t count,
                                     int columns) {
  std::vector<Local<Number>> bands;
  while (bands.size() < count) {
    bands.push_back(s.local(dtype, columns / block_columns, {.vector_size = 4, .name = "sum"}));
  }
  return bands;
}

SharedTile in_shared_memory(const Factor& factor) {
  const auto* const shared = std::get_if<SharedTile>(&factor.tile);
  return shared != nullptr ? *shared : share(std::get<Tile>(factor.tile), factor.at);
}

/// The tensor cores transpose only numbers of 16 bits.
SharedTile for_tensor_cores(const Factor& factor) {
  const SharedTile tile = in_shared_memory(factor);
  const bool is_readable =
      tile.memory().format().order == MatrixOrder::RowMajor || size_of(tile.dtype()) == 2;
  return is_readable ? tile : share(load(tile, factor.at), factor.at);
}

/// A left factor that lies in registers as a sum does.
class RegisterFactor {
public:
  static bool fits(const Tile& tile, const SumRegisters& sum) {
    const std::optional<TileLayout>& own = tile.data()->layout;
    if (!own || own->rows != sum.layout().rows) {
      return false;
    }
    const std::vector<Digit>& digits = own->columns.digits();
    return digits.size() == 3 &&
           std::ranges::equal(std::span(digits).first(2), sum_column_digits) &&
           digits[2].is_register();
  }

  RegisterFactor(const Holders& holders, const Tile& tile)
      : holders_(holders), layout_(layout_of(holders, tile)), runs_(tile.data()->runs) {}

  /// For each step along k, the fragment of each band.
  [[nodiscard]] std::vector<Number> fragments(int steps) const {
    std::vector<Number> all;
    for (int step = 0; step < steps; ++step) {
      for (int row = 0; row < layout_.rows.registers(); row += 2) {
        all.push_back(join({word(row, 2 * step), word(row + 1, 2 * step), word(row, (2 * step) + 1),
                            word(row + 1, (2 * step) + 1)}));
      }
    }
    return all;
  }

private:
  /// The unit's two neighbours in a block of 8 columns, with zeros for padding.
  [[nodiscard]] Number pair(int row, int block) const {
    const AxisLayout& columns = layout_.columns;
    if (2 * block >= columns.registers()) {
      return holders_.s.constant(0, runs_.front().dtype(), 2);
    }
    std::vector<Number> parts;
    for (int k = 2 * block; k < 2 * (block + 1); k += columns.run()) {
      const Number& run = runs_[(row * layout_.runs_in_row()) + (k / columns.run())];
      parts.push_back(columns.is_padded() ? select(holders_.is_element(columns, k), run, 0) : run);
    }
    return join(parts);
  }

  /// The unit's 4 bytes of a row's `piece`th 16. Only for 16-bit numbers is that a pair of its own.
  [[nodiscard]] Number word(int row, int piece) const {
    const std::size_t bytes = size_of(runs_.front().dtype());
    if (bytes == 2) {
      return pair(row, piece);
    }
    const Int own = holders_.digit(sum_column_digits[1]);
    const Int first = holders_.s.unit_pos_in_plane() - own;
    if (bytes == 4) {
      const Number held = pair(row, piece / 2);
      const Number both = plane_shuffle(held, first + (piece % 2 * 2) + (own >> 1));
      return select((own & 1) == 0, lane(both, 0), lane(both, 1));
    }
    const Number held = join({pair(row, 2 * piece), pair(row, (2 * piece) + 1)});
    std::vector<Number> halves;
    for (const int half : {0, 1}) {
      const Number both = plane_shuffle(held, first + ((own & 1) * 2) + half);
      halves.push_back(select(own < 2, lane_slice(both, 0, 2), lane_slice(both, 2, 4)));
    }
    return join(halves);
  }

  const Holders& holders_;
  TileLayout layout_;
  const std::vector<Number>& runs_;
};

/// Adds the slice that waits, and has the next one wait in its place.
void add_waiting_slice(Scope& s, const SumRegisters& sum, const std::vector<Number>& next) {
  TileFragments waited;
  for (std::size_t i = 0; i < sum.waiting.size(); ++i) {
    (i < sum.bands.size() ? waited.a : waited.b).emplace_back(sum.waiting[i][0]);
    sum.waiting[i][0] = next[i];
  }
  TileSum(TileTeam::Plane, sum.bands).expand_multiply(s, waited);
}

void complete_products(const Holders& holders, const SumRegisters& sum) {
  holders.context.await_products(sum.bands);
  holders.context.survey().has_inner_uses |=
      holders.context.expansion().open_blocks().size() > sum.depth;
  if (!sum.waiting.empty()) {
    const Local<Number>& like = sum.waiting.front();
    add_waiting_slice(holders.s, sum,
                      std::vector<Number>(sum.waiting.size(),
                                          holders.s.constant(0, like.dtype(), like.vector_size())));
  }
}

class TensorCoreProduct {
public:
  TensorCoreProduct(const Holders& holders, const SumRegisters& sum, const Factor& a,
                    const Factor& b)
      : holders_(holders), s_(holders.s), sum_(sum), layout_(sum.layout()),
        b_(for_tensor_cores(b).memory()), step_(tiles::step_of(b_.dtype())) {
    const auto* const held = std::get_if<Tile>(&a.tile);
    if (held != nullptr && RegisterFactor::fits(*held, sum)) {
      a_fragments_ = RegisterFactor(holders, *held).fragments(steps());
    } else {
      a_.emplace(for_tensor_cores(a).memory());
    }
  }

  /// A product in a loop gains from a waiting slice, if each is added straight to the sum.
  [[nodiscard]] ProductForm form() const {
    if (sum_.holder == TileTeam::Warpgroup) {
      return {DotInstruction::Wgmma};
    }
    const bool may_wait = a_ && a_->dtype() == b_.dtype() && !is_fp8(b_.dtype()) &&
                          holders_.context.expansion().open_blocks().size() > sum_.depth;
    return {.instruction = DotInstruction::Mma,
            .waiting = may_wait ? std::optional(b_.dtype()) : std::nullopt};
  }

  void multiply(SumUpdate update) const {
    if (!is_fp8(b_.dtype()) || update == SumUpdate::Overwrite) {
      return multiply_part(sum_.bands, 0, update);
    }
    // The tensor cores keep only about 14 bits of a sum of fp8, so the units add up the products.
    const int squares = sum_.columns_each / block_rows;
    const int registers = sum_.columns_each / 2 * static_cast<int>(sum_.bands.size());
    const bool has_room =
        holders_.context.settings().lone_product && registers <= most_lone_partial_registers;
    const int parts =
        has_room ? 1 : divisor_from(squares, blocks_for(registers, most_partial_registers));
    for (int part = 0; part < parts; ++part) {
      const std::vector<Local<Number>> partial =
          new_bands(s_, sum_.dtype, sum_.bands.size(), sum_.columns_each / parts);
      multiply_part(partial, part, SumUpdate::Overwrite);
      holders_.context.await_products(partial);
      for (std::size_t band = 0; band < partial.size(); ++band) {
        for (int block = 0; block < partial[band].len(); ++block) {
          const Number term = partial[band][block];
          sum_.bands[band][(part * partial[band].len()) + block] += term;
        }
      }
    }
  }

private:
  [[nodiscard]] int steps() const { return b_.format().columns / step_; }

  /// Into arrays that stand for the `part`th equal share of each holder's columns.
  void multiply_part(const std::vector<Local<Number>>& bands, int part, SumUpdate update) const {
    const int columns = static_cast<int>(bands.front().len()) * block_columns;
    const int width = b_.panel_width();
    const bool has_whole_panels =
        b_.format().order == MatrixOrder::RowMajor || columns % width == 0 || width % columns == 0;
    if (sum_.holder == TileTeam::Warpgroup && has_whole_panels) {
      const Int position = (holders_.digit(sum_.across) * (sum_.columns_each / columns)) + part;
      by_wgmma(bands, b_.part({position, 0}, columns, b_.format().columns), update);
    } else {
      by_mma(bands, part * columns, update);
    }
  }

  void by_wgmma(const std::vector<Local<Number>>& bands, const StridedTile& right,
                SumUpdate update) const {
    const TileSum sum(TileTeam::Warpgroup, bands);
    if (a_) {
      const StridedTile left =
          a_->part({holders_.digit(sum_.down), 0}, sum_.rows_each, a_->format().columns);
      sum.expand_multiply(s_, left, right, update == SumUpdate::Add);
    } else {
      sum.expand_multiply(s_, a_fragments_, right, update == SumUpdate::Add);
    }
    holders_.context.start_product(bands);
  }

  /// The unit's fragment for the 16 coordinates of an axis that hold one of its registers. Padding
  /// past the factor's last square takes that one again.
  [[nodiscard]] Number fragment(const StridedTile& factor, const AxisLayout& axis, int position,
                                int step, tiles::Quarters quarters) const {
    const Int own = quotient(holders_.coordinate(axis, 0), block_rows) +
                    (axis.offset_of(position) / block_rows);
    const Int square = axis.is_padded() ? min(own, (factor.format().rows / block_rows) - 1) : own;
    return tiles::load_square(s_, factor.part({square, step}, block_rows, step_), quarters);
  }

  void by_mma(const std::vector<Local<Number>>& bands, int first_column, SumUpdate update) const {
    holders_.context.await_products(bands);
    const TileSum sum(TileTeam::Plane, bands);
    if (update == SumUpdate::Overwrite) {
      sum.expand_clear(s_);
    }
    const int count = static_cast<int>(bands.size());
    for (int step = 0; step < steps(); ++step) {
      TileFragments fragments;
      for (int band = 0; band < count; ++band) {
        fragments.a.push_back(
            a_ ? fragment(*a_, layout_.rows, 2 * band, step, tiles::Quarters::DownFirst)
               : a_fragments_[(step * count) + band]);
      }
      for (int column = 0; column < bands.front().len() * block_columns; column += block_rows) {
        fragments.b.push_back(fragment(b_, layout_.columns, (first_column + column) / 4, step,
                                       tiles::Quarters::AlongFirst));
      }
      if (sum_.waiting.empty()) {
        sum.expand_multiply(s_, fragments);
      } else {
        std::ranges::copy(fragments.b, std::back_inserter(fragments.a));
        add_waiting_slice(s_, sum_, fragments.a);
      }
    }
  }

  const Holders& holders_;
  Scope& s_;
  const SumRegisters& sum_;
  TileLayout layout_;
  StridedTile b_;
  int step_;
  /// The left factor is one of the two.
  std::optional<StridedTile> a_;
  std::vector<Number> a_fragments_;
};

} // namespace

SumRegisters::SumRegisters(const Holders& holders, StorageType own_dtype, TileShape extents,
                           DotOptions given)
    : dtype(own_dtype), shape(extents), options(given), teams(holders.teams), at(holders.at) {
  // Holders go down the rows first, so that a row's reduction needs no shared memory, and a sum can
  // be the next product's left factor.
  const int squares = blocks_for(shape.columns, block_rows);
  const auto arrange = [&](TileTeam kind, int units, int holders_down, int holders_across) {
    holder = kind;
    down = {holders_down, units};
    across = {holders_across, units * holders_down};
    rows_each =
        blocks_for(shape.rows, tiles::band_rows(kind) * holders_down) * tiles::band_rows(kind);
    columns_each = blocks_for(squares, holders_across) * block_rows;
  };
  const std::optional<ProductForm> lone =
      holders.s.target().is_cpu() ? std::nullopt : holders.context.settings().lone_product;
  const DotInstruction instruction = lone ? lone->instruction : options.fastest;
  if (holders.s.target().has(Feature::Warpgroups) && dtype != f64 &&
      instruction == DotInstruction::Wgmma && teams.size % warpgroup_units == 0 &&
      teams.first % warpgroup_units == 0 && shape.rows % warpgroup_rows == 0 &&
      shape.columns % block_rows == 0) {
    const int warpgroups = teams.size / warpgroup_units;
    const int along_rows = std::gcd(warpgroups, shape.rows / warpgroup_rows);
    arrange(TileTeam::Warpgroup, warpgroup_units, along_rows,
            std::gcd(warpgroups / along_rows, squares));
  }
  if (holder == TileTeam::Plane || columns_each > most_wgmma_columns) {
    const int planes = teams.size / plane_units;
    const int bands_down = blocks_for(shape.rows, block_rows);
    const int along_rows =
        lone ? squarest_rows(planes, bands_down, squares) : divisor_from(planes, bands_down);
    arrange(TileTeam::Plane, plane_units, along_rows, divisor_from(planes / along_rows, squares));
  }
  if (lone && instruction == DotInstruction::Fma) {
    plain_layout = layout_for_units(*this, *lone);
  }
  const TileLayout own = layout();
  holders.admit(own, dtype);
  const int held_rows =
      plain_layout ? own.rows.registers() / 2 : rows_each / tiles::band_rows(holder);
  bands = new_bands(holders.s, dtype, held_rows, own.columns.registers() / 2 * block_columns);

  for (int i = 0; lone && lone->waiting && i < (rows_each + columns_each) / block_rows; ++i) {
    const auto lanes = static_cast<int>(widest_access / size_of(*lone->waiting));
    waiting.push_back(holders.s.local(*lone->waiting, 1, {.vector_size = lanes, .name = "slice"}));
    waiting.back()[0] = 0;
  }
  depth = holders.context.expansion().open_blocks().size();

  TileSurvey& survey = holders.context.survey();
  ++survey.sums;
  const std::int64_t elements = std::int64_t{shape.rows} * shape.columns * teams.count;
  if (elements > survey.largest_sum) {
    survey.largest_sum = elements;
    survey.sum_rows = shape.rows;
  }
}

TileLayout SumRegisters::layout() const {
  if (plain_layout) {
    return *plain_layout;
  }
  const int band_rows = tiles::band_rows(holder);
  return {
      .rows = {shape.rows,
               {sum_row_digits[0],
                sum_row_digits[1],
                {band_rows / block_rows, plane_units},
                {rows_each / band_rows},
                down}},
      .columns = {
          shape.columns,
          {sum_column_digits[0], sum_column_digits[1], {columns_each / block_columns}, across}}};
}

std::vector<Number> SumRegisters::elements(const Holders& holders) const {
  complete_products(holders, *this);
  std::vector<Number> elements;
  for (const Local<Number>& band : bands) {
    std::vector<Number> blocks;
    blocks.reserve(band.len());
    for (int block = 0; block < band.len(); ++block) {
      blocks.emplace_back(band[block]);
    }
    for (const int upper : {0, 2}) {
      for (const Number& block : blocks) {
        elements.push_back(lane(block, upper));
        elements.push_back(lane(block, upper + 1));
      }
    }
  }
  return elements;
}

void SumRegisters::assign(const Holders& holders, const std::vector<Number>& elements) const {
  complete_products(holders, *this);
  const int width = layout().columns.registers();
  for (int band = 0; band < std::ssize(bands); ++band) {
    for (int column = 0; column < width; column += 2) {
      const auto upper = elements.begin() + ((2 * band * width) + column);
      bands[band][column / 2] = join({upper[0], upper[1], upper[width], upper[width + 1]});
    }
  }
}

void multiply(const Holders& holders, const SumRegisters& sum, const Factor& a, const Factor& b,
              SumUpdate update) {
  const StorageType dtype = std::visit([](const auto& tile) { return tile.dtype(); }, a.tile);
  const Target& target = holders.s.target();
  const bool takes_tensor_cores = sum.dtype == sum_dtype(dtype) && !sum.plain_layout &&
                                  has_tensor_cores(target, dtype, sum.options);
  ++holders.context.survey().products;
  std::optional<ProductForm>& form = holders.context.survey().last_product;
  if (takes_tensor_cores && dtype != f64) {
    const TensorCoreProduct product(holders, sum, a, b);
    form = product.form();
    return product.multiply(update);
  }
  const SharedTile left = in_shared_memory(a);
  const SharedTile right = in_shared_memory(b);
  form = {takes_tensor_cores ? DotInstruction::Mma : DotInstruction::Fma,
          left.memory().format().order, right.memory().format().order};
  if (target.is_cpu()) {
    return multiply_on_cpu(holders, sum, left, right, update);
  }
  holders.context.await_products(sum.bands);
  if (update == SumUpdate::Overwrite) {
    TileSum(TileTeam::Plane, sum.bands).expand_clear(holders.s);
  }
  (takes_tensor_cores ? add_by_f64_mma : add_by_fma)(holders, sum, left, right);
}

} // namespace kiln::detail
