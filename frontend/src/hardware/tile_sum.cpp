// A TileSum, and how products are added to it.
#include "frontend/src/hardware/tile_rules.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/integers.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/tile_sum.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail::tiles {

Number load_square(const Scope& s, const StridedTile& square, Quarters quarters) {
  const Int unit = s.unit_pos() & 31;
  const Int first = (unit >> 3) & 1;
  const Int second = unit >> 4;
  const Int row = 8 * (quarters == Quarters::DownFirst ? first : second);
  const Int k = square.vector_size() * (quarters == Quarters::DownFirst ? second : first);
  const MatrixOrder order = square.format().order;
  return load_matrices(order == MatrixOrder::RowMajor ? square[{row + (unit & 7), k}]
                                                      : square[{row, k + (unit & 7)}],
                       4, order);
}

namespace {

/// The fragments of one step of a second factor.
std::vector<Number> load_columns(Scope& s, const StridedTile& b) {
  const int pairs = b.format().rows / TileSum::block_rows;
  std::vector<Number> fragments;
  fragments.reserve(pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    fragments.push_back(load_square(s, b.part({pair, 0}, TileSum::block_rows, b.format().columns),
                                    Quarters::AlongFirst));
  }
  return fragments;
}

Number half_of(const Number& x, int which) {
  const int lanes = x.vector_size() / 2;
  return lane_slice(x, which * lanes, (which + 1) * lanes);
}

/// sm_75 takes half a step at a time.
Number add_step(Scope& s, const Number& a, const Number& b, const Number& sum) {
  constexpr int first_with_whole_steps = 80;
  if (s.target().architecture >= first_with_whole_steps) {
    return mma(a, b, sum);
  }
  return mma(half_of(a, 1), half_of(b, 1), mma(half_of(a, 0), half_of(b, 0), sum));
}

} // namespace
} // namespace detail::tiles

using detail::tiles::band_rows;
using detail::tiles::half_of;
using detail::tiles::step_of;

TileSum::TileSum(const Scope& s, TileTeam team, StorageType dtype, int rows, int columns,
                 Location at)
    : team_(team), rows_(rows), columns_(columns) {
  constexpr int most = 256;
  const int multiple = team == TileTeam::Plane ? 2 * block_columns : block_columns;
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > most ||
      rows % band_rows(team) != 0 || columns % multiple != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "this team cannot hold a sum of {}x{}; give it multiples of {} rows and {} "
         "columns, up to {}",
         rows, columns, band_rows(team), multiple, most);
  }
  if (dtype != f32 && dtype != i32) {
    fail(ErrorKind::InvalidKernel, at, "a TileSum is of f32 or i32, not {}", name_of(dtype));
  }
  for (int row = 0; row < rows; row += band_rows(team)) {
    bands_.push_back(
        s.local(dtype, columns / block_columns, {.vector_size = 4, .name = "sum"}, at));
  }
}

TileSum::TileSum(TileTeam team, std::vector<Local<Number>> bands)
    : team_(team), rows_(static_cast<int>(bands.size()) * band_rows(team)),
      columns_(static_cast<int>(bands.at(0).len()) * block_columns), bands_(std::move(bands)) {}

void TileSum::expand_clear(Scope& s, Location at) const {
  const Attribution attribution(s.builder(), at);
  for (const Local<Number>& band : bands_) {
    for (int block = 0; block < band.len(); ++block) {
      band[block] = 0;
    }
  }
}

void TileSum::check_factors(const StridedTile& a, const StridedTile& b, Location at) const {
  const int depth = a.format().columns;
  const int step = step_of(a.dtype());
  if (a.format().rows != rows_ || b.format().rows != columns_ || b.format().columns != depth ||
      depth % step != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "a sum of {0}x{1} takes tiles of {0}xK and {1}xK, with K a multiple of {2}, not "
         "{3}x{4} and {5}x{6}",
         rows_, columns_, step, a.format().rows, depth, b.format().rows, b.format().columns);
  }
}

void TileSum::expand_multiply(Scope& s, const StridedTile& a, const StridedTile& b,
                              Operand<Kind::Bool> adds, Location at) const {
  const int depth = a.format().columns;
  const int step = step_of(a.dtype());
  check_factors(a, b, at);
  const Attribution attribution(s.builder(), at);
  if (team_ == TileTeam::Plane) {
    s.if_(!Bool(adds.expand(s.builder(), boolean)), [&] { expand_clear(s); });
    for (int k = 0; k < depth / step; ++k) {
      expand_multiply(
          s, expand_load_factors(s, a.part({0, k}, rows_, step), b.part({0, k}, columns_, step)));
    }
    return;
  }
  wgmma_fence(s, {bands_.begin(), bands_.end()});
  for (int k = 0; k < depth / step; ++k) {
    const WgmmaFactor right = b.part({0, k}, columns_, step).factor();
    for (std::size_t band = 0; band < bands_.size(); ++band) {
      wgmma(bands_[band], a.part({band, k}, band_rows(team_), step).factor(), right,
            k == 0 ? adds : Operand<Kind::Bool>(true));
    }
  }
  wgmma_commit(s);
}

void TileSum::expand_multiply(Scope& s, const std::vector<Number>& a, const StridedTile& b,
                              Operand<Kind::Bool> adds, Location at) const {
  const int step = step_of(b.dtype());
  const auto bands = std::ssize(bands_);
  const auto steps = std::ssize(a) / bands;
  if (steps == 0 || std::ssize(a) % bands != 0 || b.format().rows != columns_ ||
      b.format().columns < steps * step) {
    fail(ErrorKind::InvalidKernel, at,
         "this sum of {}x{} cannot multiply {} fragments by a tile of {}x{}; give it {} for "
         "each {} columns, and a tile of {} rows",
         rows_, columns_, a.size(), b.format().rows, b.format().columns, bands, step, columns_);
  }
  const Attribution attribution(s.builder(), at);
  if (team_ == TileTeam::Plane) {
    s.if_(!Bool(adds.expand(s.builder(), boolean)), [&] { expand_clear(s); });
    for (int k = 0; k < steps; ++k) {
      const auto first = a.begin() + (k * bands);
      expand_multiply(s, {{first, first + bands},
                          detail::tiles::load_columns(s, b.part({0, k}, columns_, step))});
    }
    return;
  }
  wgmma_fence(s, {bands_.begin(), bands_.end()});
  for (int i = 0; i < std::ssize(a); ++i) {
    wgmma(bands_[i % bands], a[i], b.part({0, i / bands}, columns_, step).factor(),
          i < bands ? adds : Operand<Kind::Bool>(true));
  }
  wgmma_commit(s);
}

TileFragments TileSum::expand_load_factors(Scope& s, const StridedTile& a, const StridedTile& b,
                                           Location at) const {
  using detail::tiles::load_square;
  using enum detail::tiles::Quarters;
  check_factors(a, b, at);
  const int step = step_of(a.dtype());
  if (team_ != TileTeam::Plane || a.format().columns != step) {
    fail(ErrorKind::InvalidKernel, at,
         "only a plane's sum loads fragments, and from tiles of {} columns; take parts of "
         "the tiles, or give them to expand_multiply",
         step);
  }
  const Attribution attribution(s.builder(), at);
  TileFragments fragments;
  for (int band = 0; band < rows_ / block_rows; ++band) {
    fragments.a.push_back(load_square(s, a.part({band, 0}, block_rows, step), DownFirst));
  }
  fragments.b = detail::tiles::load_columns(s, b);
  return fragments;
}

void TileSum::expand_multiply(Scope& s, const TileFragments& fragments, Location at) const {
  if (team_ != TileTeam::Plane || std::ssize(fragments.a) != rows_ / block_rows ||
      std::ssize(fragments.b) != columns_ / block_rows) {
    fail(ErrorKind::InvalidKernel, at,
         "this sum of {}x{} cannot multiply {} and {} fragments; give it what its own "
         "expand_load_factors gave",
         rows_, columns_, fragments.a.size(), fragments.b.size());
  }
  const Attribution attribution(s.builder(), at);
  for (int block = 0; block < columns_ / block_columns; ++block) {
    const Number right = half_of(fragments.b[block / 2], block % 2);
    for (std::size_t turn = 0; turn < bands_.size(); ++turn) {
      // To and fro, so that each mma shares a factor with the last, which is then not read again.
      const std::size_t band = block % 2 == 0 ? turn : bands_.size() - 1 - turn;
      const Number sum = detail::tiles::add_step(s, fragments.a[band], right, bands_[band][block]);
      bands_[band][block] = sum;
    }
  }
}

void TileSum::expand_wait(Scope& s, int pending, Location at) const {
  if (team_ == TileTeam::Warpgroup) {
    wgmma_wait(s, {bands_.begin(), bands_.end()}, pending, at);
  } else { // So that one unit can speak for all when it frees the tiles.
    s.plane_barrier(at);
  }
}

void TileSum::expand_add(Scope& s, const TileSum& other, Location at) const {
  if (other.team_ != team_ || other.bands_[0].dtype() != bands_[0].dtype() ||
      other.rows_ != rows_ || other.columns_ != columns_) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot add a sum of {}x{} to one of {}x{}; give them one team, dtype and shape",
         other.rows_, other.columns_, rows_, columns_);
  }
  const Attribution attribution(s.builder(), at);
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    for (int block = 0; block < columns_ / block_columns; ++block) {
      const Number own = bands_[band][block];
      const Number term = other.bands_[band][block];
      bands_[band][block] =
          own.dtype() == i32 ? Number(wrapping_add(own.as<Int>(), term.as<Int>())) : own + term;
    }
  }
}

} // namespace kiln
