// How a loader has TMA bring one feed's boxes.
#pragma once

#include "frontend/src/tile/holders.hpp"

#include <kiln/frontend/im2col_map.hpp>
#include <kiln/frontend/pipeline.hpp>
#include <kiln/frontend/tensor_map.hpp>

namespace kiln::detail {

class BoxLoads {
public:
  /// Declares the maps. The `sharers` of each box are this cube, or all of its cluster.
  BoxLoads(const Feed::Fields& feed, Swizzle swizzle, int sharers);

  /// What the box at a corner brings to this cube's mbarrier.
  [[nodiscard]] Int bytes(const Holders& holders, const std::vector<Int>& corner) const;
  void load(const Holders& holders, const std::vector<Int>& corner, const StridedTile& to,
            const Mbarrier& full) const;

private:
  enum class Receivers : std::uint8_t { OwnCube, Sharers };

  /// Each sharer loads one part of a box's rows.
  [[nodiscard]] int part_rows() const { return feed_.shape.rows / sharers_; }
  [[nodiscard]] Int rows_of_remainder() const;
  /// Whether a part is the one that the map of the remainder brings.
  [[nodiscard]] Bool is_remainder(const std::vector<Int>& corner, const Int& part) const;
  /// The corner of each of a part's panels.
  [[nodiscard]] std::vector<TensorMap::Corner> panels(const std::vector<Int>& corner,
                                                      const Int& part) const;
  /// Loads a part for all the sharers, or for this cube alone.
  void load_part(const Holders& holders, const std::vector<Int>& corner, const Int& part,
                 const StridedTile& to, const Mbarrier& full, Receivers receivers) const;

  const Feed::Fields& feed_;
  Buffer<Number> tensor_;
  /// The elements in a panel's line.
  int width_;
  int sharers_;
  std::optional<TensorMap> whole_;
  std::optional<TensorMap> remainder_;
  std::optional<Im2colMap> windows_;
};

} // namespace kiln::detail
