// The persistent walk: each cube takes every so many of a tensor's tiles.
#pragma once

#include "frontend/src/tile/holders.hpp"

namespace kiln::detail {

class PersistentWalk {
public:
  using Visit = std::function<void(const std::vector<Int>&, const Int&, const Int&)>;

  /// Throws unless the tensor has two axes or more.
  PersistentWalk(const Holders& holders, const ir::Value& tensor, TileShape shape);

  /// Appends the loop, and adds it to the context's survey.
  void expand(const Visit& visit) const;

private:
  [[nodiscard]] Int tiles_along(int axis, int extent) const;
  [[nodiscard]] Int corner_of(const Int& tile, int extent) const;

  const Holders& holders_;
  Buffer<Number> tensor_;
  TileShape shape_;
  /// Tiles are counted in 32 bits wherever elements are, since the walk divides.
  StorageType dtype_;
  Int down_;
  Int across_;
};

} // namespace kiln::detail
