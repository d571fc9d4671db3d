// Moves tiles between registers and boxes of tensors, views or shared memory.
#pragma once

#include <kiln/frontend/strided_tile.hpp>
#include <kiln/frontend/tile.hpp>

namespace kiln {

/// A part of a tensor or a view. It may hang over any edge. All of a team names the same box.
struct Box {
  /// A coordinate for each axis of the tensor.
  Coords corner;
  /// It spans the tensor's last two axes, or the last one.
  TileShape shape;
  /// More bounds, in the tensor's coordinates, such as a sequence's end. The first is for the box's
  /// first axis, and a second for its second. What lies at or past one counts as outside.
  Coords ends{};
};

namespace detail {

/// A parameter that takes a tensor, a shared array or a view, whatever its kind.
struct TileMemory {
  template <class H> TileMemory(const Buffer<H>& tensor) : array(tensor.value()) {}
  template <class H>
  TileMemory(const View<H>& given) : array(given.mapping().array()), view(given.mapping()) {}
  template <class H> TileMemory(const Shared<H>& shared) : TileMemory(View<H>(shared)) {}

  ir::Value array;
  std::optional<Mapping> view;
};

/// A parameter that takes a box, or only its corner, for a box of the tile's own shape.
struct TilePlace {
  TilePlace(const Box& box) : corner(box.corner), shape(box.shape), ends(box.ends) {}
  TilePlace(Coords given) : corner(std::move(given)) {}
  TilePlace(std::initializer_list<Operand<Kind::Int>> given) : corner(given) {}

  Coords corner;
  std::optional<TileShape> shape;
  Coords ends{};
};

KILN_API void update_atomically(ir::Op op, const TileMemory& to, const TilePlace& place,
                                const Tile& tile, Location at);

} // namespace detail

/// The elements of a box. Those outside the tensor are `fill`, and are not loaded.
[[nodiscard]] KILN_API Tile load(const detail::TileMemory& from, const Box& box,
                                 Operand<Kind::Number> fill = 0);

/// A load into the shape and the layout of another tile. `place` is a corner, or a Box of that
/// shape.
[[nodiscard]] KILN_API Tile load_like(const Tile& like, const detail::TileMemory& from,
                                      const detail::TilePlace& place,
                                      Operand<Kind::Number> fill = 0);

/// A load whose rows come from anywhere: row i is the box's row `rows[i]`. `rows` is a column or a
/// single axis of integers, with one for each row of the box.
[[nodiscard]] KILN_API Tile gather(const detail::TileMemory& from, const Box& box, const Tile& rows,
                                   Operand<Kind::Number> fill = 0);

/// Stores the elements that lie inside the tensor, each once. `place` is a corner, or a Box that
/// the tile broadcasts to. The team's later loads of tiles see them, and unit-level code does
/// after a barrier.
KILN_API void store(const detail::TileMemory& to, const detail::TilePlace& place, const Tile& tile,
                    Location at = Location::current());

/// A `store` with a promise: no unit of the kernel reads or writes these elements afterwards, nor
/// tells another of them. It may then go through TMA, whatever else the kernel does. If it does,
/// and `is_streamed`, they are the first to leave L2.
KILN_API void store_final(const detail::TileMemory& to, const detail::TilePlace& place,
                          const Tile& tile, Operand<Kind::Bool> is_streamed = false);

/// Each of these updates the elements that `store` would write, with one relaxed atomic for each.
inline void atomic_add(const detail::TileMemory& to, const detail::TilePlace& place,
                       const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicAdd, to, place, tile, at);
}
inline void atomic_min(const detail::TileMemory& to, const detail::TilePlace& place,
                       const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicMin, to, place, tile, at);
}
inline void atomic_max(const detail::TileMemory& to, const detail::TilePlace& place,
                       const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicMax, to, place, tile, at);
}
inline void atomic_and(const detail::TileMemory& to, const detail::TilePlace& place,
                       const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicAnd, to, place, tile, at);
}
inline void atomic_or(const detail::TileMemory& to, const detail::TilePlace& place,
                      const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicOr, to, place, tile, at);
}
inline void atomic_xor(const detail::TileMemory& to, const detail::TilePlace& place,
                       const Tile& tile, Location at = Location::current()) {
  detail::update_atomically(ir::Op::AtomicXor, to, place, tile, at);
}

/// A tile in shared memory, which the whole team can read. It is what a product takes, and what a
/// pipeline gives.
class KILN_API SharedTile {
public:
  /// `memory` is padded with zeros to whole blocks of 16 lines by 32 bytes.
  /// If there is an `is_stale`, it says when the memory no longer holds the tile.
  SharedTile(StridedTile memory, TileShape shape, std::shared_ptr<const bool> is_stale = {})
      : memory_(std::move(memory)), shape_(shape), is_stale_(std::move(is_stale)) {}

  [[nodiscard]] TileShape shape() const { return shape_; }
  [[nodiscard]] StorageType dtype() const { return memory_.dtype(); }
  /// The same memory, with rows and columns swapped.
  [[nodiscard]] SharedTile transposed() const {
    return {memory_.transposed(), {shape_.columns, shape_.rows}, is_stale_};
  }
  /// For unit-level code. Throws if it is a pipeline's, and its step is over.
  [[nodiscard]] const StridedTile& memory(Location at = Location::current()) const;

private:
  StridedTile memory_;
  TileShape shape_;
  std::shared_ptr<const bool> is_stale_;
};

/// Copies a tile to new shared memory.
[[nodiscard]] KILN_API SharedTile share(const Tile& tile, Location at = Location::current());

/// Copies a shared tile to registers.
[[nodiscard]] KILN_API Tile load(const SharedTile& from, Location at = Location::current());
/// The same, into the layout of a tile of its shape.
[[nodiscard]] KILN_API Tile load_like(const Tile& like, const SharedTile& from,
                                      Location at = Location::current());
/// One of its rows, in the layout of each row of `like`.
[[nodiscard]] KILN_API Tile load_row(const Tile& like, const SharedTile& from, int row,
                                     Location at = Location::current());

} // namespace kiln
