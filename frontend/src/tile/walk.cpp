// Tiles go down a band of rows and then across it, so that the cubes that run together share their
// factors in L2.
#include "frontend/src/tile/walk.hpp"

#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>

namespace kiln::detail {
namespace {

/// The rows of tiles in a band. It is even, so that no pair of cubes spans two columns.
constexpr int band_height = 16;

Buffer<Number> with_two_axes(const ir::Value& tensor, Location at) {
  const Buffer<Number> buffer(tensor);
  if (buffer.rank() < 2) {
    fail(ErrorKind::InvalidKernel, at,
         "for_each_tile takes a tensor of two axes or more, and this one has {}; use s.range",
         buffer.rank());
  }
  return buffer;
}

} // namespace

PersistentWalk::PersistentWalk(const Holders& holders, const ir::Value& tensor, TileShape shape)
    : holders_(holders), tensor_(with_two_axes(tensor, holders.at)), shape_(shape),
      dtype_(holders.context.expansion().header().index_dtype == i32 ? StorageType(u32)
                                                                     : StorageType(index_type)),
      down_(tiles_along(-2, shape.rows)), across_(tiles_along(-1, shape.columns)) {}

Int PersistentWalk::tiles_along(int axis, int extent) const {
  return cast((tensor_.shape(axis) + (extent - 1)) / extent, dtype_).as<Int>();
}

/// The bound shows the passes that the corner fits 32 bits.
Int PersistentWalk::corner_of(const Int& tile, int extent) const {
  return cast(dtype_ == u32 ? min(tile, max_32_bit_index / extent) : tile, index_type) * extent;
}

void PersistentWalk::expand(const Visit& visit) const {
  const Scope& s = holders_.s;
  const Expansion& expansion = holders_.context.expansion();
  const auto counted = [&](const Int& index) { return cast(index, dtype_).as<Int>(); };
  // The tiles in all the axes from each one on, the innermost first.
  std::vector<Int> counts{down_ * across_};
  for (int axis = tensor_.rank() - 3; axis >= 0; --axis) {
    counts.push_back(counts.back() * counted(tensor_.shape(axis)));
  }
  std::vector<TileSurvey::Walk>& walks = holders_.context.survey().walks;
  const std::size_t number = walks.size();
  const bool is_outermost = expansion.open_blocks().empty();
  holders_.context.set_has_partner((down_ & 1) == 0);
  const Int first = counted(s.cube_pos());
  for (const Int i : s.range(first, counts.back(), counted(s.cube_count())).unroll(1)) {
    Block shared{Expansion::id_of(i.value())};
    std::vector<Int> batch;
    for (std::size_t inner = counts.size() - 1; inner-- > 0;) {
      const Int within = i % max(counts[inner + 1], 1);
      batch.push_back(corner_of(within / max(counts[inner], 1), 1));
      shared.push_back(Expansion::id_of(batch.back().value()));
    }
    const Int tile = batch.empty() ? i : i % max(counts.front(), 1);
    const Int top = tile / max(across_ * band_height, 1) * band_height;
    const Int height = max(min(down_ - top, band_height), 1);
    const Int in_band = tile - (top * across_);
    const Int row = corner_of(top + (in_band % height), shape_.rows);
    const Int column = corner_of(in_band / height, shape_.columns);
    shared.push_back(Expansion::id_of(column.value()));
    walks.push_back({.instructions = {expansion.next_id(), {}},
                     .row = Expansion::id_of(row.value()),
                     .shared = std::move(shared),
                     .is_outermost = is_outermost});
    const Attribution own_lines(s.builder(), {});
    visit(batch, row, column);
  }
  walks[number].instructions.stop = expansion.next_id();
}

} // namespace kiln::detail
