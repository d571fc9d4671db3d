// How a checked kernel tells the host of a fault.
#pragma once

#include "codegen/src/checks.hpp"

#include <cstdint>

namespace kiln::detail {

/// One fault, in host memory that the GPU writes. Generated code declares the same fields.
///
/// A faulty unit that can raise `*claimed` from `reported` fills in the rest, and then raises
/// `written`. The host reads that, and raises `reported`, which makes room for the next fault.
struct FaultRecord {
  /// The address of a u32 in device memory, where atomics are quick.
  std::uint64_t claimed;
  std::uint32_t written;
  std::uint32_t reported;
  std::uint32_t kernel;
  /// The number of the check, from 1.
  std::uint32_t site;
  std::int64_t cube;
  std::int64_t unit;
  /// The index was not among the `length` from `start`.
  std::int64_t index;
  std::int64_t start;
  std::int64_t length;
};

/// The last parameter of a kernel that has checks.
struct FaultChannel {
  FaultRecord* record;
  /// The host's number for the kernel.
  std::uint32_t kernel;
};

} // namespace kiln::detail
