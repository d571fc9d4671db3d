// A host's graph holds Kiln's objects as CUDA user objects.
#include "runtime/src/backends/cuda/graph.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {

CudaGraph::CudaGraph(Gpu& gpu, CUgraph graph, GraphNeeds needs)
    : gpu_(gpu), outputs_(std::move(needs.outputs)), programs_(std::move(needs.programs)),
      fault_slot_(std::move(needs.fault_slot)) {
  storages = std::move(needs.storages);
  gpu.check(gpu.driver().instantiate_graph(&instance_, graph, 0), "make a graph");
}

CudaGraph::~CudaGraph() {
  gpu_.clean_up([&] { gpu_.driver().destroy_instance(instance_); });
}

std::shared_ptr<MemoryQueue> CudaGraph::exchange_replayer(Queue& queue) const {
  const std::scoped_lock lock(mutex_);
  return std::exchange(replayer_, queue.weak_from_this()).lock();
}

ActiveCapture active_capture(Gpu& gpu, CUstream stream) {
  const Gpu::Current current(gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  ActiveCapture capture;
  gpu.check(gpu.driver().capture_info(stream, &status, &capture.id, &capture.graph, nullptr,
                                      nullptr, nullptr),
            "query a capture");
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture : ActiveCapture{};
}

void tie_to_graph(Gpu& gpu, CUgraph graph, std::shared_ptr<const void> object) {
  using Kept = std::pair<Gpu*, std::shared_ptr<const void>>;
  // The driver calls this on a thread of its own, where CUDA calls are forbidden.
  const CUhostFn let_go = [](void* data) {
    const std::unique_ptr<Kept> kept(static_cast<Kept*>(data));
    kept->first->leftovers().add(std::move(kept->second));
  };
  const Gpu::Current current(gpu);
  auto kept = std::make_unique<Kept>(&gpu, std::move(object));
  CUuserObject handle = nullptr;
  gpu.check(gpu.driver().create_user_object(&handle, kept.get(), let_go, 1,
                                            CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
            "tie an object to a graph");
  std::ignore = kept.release();
  auto undo = llvm::make_scope_exit([&] { gpu.driver().release_user_object(handle, 1); });
  gpu.check(gpu.driver().retain_user_object(graph, handle, 1, CU_GRAPH_USER_OBJECT_MOVE),
            "tie an object to a graph");
  undo.release();
}

} // namespace kiln::detail::cuda
