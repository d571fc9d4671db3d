// TMA: one unit has a whole box of a tensor, or a run of its vectors, copied to or from shared
// memory. It needs `Feature::Tma`.
#pragma once

#include <kiln/frontend/barriers.hpp>

#include <vector>

namespace kiln {

/// A tensor, and the shape of the boxes that are copied. Each launch encodes it as an argument, and
/// throws unless `allows_tma_load`, and if it stores, `allows_tma_store`.
///
/// A box lies in shared memory in row-major order, and starts at a multiple of 8 of its swizzle's
/// lines. Its corner lies at a multiple of 16 bytes along the last axis, and may be outside.
class KILN_API TensorMap {
public:
  using Corner = std::vector<Operand<Kind::Int>>;

  /// `box` has an extent up to 256 for each axis. Its rows are as wide as the swizzle's lines, or
  /// with none, any multiple of 16 bytes.
  template <class H>
  TensorMap(const detail::Buffer<H>& tensor, const std::vector<std::int64_t>& box,
            Swizzle swizzle = Swizzle::None, Location at = Location::current())
      : TensorMap(tensor.value(), box, swizzle, Rows::All, at) {}

  /// A map for loading the last box, where such boxes cover the tensor's rows. A load brings only
  /// the rows that this box has inside, `(rows - 1) % box_rows + 1`, and counts only their bytes.
  /// The box's other rows may then hold anything. Zeros from outside cost L2 more than data does.
  template <class H>
  static TensorMap remainder(const detail::Buffer<H>& tensor, const std::vector<std::int64_t>& box,
                             Swizzle swizzle = Swizzle::None, Location at = Location::current()) {
    return {tensor.value(), box, swizzle, Rows::Remainder, at};
  }

  /// What the load of a whole box brings to its mbarrier, wherever that lies.
  [[nodiscard]] std::int64_t box_bytes() const { return box_bytes_; }

  /// Starts to copy a box to `to` and the vectors after it, with zeros for what is outside the
  /// tensor. The hint may be `Streaming` or `Keep`, for L2.
  void load(const detail::AnyPlace& to, const Corner& corner, const Mbarrier& done,
            CacheHint hint = CacheHint::Default) const;

  /// A `load` into several cubes, at the same place and mbarrier in each. Bit i of `cubes` stands
  /// for the one whose `cube_pos_in_cluster` is i.
  void multicast(const detail::AnyPlace& to, const Corner& corner, const Mbarrier& done,
                 Operand<Kind::Int> cubes, CacheHint hint = CacheHint::Default) const;

  /// Starts to copy a box to the tensor, less what is outside. No coordinate may be negative.
  void store(const detail::AnyPlace& from, const Corner& corner,
             CacheHint hint = CacheHint::Default) const;

  /// A `store` that adds each element to the tensor's, as a relaxed atomic does. It takes f16,
  /// bf16, f32, i32, u32 and u64.
  void add(const detail::AnyPlace& from, const Corner& corner,
           CacheHint hint = CacheHint::Default) const;

private:
  enum class Rows : std::uint8_t { All, Remainder };

  TensorMap(const ir::Value& tensor, const std::vector<std::int64_t>& box, Swizzle swizzle,
            Rows rows, Location at);

  void append(ir::Op op, const detail::Element& place, const Corner& corner, const Mbarrier* done,
              const detail::Term* cubes, CacheHint hint) const;

  ir::Value map_;
  std::size_t rank_;
  std::int64_t box_bytes_;
};

namespace detail {

/// `done` is null for a store.
KILN_API void expand_bulk_copy(const Element& shared, const Element& tensor, std::int64_t count,
                               const Mbarrier* done, CacheHint hint);

} // namespace detail

/// Starts to copy `count` vectors of 16 bytes, from `from[index]` on, to `to` and the vectors after
/// it. It needs no map. `done` counts the bytes.
template <class H>
void bulk_load(const detail::AnyPlace& to, const detail::Buffer<H>& from, Operand<Kind::Int> index,
               std::int64_t count, const Mbarrier& done, CacheHint hint = CacheHint::Default) {
  detail::expand_bulk_copy(to, detail::Element(from.value(), index), count, &done, hint);
}

/// Starts such a copy the other way. It is committed and awaited as the store of a box is.
template <class H>
void bulk_store(const Out<H>& to, Operand<Kind::Int> index, const detail::AnyPlace& from,
                std::int64_t count, CacheHint hint = CacheHint::Default) {
  detail::expand_bulk_copy(from, detail::Element(to.value(), index), count, nullptr, hint);
}

/// How far a store must have come.
enum class StoreProgress : std::uint8_t {
  Written, ///< The tensor has the box.
  Read,    ///< The shared memory is free again. A cube must wait for this before it ends.
};

/// Makes a group of the stores that the unit has started since its last.
KILN_API void commit_stores(const Scope& s, Location at = Location::current());

/// Waits until all but the unit's newest `pending` groups have come that far.
KILN_API void wait_for_stores(const Scope& s, StoreProgress until, int pending = 0,
                              Location at = Location::current());

/// Lets TMA and `wgmma` see what units have written to shared memory. It goes after the writes,
/// and before the barrier that the unit which starts the copy or the product then passes.
KILN_API void proxy_fence(const Scope& s, Location at = Location::current());

} // namespace kiln
