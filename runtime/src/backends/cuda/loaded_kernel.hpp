// A program's code on a GPU, and how it is launched.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

class LoadedKernel final : public Executable {
public:
  /// The program outlives it.
  LoadedKernel(Gpu& gpu, Program& program);
  ~LoadedKernel() override;

  [[nodiscard]] bool has_checks() const { return library_.fault_number != 0; }
  /// Whether the context must be current for a launch. Otherwise, that of the stream serves.
  [[nodiscard]] bool needs_context() const { return !maps_.empty(); }

  /// The slot is null unless it has checks. The offset is as `StreamFaults::with_slot` gives it.
  void launch(CUstream stream, const Launch& launch, FaultSlot* slot,
              StreamPosition offset = 0) const;

private:
  /// The driver spreads consecutive cubes all over the GPU, but keeps a cluster together, and then
  /// the boxes that its cubes have in common cost L2 less. So a grid that is resident all at once
  /// is launched in clusters, if the kernel cannot tell.
  struct Grouping {
    int cluster;
    int most_cubes = 0;
  };

  void require_room_for_cluster(const FunctionHeader& header) const;
  CUresult start(CUstream stream, Dim3 cubes, void** parameters) const;

  Gpu& gpu_;
  LoadedLibrary library_;
  std::span<const MapSlot> maps_;
  Dim3 units_;
  unsigned shared_bytes_;
  /// Whether it may start before the previous kernel of its stream has ended.
  bool starts_early_;
  std::array<Grouping, 2> groupings_{{{4}, {2}}};
};

} // namespace kiln::detail::cuda
