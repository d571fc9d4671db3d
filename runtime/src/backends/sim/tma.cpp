// A box passes through a buffer in row-major order. What lies outside the tensor is zero there.
#include "runtime/src/backends/sim/tma.hpp"

#include "ir/src/ops/window.hpp"
#include "runtime/src/backends/sim/bulk_access.hpp"
#include "runtime/src/backends/sim/counted_barriers.hpp"
#include "runtime/src/backends/sim/locate.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

/// The cube must not end before the agent has finished with its shared memory.
void note_visit(Registers& registers, ValueId copy, CubeContext& host, UnitId agent) {
  host.visits.insert_or_assign(
      agent, Trace{.unit = agent, .time = registers.grid().now, .instruction = copy});
}

bool run_bulk_copy(Registers& registers, ValueId id, std::size_t unit) {
  const Instruction& copy = registers.function()[id];
  const auto subscripts = subscripts_of(registers.function(), copy);
  const Element shared = locate(registers, id, Mask{1} << unit, subscripts.front())[unit];
  const Element tensor = locate(registers, id, Mask{1} << unit, subscripts.back())[unit];
  std::vector<std::byte> bytes(subscripts.front().vectors * swizzle_piece_bytes);
  const auto move = [&](const Element& from, UnitId reader, const Element& to, UnitId writer) {
    const bool is_written = BulkAccess(registers, id, unit, reader, *from.array)
                                .read(from.index * swizzle_piece_bytes, bytes);
    BulkAccess(registers, id, unit, writer, *to.array).write(to.index * swizzle_piece_bytes, bytes);
    note_visit(registers, id, registers.cube(), reader);
    return is_written;
  };
  if (copy.op == Op::BulkStore) {
    return move(shared, agent_of(Engine::StoreReads, registers.id_of(unit)), tensor,
                agent_of(Engine::StoreWrites, registers.id_of(unit)));
  }
  MbarrierState& mbarrier = mbarrier_of_load(registers, id, unit, registers.cube());
  const bool is_written = move(tensor, mbarrier.agent, shared, mbarrier.agent);
  land_bytes(registers, id, unit, mbarrier, std::ssize(bytes));
  return is_written;
}

class BoxCopy {
public:
  BoxCopy(Registers& registers, ValueId id, std::size_t unit)
      : registers_(registers), id_(id), unit_(unit), copy_(registers.function()[id]),
        operands_(registers.function(), copy_), map_(copy_.operands[TmaOperands::map]),
        box_(registers.function(), registers.function()[map_]),
        mapped_(registers.grid().run.maps[registers.code()[map_].place]),
        tensor_(registers.grid()
                    .tensors[registers.code()[registers.function()[map_].operands[0]].place]),
        start_(locate(registers, id, Mask{1} << unit,
                      subscripts_of(registers.function(), copy_)[0])[unit]),
        buffer_(static_cast<std::size_t>(box_.bytes())) {
    require_turn(registers, id, unit);
    check_start();
    read_corner();
    if (!box_.window.empty()) {
      check_first_pixel();
      read_tap();
    }
    for (std::int64_t row = 0; row < box_.bytes() / box_.row_bytes(); ++row) {
      if (is_brought(row)) {
        brought_bytes_ += box_.row_bytes();
      } else { // A NaN in every float dtype, so that a use of it shows.
        std::ranges::fill(std::span(buffer_).subspan(row * box_.row_bytes(), box_.row_bytes()),
                          std::byte{0xff});
      }
    }
  }

  bool load() {
    bool is_written = true;
    for_each_unit(receivers(), [&](std::size_t rank) {
      CubeContext& host = find_cube(registers_, id_, unit_, Scalar(rank));
      MbarrierState& mbarrier = mbarrier_of_load(registers_, id_, unit_, host);
      const BulkAccess from = bulk_access(mbarrier.agent, tensor_);
      for_each_row([&](std::int64_t offset, std::span<std::byte> bytes) {
        is_written = from.read(offset, bytes) && is_written;
      });
      const BulkAccess to =
          bulk_access(mbarrier.agent, host.shared[registers_.code()[copy_.operands[0]].place]);
      for_each_piece(
          [&](std::int64_t offset, std::span<std::byte> bytes) { to.write(offset, bytes); });
      note_visit(registers_, id_, host, mbarrier.agent);
      land_bytes(registers_, id_, unit_, mbarrier, brought_bytes_);
    });
    return is_written;
  }

  bool store() {
    const UnitId reader = agent_of(Engine::StoreReads, registers_.id_of(unit_));
    const BulkAccess from = bulk_access(reader, *start_.array);
    bool is_written = true;
    for_each_piece([&](std::int64_t offset, std::span<std::byte> bytes) {
      is_written = from.read(offset, bytes) && is_written;
    });
    note_visit(registers_, id_, registers_.cube(), reader);
    const BulkAccess to =
        bulk_access(agent_of(Engine::StoreWrites, registers_.id_of(unit_)), tensor_);
    for_each_row([&](std::int64_t offset, std::span<std::byte> bytes) {
      if (copy_.op == Op::TmaAdd) {
        is_written = to.add(offset, bytes) && is_written;
      } else {
        to.write(offset, bytes);
      }
    });
    return is_written;
  }

private:
  [[noreturn]] void fault(std::string_view what) const { registers_.fault(id_, unit_, what); }

  [[nodiscard]] BulkAccess bulk_access(UnitId agent, const Array& array) const {
    return {registers_, id_, unit_, agent, array};
  }

  [[nodiscard]] bool is_brought(std::int64_t row) const {
    return !box_.is_remainder || row < remainder_rows(mapped_.shape[-2], box_.extents.end()[-2]);
  }

  void check_start() const {
    const std::int64_t offset = start_.index * start_.array->vector_bytes;
    if (offset % box_.alignment() != 0) {
      fault(fmt::format(
          "puts a box {} bytes into its array; with this swizzle, that must be a multiple of {}",
          offset, box_.alignment()));
    }
  }

  void read_corner() {
    for (const ValueId coordinate : operands_.coordinates) {
      const std::int64_t value = registers_.integer(coordinate, unit_);
      if (!std::in_range<std::int32_t>(value) || (value < 0 && copy_.op != Op::TmaLoad)) {
        fault(fmt::format(
            "starts a box at the coordinate {}; each must fit an i32, and those of a store "
            "cannot be negative",
            value));
      }
      corner_.push_back(value);
    }
    if (corner_[-1] * box_.element_bytes % swizzle_piece_bytes != 0) {
      fault(
          fmt::format("starts a box at {} along the last axis; that must be a multiple of 16 bytes",
                      corner_[-1]));
    }
  }

  [[nodiscard]] std::int64_t outputs_along(int axis) const {
    return output_extent(box_.window[axis - 1], mapped_.shape[axis]);
  }

  void check_first_pixel() const {
    if (corner_[0] < 0) {
      fault(fmt::format("starts a box at the image {}; that cannot be negative", corner_[0]));
    }
    for (int axis = 1; axis < corner_.size() - 1; ++axis) {
      const WindowAxis& along = box_.window[axis - 1];
      if (corner_[axis] < 0 || corner_[axis] >= outputs_along(axis)) {
        fault(fmt::format("starts a box at the output position {} along axis {}; TMA takes only "
                          "those that the output has, from 0 to {}",
                          corner_[axis], axis, outputs_along(axis) - 1));
      }
      if (!std::in_range<std::int32_t>((corner_[axis] * along.stride) + lower_corner(along))) {
        fault(fmt::format("starts a box at the output position {} along axis {}; its place in the "
                          "input must fit an i32",
                          corner_[axis], axis));
      }
    }
  }

  /// Every tap of the filter has an offset that TMA takes, or the map would have been refused.
  void read_tap() {
    for (const auto [operand, along] : llvm::zip(operands_.taps, box_.window)) {
      const std::int64_t index = registers_.integer(operand, unit_);
      if (index < 0 || index >= along.filter) {
        fault(fmt::format("loads the tap {} along axis {}; the filter's are from 0 to {}", index,
                          tap_.size() + 1, along.filter - 1));
      }
      tap_.push_back(index);
    }
  }

  /// A bit for each cube that gets the box.
  [[nodiscard]] Mask receivers() const {
    if (!operands_.cubes) {
      return Mask{1} << place_of(registers_.id_of(unit_), Group::Cube, Group::Cluster);
    }
    const std::int64_t cubes = registers_.integer(*operands_.cubes, unit_);
    if (cubes <= 0 || cubes >> registers_.cluster().cubes.size() != 0) {
      fault(fmt::format("multicasts to the cubes {:#b}; set one or more of the lowest {} bits",
                        cubes, registers_.cluster().cubes.size()));
    }
    return static_cast<Mask>(cubes);
  }

  /// Where a row of a tiled box starts in the tensor.
  [[nodiscard]] Dims tiled_row(std::int64_t row) const {
    Dims at = corner_;
    for (int axis = at.size() - 2; axis >= 0; row /= box_.extents[axis--]) {
      at[axis] += row % box_.extents[axis];
    }
    return at;
  }

  /// Where a row of an im2col box starts in the tensor. What passes the end of an axis of the
  /// output carries into the next.
  [[nodiscard]] Dims im2col_row(std::int64_t row) const {
    Dims at = corner_;
    std::int64_t carry = row;
    for (int axis = at.size() - 2; axis >= 1; --axis) {
      const WindowAxis& along = box_.window[axis - 1];
      const std::int64_t position = corner_[axis] + carry;
      carry = position / outputs_along(axis);
      at[axis] = (position % outputs_along(axis) * along.stride) + lower_corner(along) +
                 (tap_[axis - 1] * along.dilation);
    }
    at[0] += carry;
    return at;
  }

  /// Calls `visit(offset in the tensor, part of the buffer)` for what each row has inside the
  /// tensor.
  template <class Visit> void for_each_row(const Visit& visit) {
    const std::int64_t first = std::max<std::int64_t>(corner_[-1], 0);
    const std::int64_t count =
        std::min(corner_[-1] + box_.extents.back(), mapped_.shape[-1]) - first;
    for (std::int64_t row = 0; count > 0 && row < box_.bytes() / box_.row_bytes(); ++row) {
      std::int64_t offset = first * box_.element_bytes;
      bool is_inside = is_brought(row);
      const Dims at = box_.window.empty() ? tiled_row(row) : im2col_row(row);
      for (int axis = 0; axis < at.size() - 1 && is_inside; ++axis) {
        is_inside = at[axis] >= 0 && at[axis] < mapped_.shape[axis];
        offset += is_inside ? at[axis] * mapped_.strides[axis] : 0;
      }
      if (is_inside) {
        visit(offset, std::span(buffer_).subspan((row * box_.row_bytes()) +
                                                     ((first - corner_[-1]) * box_.element_bytes),
                                                 count * box_.element_bytes));
      }
    }
  }

  /// Calls `visit(offset in the shared array, part of the buffer)` for each piece of the box.
  template <class Visit> void for_each_piece(const Visit& visit) {
    for (std::int64_t offset = 0; offset < box_.bytes(); offset += swizzle_piece_bytes) {
      visit((start_.index * start_.array->vector_bytes) + swizzled(offset, box_.swizzle),
            std::span(buffer_).subspan(offset, swizzle_piece_bytes));
    }
  }

  Registers& registers_;
  ValueId id_;
  std::size_t unit_;
  const Instruction& copy_;
  TmaOperands operands_;
  ValueId map_;
  BoxGeometry box_;
  const MappedTensor& mapped_;
  const Array& tensor_;
  Element start_;
  Dims corner_;
  Dims tap_;
  std::vector<std::byte> buffer_;
  std::int64_t brought_bytes_ = 0;
};

} // namespace

bool run_tma(Registers& registers, ValueId id, std::size_t unit) {
  if (!is_box_copy(registers.function()[id].op)) {
    return run_bulk_copy(registers, id, unit);
  }
  BoxCopy copy(registers, id, unit);
  return registers.function()[id].op == Op::TmaLoad ? copy.load() : copy.store();
}

} // namespace kiln::detail::sim
