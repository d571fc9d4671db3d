// How the simulator numbers units, the groups that they form, and the moments of a launch.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace kiln::detail::sim {

inline constexpr int plane_size = 32;

/// One bit for each unit of a plane.
using Mask = std::uint32_t;

/// Calls `visit(unit)` for each unit of the mask, in order.
template <class Visit> void for_each_unit(Mask mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) {
    visit(static_cast<std::size_t>(std::countr_zero(mask)));
  }
}

/// Each holds several of the one before it.
enum class Group : std::uint8_t { Unit, Plane, Cube, Cluster, Device };

/// A unit of a launch. From the lowest bit up: its place in its plane, its plane, its cube's rank
/// and its cluster. So the units of a group are those that share their upper bits.
using UnitId = std::uint64_t;

/// Work that goes on beside the units.
enum class Engine : std::uint8_t {
  Copies = 1,     ///< One unit's `copy_async`.
  Loads,          ///< The `tma_load`s that report to one mbarrier.
  StoreReads,     ///< One unit's `tma_store`s, as they read shared memory.
  StoreWrites,    ///< One unit's `tma_store`s, as they write the tensor.
  Products,       ///< One warpgroup's `wgmma`s.
  PreviousLaunch, ///< The launch before a kernel that starts early.
};

/// The agent that does an engine's work. It has a UnitId of its own, so its accesses can race with
/// anyone's, even with those of the unit that issued it. It ends in order, and only a wait tells a
/// unit how far it has come.
constexpr UnitId agent_of(Engine engine, std::uint64_t owner) {
  return static_cast<UnitId>(engine) << 60U | owner;
}

constexpr bool is_agent(UnitId unit) { return unit >> 60U != 0; }

/// How many of a UnitId's bits differ within a group.
constexpr int bits_within(Group group) {
  constexpr std::array bits{0, 5, 10, 14, 56};
  return bits[static_cast<std::size_t>(group)];
}

/// The first unit of the group that holds `unit`.
constexpr UnitId first_of(Group group, UnitId unit) {
  return unit >> bits_within(group) << bits_within(group);
}

/// Which of the `outer` group's `inner` groups holds `unit`.
constexpr std::size_t place_of(UnitId unit, Group inner, Group outer) {
  return (unit - first_of(outer, unit)) >> bits_within(inner);
}

constexpr Group wider(Group group) { return static_cast<Group>(static_cast<int>(group) + 1); }

/// The smallest group that holds both units.
constexpr Group common_group(UnitId a, UnitId b) {
  Group group = Group::Unit;
  while (group != Group::Device && (a ^ b) >> bits_within(group) != 0) {
    group = wider(group);
  }
  return group;
}

/// A logical clock. It starts at 1, and moves on whenever units synchronise. 0 stands for never.
using Time = std::uint32_t;

} // namespace kiln::detail::sim
