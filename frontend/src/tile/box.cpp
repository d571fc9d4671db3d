// A subscript is computed only under the test of its coordinates. There it cannot overflow, and the
// passes can show that it fits 32 bits.
#include "frontend/src/tile/box.hpp"

#include "ir/src/fail.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail {

BoxAccess::BoxAccess(const Holders& holders, const TileMemory& memory, const Box& box)
    : holders_(holders), memory_(memory), corner_(box.corner.expand_origin(holders.s.builder())) {
  const std::size_t rank =
      memory.view ? memory.view->shape().size() : holders.s.builder().rank(memory.array);
  const std::size_t axes = box.shape.rows == 1 && rank == 1 ? 1 : box.shape.rank;
  if (memory.array.type().lanes != 1) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "tiles choose their own vectors; pass the tensor or the array with no vector size");
  }
  if (memory.array.type().space == Space::Local) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "each unit has a local array of its own, so it has no box; use a shared array");
  }
  if (corner_.size() != rank) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "this corner has {} coordinates, for memory of rank {}; give one for each axis",
         corner_.size(), rank);
  }
  if (axes > rank) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a box of {} does not fit memory of rank {}; a column becomes a row with transposed()",
         to_string(box.shape), rank);
  }
  if (box.ends.size() > axes) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a box of {} has {} ends; give at most one for each of its axes", to_string(box.shape),
         box.ends.size());
  }
  first_axis_ = rank - axes;
  for (const Int& end : box.ends.expand_origin(holders.s.builder())) {
    ends_.push_back(end);
  }
  for (const Int& coordinate : llvm::concat<const Int>(corner_, ends_)) {
    holders.context.require_agreement(coordinate, holders.at);
  }
  if (!memory.view) {
    lanes_ =
        std::min({int{holders.context.form_of(memory.array).lanes},
                  known_multiple(corner_.back().value()), box.shape.columns & -box.shape.columns,
                  ends_.size() == axes ? known_multiple(ends_.back().value()) : max_lanes});
  }
}

LaunchForm::TensorForm BoxAccess::form() const {
  return memory_.view ? LaunchForm::TensorForm{.lanes = 1}
                      : holders_.context.form_of(memory_.array);
}

bool BoxAccess::suits_tma() const {
  return ends_.empty() && form().is_mappable &&
         known_multiple(corner_.back().value()) * size_of(dtype()) >= swizzle_piece_bytes;
}

std::vector<Int> BoxAccess::coords_of(const Int& row, const Int& column) const {
  std::vector<Int> coords;
  for (std::size_t axis = 0; axis + 1 < corner_.size(); ++axis) {
    coords.push_back(axis == first_axis_ ? corner_[axis] + row : corner_[axis]);
  }
  coords.push_back(corner_.back() + column);
  return coords;
}

Bool BoxAccess::is_inside(const std::vector<Int>& coords, const Bool& is_wanted) const {
  std::vector<Bool> tests{is_wanted};
  for (std::size_t i = 0; i < ends_.size(); ++i) {
    tests.push_back(tests.back() & (coords[first_axis_ + i] < ends_[i]));
  }
  if (memory_.view) {
    return tests.back() & memory_.view->contains(coords);
  }
  for (int axis = 0; const Int& coord : coords) {
    const Bool is_within = (coord >= 0) & (coord < Buffer<Number>(memory_.array).shape(axis++));
    tests.push_back(tests.back() & is_within);
  }
  return tests.back();
}

Int BoxAccess::subscript(const std::vector<Int>& coords) const {
  const Buffer<Number> tensor(memory_.array);
  std::vector<Int> sums{holders_.constant(0)};
  for (int axis = 0; axis < std::ssize(coords); ++axis) {
    const bool is_dense = lanes_ > 1 && axis + 1 == std::ssize(coords);
    sums.push_back(sums.back() + (is_dense ? coords[axis] : coords[axis] * tensor.stride(axis)));
  }
  return sums.back();
}

Element BoxAccess::element(const std::vector<Int>& coords) const {
  return memory_.view ? memory_.view->element(coords)
                      : Element(memory_.array, term(subscript(coords), holders_.at));
}

Number BoxAccess::read(const Int& row, const Int& column, int count, const Bool& is_wanted,
                       const Number& fill) const {
  const Scope& s = holders_.s;
  const int lanes = std::min(lanes_, count);
  std::vector<Number> parts;
  for (int k = 0; k < count; k += lanes) {
    const std::vector<Int> coords = coords_of(row, column + k);
    const Bool is_read = is_inside(coords, is_wanted);
    parts.push_back(s.guard(is_read, splat(fill, lanes), [&] {
      const Element first = element(coords);
      return Number(lanes == 1
                        ? first.load()
                        : s.builder().append(Op::LoadVector, {first.array(), first.index()},
                                             {.type = {.lanes = lanes}, .attributes = {0, 1}}));
    }));
  }
  return join(parts);
}

void BoxAccess::write(const Int& row, const Int& column, const Number& run,
                      const Bool& is_wanted) const {
  const Scope& s = holders_.s;
  const int lanes = std::min(lanes_, run.vector_size());
  for (int k = 0; k < run.vector_size(); k += lanes) {
    const std::vector<Int> coords = coords_of(row, column + k);
    const Number part = lanes == run.vector_size() ? run : lane_slice(run, k, k + lanes);
    s.if_(is_inside(coords, is_wanted), [&] {
      const Element first = element(coords);
      if (lanes == 1) {
        first.store(term(part, holders_.at));
      } else {
        s.builder().append(Op::StoreVector, {first.array(), first.index(), part.value()},
                           {.attributes = {0, 1}});
      }
    });
  }
}

void BoxAccess::update(Op op, const Int& row, const Int& column, const Number& run,
                       const Bool& is_wanted) const {
  for (int k = 0; k < run.vector_size(); ++k) {
    const std::vector<Int> coords = coords_of(row, column + k);
    holders_.s.if_(is_inside(coords, is_wanted), [&] {
      const Element target = element(coords);
      target.atomic(op, {term(lane(run, k), holders_.at)}, MemoryOrder::Relaxed,
                    MemoryScope::Device);
    });
  }
}

void BoxAccess::copy_async(const AnyPlace& to, const Int& row, const Int& column,
                           const Bool& is_wanted, CacheHint hint) const {
  const std::vector<Int> coords = coords_of(row, column);
  holders_.s
      .if_(is_inside(coords, is_wanted),
           [&] {
             kiln::copy_async(to, Buffer<Number>(memory_.array), subscript(coords), true, hint);
           })
      .else_([&] { to.store({0, holders_.at}); });
}

} // namespace kiln::detail
