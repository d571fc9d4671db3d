// A box is loaded in panels as wide as its swizzle, and a shared one in a part for each cube.
#include "frontend/src/tile/box_loads.hpp"

#include "frontend/src/tile/staged_store.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>

namespace kiln::detail {

BoxLoads::BoxLoads(const Feed::Fields& feed, Swizzle swizzle, int sharers)
    : feed_(feed), tensor_(feed.tensor),
      width_(line_bytes(swizzle) / static_cast<int>(size_of(tensor_.dtype()))), sharers_(sharers) {
  if (!feed.window.empty()) {
    windows_.emplace(tensor_, feed.window, feed.shape.rows, width_, swizzle);
    return;
  }
  std::vector<std::int64_t> box(tensor_.rank() - 2, 1);
  box.insert(box.end(), {part_rows(), width_});
  whole_.emplace(tensor_, box, swizzle);
  if (feed.skips_outer_rows) {
    remainder_.emplace(TensorMap::remainder(tensor_, box, swizzle));
  }
}

Int BoxLoads::rows_of_remainder() const { return modulo(tensor_.shape(-2) - 1, part_rows()) + 1; }

Bool BoxLoads::is_remainder(const std::vector<Int>& corner, const Int& part) const {
  return corner.end()[-2] + (part * part_rows()) == tensor_.shape(-2) - rows_of_remainder();
}

Int BoxLoads::bytes(const Holders& holders, const std::vector<Int>& corner) const {
  std::vector rows{holders.constant(feed_.shape.rows)};
  for (int part = 0; remainder_ && part < sharers_; ++part) {
    rows.push_back(rows.back() - select(is_remainder(corner, holders.constant(part)),
                                        part_rows() - rows_of_remainder(), 0));
  }
  return rows.back() * (feed_.shape.columns * static_cast<int>(size_of(tensor_.dtype())));
}

std::vector<TensorMap::Corner> BoxLoads::panels(const std::vector<Int>& corner,
                                                const Int& part) const {
  const std::size_t last = corner.size() - feed_.window.size() - 1;
  std::vector<TensorMap::Corner> all;
  for (int left = 0; left < feed_.shape.columns; left += width_) {
    TensorMap::Corner& at = all.emplace_back();
    for (std::size_t axis = 0; axis + 1 < last; ++axis) {
      at.emplace_back(tma_coordinate(corner[axis]));
    }
    at.emplace_back(tma_coordinate(corner[last - 1] + (part * part_rows())));
    at.emplace_back(tma_coordinate(corner[last] + left));
  }
  return all;
}

void BoxLoads::load_part(const Holders& holders, const std::vector<Int>& corner, const Int& part,
                         const StridedTile& to, const Mbarrier& full, Receivers receivers) const {
  const StridedTile place = to.part({part, 0}, part_rows(), feed_.shape.columns);
  const auto load_through = [&](const std::optional<TensorMap>& map) {
    for (int panel = 0; const TensorMap::Corner& at : panels(corner, part)) {
      receivers == Receivers::Sharers
          ? map.value().multicast(place.panel(panel), at, full, (1 << sharers_) - 1)
          : map.value().load(place.panel(panel), at, full);
      ++panel;
    }
  };
  if (!remainder_) {
    return load_through(whole_);
  }
  holders.s.if_(is_remainder(corner, part), [&] { load_through(remainder_); }).else_([&] {
    load_through(whole_);
  });
}

void BoxLoads::load(const Holders& holders, const std::vector<Int>& corner, const StridedTile& to,
                    const Mbarrier& full) const {
  if (windows_) {
    const Im2colMap::Corner tap(corner.end() - std::ssize(feed_.window), corner.end());
    for (int panel = 0; const TensorMap::Corner& at : panels(corner, holders.constant(0))) {
      windows_->load(to.panel(panel++), at, tap, full);
    }
    return;
  }
  const auto load_alone = [&] {
    for (int part = 0; part < sharers_; ++part) {
      load_part(holders, corner, holders.constant(part), to, full, Receivers::OwnCube);
    }
  };
  const auto load_for_all = [&] {
    load_part(holders, corner, holders.context.own_cube(), to, full, Receivers::Sharers);
  };
  if (sharers_ == 1) {
    load_alone();
  } else if (holders.context.settings().has_pairs) {
    holders.s.if_(holders.context.has_partner(), load_for_all).else_(load_alone);
  } else {
    load_for_all();
  }
}

} // namespace kiln::detail
