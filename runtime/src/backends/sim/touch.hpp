// The kinds of access that a race tells apart.
#pragma once

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/units.hpp"

#include <bitset>

namespace kiln::detail::sim {

/// In the order in which a race with each is worth reporting.
enum class Touch : std::uint8_t { Write, AtomicWrite, Read, AtomicRead };

/// What an instruction does to the first array that it names.
constexpr Touch touch_of(Op op) {
  switch (op) {
  case Op::Load:
  case Op::LoadVector:
  case Op::LoadMatrices:
  case Op::TmaStore:
  case Op::TmaAdd:
  case Op::BulkStore:
  case Op::Tile:
  case Op::Wgmma: return Touch::Read;
  case Op::Store:
  case Op::StoreVector:
  case Op::StoreMatrices:
  case Op::CopyAsync:
  case Op::TmaLoad:
  case Op::BulkLoad: return Touch::Write;
  case Op::AtomicLoad: return Touch::AtomicRead;
  default: return Touch::AtomicWrite;
  }
}

constexpr bool is_write(Touch touch) { return touch <= Touch::AtomicWrite; }
constexpr bool is_plain(Touch touch) { return touch == Touch::Write || touch == Touch::Read; }

/// What an instruction does to a tensor. A copy does the opposite of what it does to its array.
inline Touch tensor_touch_of(Op op) {
  if (op != Op::CopyAsync && !is_tma_copy(op)) {
    return touch_of(op);
  }
  if (op == Op::TmaAdd) {
    return Touch::AtomicWrite;
  }
  return touch_of(op) == Touch::Read ? Touch::Write : Touch::Read;
}

/// The group in which an atomic or a fence holds. There is one device, so it is the system too.
inline Group scope_of(const Instruction& instruction) {
  if (instruction.op == Op::TmaAdd) {
    return Group::Device;
  }
  switch (static_cast<MemoryScope>(instruction.attributes[instruction.op == Op::Fence ? 0 : 1])) {
  case MemoryScope::Cube: return Group::Cube;
  case MemoryScope::Cluster: return Group::Cluster;
  default: return Group::Device;
  }
}

/// The ways in which a kernel touches an array.
class Touches {
public:
  void add(Touch touch) { bits_.set(static_cast<std::size_t>(touch)); }
  void add(Touches other) { bits_ |= other.bits_; }
  [[nodiscard]] bool has(Touch touch) const { return bits_[static_cast<std::size_t>(touch)]; }

private:
  std::bitset<4> bits_;
};

} // namespace kiln::detail::sim
