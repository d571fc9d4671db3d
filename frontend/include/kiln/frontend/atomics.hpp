// Atomic operations on `out[i]` or `shared[i]`, for scalars of 16, 32 or 64 bits. Those that change
// the element give its old value. On shared memory, the scope is at most the cluster.
#pragma once

#include <kiln/frontend/buffers.hpp>

namespace kiln {

/// The order is `Relaxed` or `Acquire`.
template <class H>
H atomic_load(Place<H>&& place, MemoryOrder order = MemoryOrder::Relaxed,
              MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicLoad, {}, order, scope));
}

/// The order is `Relaxed` or `Release`.
template <class H>
void atomic_store(Place<H>&& place, Operand<H::kind> value,
                  MemoryOrder order = MemoryOrder::Relaxed,
                  MemoryScope scope = MemoryScope::Device) {
  std::move(place).element().atomic(ir::Op::AtomicStore, {value}, order, scope);
}

/// Integers wrap. It takes vectors too, and is atomic for each lane. On an f32 tensor, a GPU
/// flushes subnormal numbers to zero.
template <class H>
H atomic_add(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
             MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicAdd, {value}, order, scope));
}

/// Adds the opposite.
template <class H>
H atomic_subtract(Place<H>&& place, Operand<H::kind> value,
                  MemoryOrder order = MemoryOrder::Relaxed,
                  MemoryScope scope = MemoryScope::Device) {
  const detail::Element& element = std::move(place).element();
  return H(element.atomic(ir::Op::AtomicAdd, {element.opposite(value)}, order, scope));
}

/// As in `min`, a NaN loses to a number, and -0 is less than +0.
template <class H>
H atomic_min(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
             MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicMin, {value}, order, scope));
}

/// As in `max`, a NaN loses to a number, and -0 is less than +0.
template <class H>
H atomic_max(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
             MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicMax, {value}, order, scope));
}

/// For integers.
template <class H>
H atomic_and(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
             MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicAnd, {value}, order, scope));
}

/// For integers.
template <class H>
H atomic_or(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
            MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicOr, {value}, order, scope));
}

/// For integers.
template <class H>
H atomic_xor(Place<H>&& place, Operand<H::kind> value, MemoryOrder order = MemoryOrder::Relaxed,
             MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicXor, {value}, order, scope));
}

/// For u32: counts up to `limit`, and then starts again from 0.
template <class H>
H atomic_increment(Place<H>&& place, Operand<H::kind> limit,
                   MemoryOrder order = MemoryOrder::Relaxed,
                   MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicIncrement, {limit}, order, scope));
}

/// For u32: counts down to 0, and then starts again from `limit`.
template <class H>
H atomic_decrement(Place<H>&& place, Operand<H::kind> limit,
                   MemoryOrder order = MemoryOrder::Relaxed,
                   MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicDecrement, {limit}, order, scope));
}

/// Replaces the element.
template <class H>
H atomic_exchange(Place<H>&& place, Operand<H::kind> value,
                  MemoryOrder order = MemoryOrder::Relaxed,
                  MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicExchange, {value}, order, scope));
}

/// Stores `desired` if the element has the bits of `expected`.
template <class H>
H atomic_compare_exchange(Place<H>&& place, Operand<H::kind> expected, Operand<H::kind> desired,
                          MemoryOrder order = MemoryOrder::Relaxed,
                          MemoryScope scope = MemoryScope::Device) {
  return H(std::move(place).element().atomic(ir::Op::AtomicCompareExchange, {expected, desired},
                                             order, scope));
}

} // namespace kiln
