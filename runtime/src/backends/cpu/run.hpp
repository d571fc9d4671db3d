// Runs the cubes of one launch.
#pragma once

#include "runtime/src/backends/cpu/fault_slot.hpp"
#include "runtime/src/backends/cpu/jit.hpp"
#include "runtime/src/backends/cpu/thread_pool.hpp"
#include "runtime/src/device/backend.hpp"

namespace kiln::detail::cpu {

struct NativeKernel final : Executable {
  NativeKernel(const Function& lowered, LoadedCode loaded) : function(lowered), code(loaded) {}
  ~NativeKernel() override;

  const Function& function;
  LoadedCode code;
};

struct Arguments {
  Dim3 cubes;
  std::span<std::byte* const> tensors;
  std::span<const std::byte> scalars;
};

/// Returns once every cube has ended. Cubes that poll start in the order of their numbers.
void run_cubes(const NativeKernel& kernel, const Arguments& arguments, ThreadPool& pool,
               HostFaultSlot& faults);

} // namespace kiln::detail::cpu
