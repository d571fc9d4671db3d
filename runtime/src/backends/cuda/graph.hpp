// CUDA graphs: Kiln's own, and what the host program's must keep alive.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

/// What captured work needs for as long as it can run.
struct GraphNeeds {
  std::set<std::shared_ptr<Storage>> storages;
  /// The storages that the graph's kernels write.
  std::set<std::shared_ptr<Storage>> outputs;
  std::set<std::shared_ptr<Program>> programs;
  /// Where its checked kernels report. Null if it has none.
  std::shared_ptr<FaultSlot> fault_slot;
};

class CudaGraph final : public Recording {
public:
  /// The context is current.
  CudaGraph(Gpu& gpu, CUgraph graph, GraphNeeds needs);
  ~CudaGraph() override;

  [[nodiscard]] CUgraphExec handle() const { return instance_; }
  [[nodiscard]] const std::shared_ptr<FaultSlot>& fault_slot() const { return fault_slot_; }
  [[nodiscard]] const std::set<std::shared_ptr<Storage>>& outputs() const { return outputs_; }
  /// Notes the queue of a replay, and gives that of the one before, if it still exists.
  std::shared_ptr<MemoryQueue> exchange_replayer(Queue& queue) const;

private:
  Gpu& gpu_;
  CUgraphExec instance_ = nullptr;
  std::set<std::shared_ptr<Storage>> outputs_;
  std::set<std::shared_ptr<Program>> programs_;
  std::shared_ptr<FaultSlot> fault_slot_;
  mutable Mutex mutex_;
  mutable std::weak_ptr<MemoryQueue> replayer_;
};

/// The capture that a stream is in. With none, it is all zero.
struct ActiveCapture {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
};
ActiveCapture active_capture(Gpu& gpu, CUstream stream);

/// Keeps an object until the graph, its instances and their launches are all gone.
void tie_to_graph(Gpu& gpu, CUgraph graph, std::shared_ptr<const void> object);

} // namespace kiln::detail::cuda
