// CUDA graphs: Kiln's own, and what the host program's must keep alive.
#pragma once

#include "runtime/src/cuda/gpu.hpp"

namespace kiln::detail::cuda {

class CudaGraph final : public Recording {
public:
  /// The context is current.
  CudaGraph(Gpu& gpu, CUgraph graph, std::set<std::shared_ptr<Storage>> used);
  ~CudaGraph() override;

  [[nodiscard]] CUgraphExec handle() const { return instance_; }

private:
  Gpu& gpu_;
  CUgraphExec instance_ = nullptr;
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
