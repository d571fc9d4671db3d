// Tensor maps, and the copies through them.
#include "frontend/src/hardware/tma_copy.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/tensor_map.hpp>

#include <numeric>

namespace kiln {
namespace {

ir::Value declare_map(const ir::Value& tensor, std::vector<std::int64_t> box, Swizzle swizzle,
                      std::int64_t remainder, Location at) {
  if (box.empty() || box.size() > detail::BoxGeometry::max_rank) {
    fail(ErrorKind::InvalidKernel, at, "a box has 1 to 5 extents, not {}", box.size());
  }
  box.resize(detail::BoxGeometry::max_rank);
  box.insert(box.begin(), static_cast<std::int64_t>(swizzle));
  box.push_back(remainder);
  return tensor.builder().append(ir::Op::TensorMap, {tensor}, {.attributes = std::move(box)}, at);
}

} // namespace

TensorMap::TensorMap(const ir::Value& tensor, const std::vector<std::int64_t>& box, Swizzle swizzle,
                     Rows rows, Location at)
    : map_(declare_map(tensor, box, swizzle, static_cast<std::int64_t>(rows), at)),
      rank_(box.size()),
      box_bytes_(std::accumulate(box.begin(), box.end(),
                                 static_cast<std::int64_t>(size_of(map_.type().dtype)),
                                 std::multiplies{})) {}

void TensorMap::load(const detail::AnyPlace& to, const Corner& corner, const Mbarrier& done,
                     CacheHint hint) const {
  append(ir::Op::TmaLoad, to, corner, &done, nullptr, hint);
}

void TensorMap::multicast(const detail::AnyPlace& to, const Corner& corner, const Mbarrier& done,
                          Operand<Kind::Int> cubes, CacheHint hint) const {
  append(ir::Op::TmaLoad, to, corner, &done, &cubes, hint);
}

void TensorMap::store(const detail::AnyPlace& from, const Corner& corner, CacheHint hint) const {
  append(ir::Op::TmaStore, from, corner, nullptr, nullptr, hint);
}

void TensorMap::add(const detail::AnyPlace& from, const Corner& corner, CacheHint hint) const {
  append(ir::Op::TmaAdd, from, corner, nullptr, nullptr, hint);
}

void TensorMap::append(ir::Op op, const detail::Element& place, const Corner& corner,
                       const Mbarrier* done, const detail::Term* cubes, CacheHint hint) const {
  if (corner.size() != rank_) { // The IR would take one more for the cubes.
    fail(ErrorKind::InvalidKernel, place.location(),
         "a corner has a coordinate for each axis; give {}, not {}", rank_, corner.size());
  }
  detail::append_tma_copy(op, map_, place, corner, done, cubes, hint);
}

void detail::append_tma_copy(ir::Op op, const ir::Value& map, const Element& place,
                             std::span<const Operand<Kind::Int>> position, const Mbarrier* done,
                             const Term* cubes, CacheHint hint) {
  const ir::Builder builder = map.builder();
  std::vector operands{place.array(), place.index(), map};
  if (done != nullptr) {
    operands.insert(operands.end(), {done->element().array(), done->element().index()});
  }
  for (const Term& coordinate : position) {
    operands.push_back(coordinate.expand(builder, index_type));
  }
  if (cubes != nullptr) {
    operands.push_back(cubes->expand(builder, index_type));
  }
  builder.append(op, operands, {.attributes = {static_cast<std::int64_t>(hint)}}, place.location());
}

void detail::expand_bulk_copy(const Element& shared, const Element& tensor, std::int64_t count,
                              const Mbarrier* done, CacheHint hint) {
  std::vector operands{shared.array(), shared.index(), tensor.array(), tensor.index()};
  if (done != nullptr) {
    operands.insert(operands.end(), {done->element().array(), done->element().index()});
  }
  shared.array().builder().append(done != nullptr ? ir::Op::BulkLoad : ir::Op::BulkStore, operands,
                                  {.attributes = {static_cast<std::int64_t>(hint), count}},
                                  shared.location());
}

void commit_stores(const Scope& s, Location at) { s.builder().append(ir::Op::TmaCommit, {}, at); }

void wait_for_stores(const Scope& s, StoreProgress until, int pending, Location at) {
  s.builder().append(ir::Op::TmaWait, {},
                     {.attributes = {pending, static_cast<std::int64_t>(until)}}, at);
}

void proxy_fence(const Scope& s, Location at) { s.builder().append(ir::Op::ProxyFence, {}, at); }

} // namespace kiln
