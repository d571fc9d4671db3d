// Atomic operations on `out[i]` or `shared[i]`, for scalars of 32 or 64 bits. Those that change
// the element give its old value.
#pragma once

#include <kiln/frontend/buffers.hpp>

namespace kiln {

/// The order is `Relaxed` or `Acquire`.
template <class H> H atomic_load(Place<H>&& place, MemoryOrder order = MemoryOrder::Relaxed) {
  return H(std::move(place).element().atomic(ir::Op::AtomicLoad, {}, order));
}

/// The order is `Relaxed` or `Release`.
template <class H>
void atomic_store(Place<H>&& place, Operand<H::kind> value,
                  MemoryOrder order = MemoryOrder::Relaxed) {
  std::move(place).element().atomic(ir::Op::AtomicStore, {value}, order);
}

/// On an f32 tensor, a GPU flushes subnormal numbers to zero.
template <class H>
H atomic_add(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed) {
  return H(std::move(place).element().atomic(ir::Op::AtomicAdd, {value}, order));
}

/// For integers.
template <class H>
H atomic_min(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed) {
  return H(std::move(place).element().atomic(ir::Op::AtomicMin, {value}, order));
}

/// For integers.
template <class H>
H atomic_max(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed) {
  return H(std::move(place).element().atomic(ir::Op::AtomicMax, {value}, order));
}

/// Replaces the element.
template <class H>
H atomic_exchange(Place<H>&& place, Operand<H::kind> value,
                  MemoryOrder order = MemoryOrder::Relaxed) {
  return H(std::move(place).element().atomic(ir::Op::AtomicExchange, {value}, order));
}

/// Stores `desired` if the element is `expected`. For integers.
template <class H>
H atomic_compare_exchange(Place<H>&& place, Operand<H::kind> expected, Operand<H::kind> desired,
                          MemoryOrder order = MemoryOrder::Relaxed) {
  return H(
      std::move(place).element().atomic(ir::Op::AtomicCompareExchange, {expected, desired}, order));
}

} // namespace kiln
