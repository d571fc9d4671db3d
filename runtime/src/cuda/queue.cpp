// Each call that needs the GPU's context makes it current for as long as it lasts.
#include "runtime/src/cuda/queue.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::cuda {
namespace {

class CudaEvent final : public Marker {
public:
  explicit CudaEvent(Gpu& gpu) : gpu_(gpu) {
    gpu.check(gpu.driver().create_event(&event_, CU_EVENT_DEFAULT), "make an event");
  }
  ~CudaEvent() override {
    gpu_.clean_up([&] { gpu_.driver().destroy_event(event_); });
  }

  [[nodiscard]] CUevent handle() const { return event_; }

  void synchronize() const override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(gpu_.driver().synchronize_event(event_), "wait for an event");
    gpu_.faults().check();
  }

  [[nodiscard]] std::chrono::duration<double> time_since(const Marker& start) const override {
    const Gpu::Relaxed relaxed(gpu_);
    float milliseconds = 0;
    gpu_.check(gpu_.driver().elapsed_time(&milliseconds,
                                          static_cast<const CudaEvent&>(start).event_, event_),
               "time two events");
    return std::chrono::duration<double, std::milli>(milliseconds);
  }

private:
  Gpu& gpu_;
  CUevent event_ = nullptr;
};

class CudaGraph final : public Recording {
public:
  CudaGraph(Gpu& gpu, CUgraph graph, std::set<std::shared_ptr<Storage>> used) : gpu_(gpu) {
    storages = std::move(used);
    gpu.check(gpu.driver().instantiate_graph(&instance_, graph, 0), "make a graph");
  }
  ~CudaGraph() override {
    gpu_.clean_up([&] { gpu_.driver().destroy_instance(instance_); });
  }

  [[nodiscard]] CUgraphExec handle() const { return instance_; }

private:
  Gpu& gpu_;
  CUgraphExec instance_ = nullptr;
};

class CudaQueue final : public Queue {
public:
  CudaQueue(std::shared_ptr<Backend> backend, Gpu& gpu)
      : Queue(std::move(backend)), gpu_(gpu), driver_(gpu.driver()) {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(driver_.create_stream(&stream_, CU_STREAM_NON_BLOCKING), "make a stream");
  }
  ~CudaQueue() override {
    gpu_.clean_up([&] { driver_.destroy_stream(stream_); });
  }

  Address allocate(std::size_t bytes, Contents contents) override {
    gpu_.collect();
    const Gpu::Relaxed relaxed(gpu_);
    // A captured allocation would be the graph's, and would last for one replay.
    CUstream stream = is_capturing() ? gpu_.side_stream() : stream_;
    CUdeviceptr address = 0;
    const CUresult result = driver_.allocate(&address, bytes, gpu_.pool(), stream);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      report_full(bytes);
    }
    gpu_.check(result, "allocate memory");
    if (contents == Contents::Zeros) {
      gpu_.check(driver_.fill(address, 0, bytes, stream), "fill memory");
    }
    if (stream != stream_) {
      gpu_.check(driver_.synchronize_stream(stream), "allocate memory");
    }
    return address;
  }

  void release(Address address, Borrowers borrowers) noexcept override {
    gpu_.clean_up([&] {
      const auto try_again_later = [&] {
        gpu_.drop_later({nullptr, [=, self = shared_from_this()](const void*) {
                           self->release(address, borrowers);
                         }});
      };
      if (llvm::any_of(borrowers, std::mem_fn(&Queue::is_capturing))) {
        return try_again_later();
      }
      std::vector<std::shared_ptr<Marker>> last_uses;
      llvm::transform(borrowers, std::back_inserter(last_uses), std::mem_fn(&Queue::mark));
      const std::scoped_lock lock(capture_mutex_);
      if (is_capturing()) { // The free would be captured.
        return try_again_later();
      }
      for (const std::shared_ptr<Marker>& use : last_uses) {
        wait(*use);
      }
      driver_.free(address, stream_);
    });
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(driver_.copy_to_device(address, bytes.data(), bytes.size(), stream_), "upload");
    synchronize();
  }

  void download(Address address, std::span<std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(driver_.copy_to_host(bytes.data(), address, bytes.size(), stream_), "download");
    synchronize();
  }

  void fill(Address address, std::byte value, std::size_t bytes) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.fill(address, std::to_integer<unsigned char>(value), bytes, stream_),
               "fill memory");
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.copy_on_device(to, from, bytes, stream_), "copy memory");
  }

  void launch(Program& program, const Launch& launch) override {
    const auto& kernel = static_cast<const LoadedKernel&>(program.executable(backend()));
    llvm::SmallVector<Address, 16> addresses;
    for (const Tensor* tensor : launch.tensors) {
      addresses.push_back(tensor->address());
    }
    llvm::SmallVector<void*, 18> parameters(llvm::make_pointer_range(addresses));
    if (!launch.scalars.empty()) {
      parameters.push_back(const_cast<std::byte*>(launch.scalars.data()));
    }
    // The driver reads only as many as the kernel has.
    parameters.push_back(const_cast<FaultChannel*>(&kernel.faults));

    const auto narrow = [](std::int64_t extent) { return static_cast<unsigned>(extent); };
    gpu_.require_usable(); // No context need be current: a CUkernel runs in its stream's.
    gpu_.check(driver_.launch(reinterpret_cast<CUfunction>(kernel.handle), narrow(launch.cubes.x),
                              narrow(launch.cubes.y), narrow(launch.cubes.z),
                              narrow(kernel.units.x), narrow(kernel.units.y),
                              narrow(kernel.units.z), kernel.shared_bytes, stream_,
                              parameters.data(), nullptr),
               "launch a kernel");
  }

  void synchronize() override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(driver_.synchronize_stream(stream_), "wait for a stream");
    gpu_.collect();
    gpu_.faults().check();
  }

  std::shared_ptr<Marker> mark() override {
    const std::scoped_lock lock(capture_mutex_);
    return capture_ != nullptr ? capture_->start : record_event();
  }

  void wait(const Marker& marker) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.wait_for_event(stream_, static_cast<const CudaEvent&>(marker).handle(), 0),
               "wait for an event");
  }

  std::shared_ptr<Recording> capture(const std::function<void()>& work) override {
    Capture capture;
    begin_capture(capture);
    CUgraph graph = nullptr;
    const auto destroy =
        llvm::make_scope_exit([&] { gpu_.clean_up([&] { driver_.destroy_graph(graph); }); });
    try {
      work();
    } catch (...) {
      end_capture(graph);
      throw;
    }
    gpu_.check(end_capture(graph), "end a capture");
    const Gpu::Current current(gpu_);
    return std::make_shared<CudaGraph>(gpu_, graph, std::move(capture.storages));
  }

  void replay(const Recording& recording) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.launch_graph(static_cast<const CudaGraph&>(recording).handle(), stream_),
               "replay a graph");
  }

  bool is_capturing() override {
    refuse_after_fork();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    gpu_.check(driver_.is_capturing(stream_, &status), "query a stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  void keep_with_capture(const std::shared_ptr<Storage>& storage) override {
    const std::scoped_lock lock(capture_mutex_);
    if (capture_ != nullptr) {
      capture_->storages.insert(storage);
    } else {
      tie_to_host_graph(storage);
    }
  }

  void* native_handle() override { return stream_; }

private:
  /// One that Kiln started, as opposed to the host program.
  struct Capture {
    std::shared_ptr<Marker> start;
    std::set<std::shared_ptr<Storage>> storages;
  };

  bool is_idle() override {
    const Gpu::Relaxed relaxed(gpu_);
    return driver_.query_stream(stream_) == CUDA_SUCCESS;
  }

  std::shared_ptr<Marker> record_event() {
    if (is_capturing()) {
      fail(ErrorKind::InvalidArgument,
           "cannot wait for a tensor's own stream while the host program captures it; make "
           "the tensor and use it on this stream once before the capture, or keep to one stream");
    }
    const Gpu::Current current(gpu_);
    auto event = std::make_shared<CudaEvent>(gpu_);
    gpu_.check(driver_.record_event(event->handle(), stream_), "record an event");
    return event;
  }

  void begin_capture(Capture& capture) {
    const Gpu::Current current(gpu_);
    const std::scoped_lock lock(capture_mutex_);
    capture.start = record_event();
    gpu_.check(driver_.begin_capture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "start a capture");
    capture_ = &capture;
  }

  CUresult end_capture(CUgraph& graph) {
    const std::scoped_lock lock(capture_mutex_);
    capture_ = nullptr;
    const Gpu::Current current(gpu_);
    return driver_.end_capture(stream_, &graph);
  }

  void tie_to_host_graph(std::shared_ptr<const void> object) {
    const Gpu::Current current(gpu_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = nullptr;
    gpu_.check(driver_.capture_info(stream_, &status, nullptr, &graph, nullptr, nullptr, nullptr),
               "query a capture");
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
      return;
    }
    using Kept = std::pair<Gpu*, std::shared_ptr<const void>>;
    // The driver calls this on a thread of its own, where CUDA calls are forbidden.
    const CUhostFn let_go = [](void* data) {
      const std::unique_ptr<Kept> kept(static_cast<Kept*>(data));
      kept->first->drop_later(std::move(kept->second));
    };
    CUuserObject handle = nullptr;
    gpu_.check(driver_.create_user_object(&handle, new Kept(&gpu_, std::move(object)), let_go, 1,
                                          CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
               "tie memory to a graph");
    gpu_.check(driver_.retain_user_object(graph, handle, 1, CU_GRAPH_USER_OBJECT_MOVE),
               "tie memory to a graph");
  }

  [[noreturn]] void report_full(std::size_t bytes) {
    driver_.trim_pool(gpu_.pool(), 0); // A failed request can leave the pool holding the GPU.
    std::size_t free = 0;
    std::size_t total = 0;
    driver_.memory_info(&free, &total);
    fail(ErrorKind::OutOfMemory,
         "cannot allocate {} bytes on {}, which has {} free of {}; free some tensors, or use "
         "smaller ones",
         bytes, backend().info().name, free, total);
  }

  Gpu& gpu_;
  const Driver& driver_;
  CUstream stream_ = nullptr;
  /// Keeps the frees and events of other threads' tensors out of a capture that is starting.
  std::mutex capture_mutex_;
  Capture* capture_ = nullptr;
};

} // namespace

std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Gpu& gpu) {
  return std::make_shared<CudaQueue>(std::move(backend), gpu);
}

} // namespace kiln::detail::cuda
