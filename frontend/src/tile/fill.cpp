// Each unit takes one of the stage's vectors at a time.
#include "frontend/src/tile/fill.hpp"

#include "frontend/src/tile/shared_tile.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/Support/MathExtras.h>

namespace kiln::detail {
namespace {

/// A unit with more to load does so in a loop, which also takes less time to compile.
constexpr int most_held_registers = 32;

/// The output positions along a spatial axis.
Int positions_along(const Buffer<Number>& tensor, int axis, const WindowAxis& along) {
  const std::int64_t spare =
      along.padding_before + along.padding_after - ((along.filter - 1) * along.dilation) - 1;
  return (max(tensor.shape(axis + 1) + spare, 0) / along.stride) + 1;
}

/// What an im2col load from this corner would bring.
Locator window_locator(const Feed::Fields& feed, const std::vector<Int>& corner) {
  return [&feed, corner](const Int& row, const Int& column) -> GuardedOffset {
    const Buffer<Number> tensor(feed.tensor);
    const int axes = static_cast<int>(feed.window.size());
    std::vector<Int> coords{corner[axes + 1] + column}; // The innermost first.
    std::vector<Int> carries{row};
    for (int axis = axes - 1; axis >= 0; --axis) {
      const WindowAxis& along = feed.window[axis];
      const Int position = corner[axis + 1] + carries.back();
      const Int count = positions_along(tensor, axis, along);
      carries.push_back(position / count);
      coords.push_back((position % count * along.stride) +
                       (corner[axes + 2 + axis] * along.dilation) - along.padding_before);
    }
    coords.push_back(corner.front() + carries.back());
    std::vector<GuardedOffset> sums{{row * 0, row >= 0}};
    for (int axis = -1; const Int& coord : coords) {
      const Bool is_inside = (coord >= 0) & (coord < tensor.shape(axis));
      sums.push_back({sums.back().subscript + (select(is_inside, coord, 0) * tensor.stride(axis)),
                      sums.back().is_inside & is_inside});
      --axis;
    }
    return sums.back();
  };
}

} // namespace

FetchedBox::FetchedBox(const Holders& holders, const Feed::Fields& feed, const Corner& corner,
                       int stage_lanes)
    : holders_(holders), feed_(feed), locate_(corner.locate) {
  const Buffer<Number> tensor(feed.tensor);
  if (locate_) {
    lanes_ = tensor.vector_size();
    obstacle_to_tma_ = "is gathered";
    if (feed.shape.columns % lanes_ != 0 || lanes_ > stage_lanes) {
      fail(ErrorKind::InvalidKernel, holders.at,
           "cannot gather boxes of {} in vectors of {}; give the tensor vectors of at most {} "
           "lanes, which divide a row",
           to_string(feed.shape), lanes_, stage_lanes);
    }
    return;
  }
  constexpr std::string_view misplaced =
      "has ends, or a corner that may not be at a multiple of 16 bytes";
  if (feed.window.empty()) {
    box_.emplace(holders, tensor, Box{corner.coords, feed.shape, corner.ends});
    lanes_ = std::min(box_->lanes(), stage_lanes);
    obstacle_to_tma_ = box_->suits_tma() ? "" : misplaced;
    return;
  }
  const std::size_t axes = feed.window.size();
  if (tensor.rank() != std::ssize(feed.window) + 2 || tensor.vector_size() != 1 ||
      corner.coords.size() != (2 * axes) + 2 || corner.ends.size() > 0) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a window of {} axes takes a tensor of rank {} with no vectors, and a corner of {} "
         "coordinates with no ends: the image, the positions, the channel and the tap",
         axes, axes + 2, (2 * axes) + 2);
  }
  corner_ = corner.coords.expand_origin(holders.s.builder());
  for (const Int& coordinate : corner_) {
    holders.context.require_agreement(coordinate, holders.at);
  }
  locate_ = window_locator(feed, corner_);
  const bool is_aligned =
      known_multiple(corner_[axes + 1].value()) * size_of(tensor.dtype()) >= swizzle_piece_bytes;
  obstacle_to_tma_ = is_aligned ? "" : misplaced;
}

int FetchedBox::held_registers(const StridedTile& stage) const {
  if (holders_.s.target().has(Feature::AsyncCopies) && lanes_ == stage.vector_size()) {
    return 0;
  }
  const int vectors = stage.format().rows * stage.format().columns / stage.vector_size();
  const int words = std::max(lanes_ * static_cast<int>(size_of(stage.dtype())) / 4, 1);
  return static_cast<int>(llvm::divideCeil(vectors, holders_.teams.size)) *
         (stage.vector_size() / lanes_) * words;
}

Bool FetchedBox::is_in_box(const Int& row, const Int& column) const {
  const auto is_below = [&](const Int& coordinate, int extent, int padded_to) {
    return extent % padded_to == 0 ? holders_.s.constant(true, boolean) : coordinate < extent;
  };
  const int step = wgmma_depth_bytes / static_cast<int>(size_of(feed_.tensor.type().dtype));
  return is_below(row, feed_.shape.rows, 16) & is_below(column, feed_.shape.columns, step);
}

/// A user's function sees no padding.
GuardedOffset FetchedBox::located(const Int& row, const Int& column) const {
  const Bool is_element = is_in_box(row, column);
  const Attribution own_lines(holders_.s.builder(), {});
  const GuardedOffset found = locate_(select(is_element, row, 0), select(is_element, column, 0));
  return {found.subscript, found.is_inside & is_element};
}

Number FetchedBox::read(const Int& row, const Int& first, int lanes, const Bool& is_wanted) const {
  const Scope& s = holders_.s;
  const In<Number> tensor(feed_.tensor);
  if (box_) {
    return box_->read(row, first, lanes, is_wanted & is_in_box(row, first),
                      s.constant(0, tensor.dtype()));
  }
  const GuardedOffset found = located(row, first);
  return s.guard(is_wanted & found.is_inside, s.constant(0, tensor.dtype(), lanes),
                 [&] { return tensor[found.subscript]; });
}

void FetchedBox::copy_async(const AnyPlace& to, const Int& row, const Int& first,
                            const Bool& is_wanted) const {
  if (box_) {
    return box_->copy_async(to, row, first, is_wanted & is_in_box(row, first), feed_.hint);
  }
  const GuardedOffset found = located(row, first);
  kiln::copy_async(to, Buffer<Number>(feed_.tensor), found.subscript, is_wanted & found.is_inside,
                   feed_.hint);
}

void FetchedBox::start(const StridedTile& stage, const Bool& is_wanted, Fill& rest) const {
  const Scope& s = holders_.s;
  const auto read_parts = [&](const Int& row, const Int& first, const Bool& exists) {
    std::vector<Number> parts;
    for (int k = 0; k < stage.vector_size(); k += lanes_) {
      parts.push_back(read(row, first + k, lanes_, is_wanted & exists));
    }
    return parts;
  };
  const int registers = held_registers(stage);
  if (registers > most_held_registers || s.target().is_cpu()) {
    return for_each_vector(holders_, stage, [&](const Int& row, const Int& first) {
      stage[{row, first}] = join(read_parts(row, first, s.constant(true, boolean)));
    });
  }
  for (const StageVector& own : unit_vectors(holders_, stage)) {
    if (registers == 0) {
      rest.copies.emplace_back([=, &s, box = *this] {
        s.if_(own.exists, [&] {
          box.copy_async(vector_at(stage, own.row, own.column), own.row.whole(), own.column,
                         is_wanted);
        });
      });
    } else { // Joining the parts now would wait for their loads.
      rest.stores.emplace_back(
          [=, &s, parts = read_parts(own.row.whole(), own.column, own.exists)] {
            s.if_(own.exists, [&] { vector_at(stage, own.row, own.column) = join(parts); });
          });
    }
  }
}

} // namespace kiln::detail
