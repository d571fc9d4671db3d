// Checks each cell that a run of bytes covers.
#include "runtime/src/backends/sim/bulk_access.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/types/dtype_table.hpp"
#include "runtime/src/backends/sim/report.hpp"

#include <cstring>

namespace kiln::detail::sim {
namespace {

/// An element in memory, as a register holds it.
std::uint64_t bits_at(const std::byte* element, StorageType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  return extend(bits, info(dtype));
}

} // namespace

BulkAccess::BulkAccess(Registers& registers, ValueId id, std::size_t unit, UnitId actor,
                       const Array& array)
    : registers_(registers), trace_{.unit = actor, .time = registers.grid().now, .instruction = id},
      unit_(registers.id_of(unit)), array_(array) {}

bool BulkAccess::read(std::int64_t offset, std::span<std::byte> to) const {
  check_order(offset, to.size(), Touch::Read);
  std::copy_n(array_.data + offset, to.size(), to.begin());
  return is_written(offset, to.size());
}

void BulkAccess::write(std::int64_t offset, std::span<const std::byte> from) const {
  check_order(offset, from.size(), Touch::Write);
  put(offset, from);
}

bool BulkAccess::add(std::int64_t offset, std::span<const std::byte> from) const {
  check_order(offset, from.size(), Touch::AtomicWrite);
  const bool had_values = is_written(offset, from.size());
  const StorageType dtype = registers_.type_of(array_.declaration).dtype;
  const std::size_t size = size_of(dtype);
  for (std::size_t at = 0; at < from.size(); at += size) {
    const std::uint64_t old = bits_at(array_.data + offset + at, dtype);
    const std::uint64_t addend = bits_at(&from[at], dtype);
    std::uint64_t sum = 0;
    evaluate(Op::Add, dtype, dtype, {.result = {&sum, 1}, .operands = {&old, &addend, &addend}});
    put(offset + static_cast<std::int64_t>(at), std::as_bytes(std::span(&sum, 1)).first(size));
  }
  return had_values;
}

bool BulkAccess::is_written(std::int64_t offset, std::size_t bytes) const {
  const std::span<const std::byte> from(array_.data + offset, bytes);
  if (array_.written->is_complete() || array_.written->has(from)) {
    return true;
  }
  if (GridContext& grid = registers_.grid(); !grid.early_read) {
    std::int64_t first = 0;
    while (array_.written->has(from.subspan(first, 1))) {
      ++first;
    }
    grid.early_read = unwritten_fault(grid, trace_.instruction, unit_,
                                      {array_.declaration, (offset + first) / array_.vector_bytes});
  }
  return false;
}

void BulkAccess::put(std::int64_t offset, std::span<const std::byte> from) const {
  const std::span<std::byte> to(array_.data + offset, from.size());
  registers_.grid().changes += std::ranges::equal(from, to) ? 0 : 1;
  std::ranges::copy(from, to.begin());
  array_.written->add(to);
}

void BulkAccess::check_order(std::int64_t offset, std::size_t bytes, Touch touch) const {
  if (array_.shadow == nullptr) {
    return;
  }
  const Ordering& ordering = registers_.cluster().ordering;
  const Op op = registers_.function()[trace_.instruction].op;
  const bool needs_fence = op == Op::Wgmma || is_tma_copy(op);
  const bool can_be_fenced = !is_tensor(registers_.type_of(array_.declaration));
  const Probe probe{.trace = trace_, .unit = unit_, .touch = touch, .address = nullptr};
  const std::int64_t cell_bytes = array_.vector_bytes / array_.cells;
  const std::int64_t end = offset + static_cast<std::int64_t>(bytes);
  for (std::int64_t at = offset - (offset % cell_bytes); at < end; at += cell_bytes) {
    const auto cell = static_cast<std::size_t>(array_.first_cell + (at / cell_bytes));
    const ArrayElement touched{array_.declaration, at / array_.vector_bytes};
    const Trace* const found = needs_fence ? array_.shadow->find_plain_write(cell) : nullptr;
    const Trace write = found == nullptr ? Trace{} : *found; // The visit may replace it.
    if (const Trace* rival = array_.shadow->visit(cell, probe, ordering)) {
      throw race_fault(registers_.grid(), ordering, probe, touched, *rival);
    }
    if (found != nullptr && !(can_be_fenced && ordering.is_fenced(write.unit, write.time, unit_))) {
      throw unfenced_fault(registers_.grid(), probe, touched, write);
    }
  }
}

void pack_lanes(Registers& registers, ValueId id, std::size_t unit, std::span<std::byte> bytes) {
  const Type type = registers.type_of(id);
  const std::size_t size = size_of(type.dtype);
  for (int lane = 0; lane < type.lanes; ++lane) {
    std::memcpy(&bytes[lane * size], &registers.row(id, lane)[unit], size);
  }
}

void unpack_lanes(Registers& registers, ValueId id, std::size_t unit,
                  std::span<const std::byte> bytes) {
  const Type type = registers.type_of(id);
  const std::size_t size = size_of(type.dtype);
  for (int lane = 0; lane < type.lanes; ++lane) {
    registers.row(id, lane)[unit] = bits_at(&bytes[lane * size], type.dtype);
  }
}

std::int64_t shared_address(const Code& code, const Array& array, std::int64_t index) {
  return static_cast<std::int64_t>(code.signature.position[index_of(array.declaration)]) +
         (index * array.vector_bytes);
}

} // namespace kiln::detail::sim
