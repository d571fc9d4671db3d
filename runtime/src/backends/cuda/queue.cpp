// Each call that needs the GPU's context makes it current for as long as it lasts.
#include "runtime/src/backends/cuda/queue.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/loaded_kernel.hpp"
#include "runtime/src/backends/cuda/ordered_queue.hpp"
#include "runtime/src/backends/cuda/pointers.hpp"
#include "runtime/src/backends/cuda/staging.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/memory/storage.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {
namespace {

class CudaQueue final : public OrderedQueue {
public:
  using OrderedQueue::OrderedQueue;

  Address allocate(std::size_t bytes, Contents contents) override {
    const Gpu::Relaxed relaxed(gpu_);
    // A captured allocation would be the graph's, and would last for one replay.
    const bool is_aside = is_capturing();
    CUstream stream = is_aside ? gpu_.side_stream() : stream_.get();
    const Address address = memory_.allocate(bytes, stream);
    auto undo = llvm::make_scope_exit([&] {
      gpu_.clean_up([&] { memory_.free({.address = address, .bytes = bytes}, stream); });
    });
    if (contents == Contents::Zeros) {
      gpu_.check(driver_.fill(address, 0, bytes, stream), "fill memory");
    }
    if (is_aside) {
      gpu_.check(driver_.synchronize_stream(stream), "allocate memory");
    }
    undo.release();
    return address;
  }

  void require_reachable(Region memory) override {
    // The driver knows nothing yet of memory that the host has allocated within a capture.
    if (!is_device_allocation(gpu_, memory) && !is_capturing()) {
      cuda::require_reachable(gpu_, memory);
    }
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.staging().upload(stream_, address, bytes);
  }

  void download(Address address, std::span<std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    const FaultMark work = faults()->mark();
    gpu_.staging().download(stream_, address, bytes);
    after_wait(work);
  }

  void lend_host_memory(const std::function<void(std::byte*)>& use) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.staging().small_buffers().lend(stream_.get(), use);
  }

  void fill(Address address, std::byte value, std::size_t bytes) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.fill(address, std::to_integer<unsigned char>(value), bytes, stream_.get()),
               "fill memory");
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver_.copy_on_device(to, from, bytes, stream_.get()), "copy memory");
  }

  void launch(Program& program, const Launch& launch) override {
    const auto& kernel = static_cast<const LoadedKernel&>(program.executable(backend()));
    gpu_.require_usable();
    std::optional<Gpu::Current> current;
    if (stream_.needs_context() || kernel.needs_context()) {
      current.emplace(gpu_);
    }
    if (launch.is_captured) {
      return kernel.launch(stream_.get(), launch, add_to_capture(program, kernel, launch));
    }
    has_run_kernels_.store(true, std::memory_order_relaxed);
    if (kernel.has_checks()) {
      return faults()->with_slot([&](FaultSlot& slot, StreamPosition offset) {
        kernel.launch(stream_.get(), launch, &slot, offset);
        note_checked_writes(*this, program, launch);
      });
    }
    kernel.launch(stream_.get(), launch, nullptr);
    note_writes(*this, program, launch);
  }

  void synchronize() override {
    const Gpu::Relaxed relaxed(gpu_);
    const FaultMark work = faults()->mark();
    gpu_.check(driver_.synchronize_stream(stream_.get()), "wait for a stream");
    after_wait(work);
  }

  std::shared_ptr<Marker> mark() override {
    gpu_.require_usable();
    const std::scoped_lock lock(mutex_);
    return capture_ != nullptr ? capture_->start : record_with_faults(CU_EVENT_DEFAULT);
  }

  void wait(const Marker& marker) override {
    const Gpu::Current current(gpu_);
    static_cast<const CudaEvent&>(marker).hold_up(stream_.get());
  }

  std::shared_ptr<Recording> capture(const std::function<void()>& work) override {
    Capture capture;
    begin_capture(capture);
    CUgraph graph = nullptr;
    const auto destroy = llvm::make_scope_exit([&] {
      if (graph != nullptr) {
        gpu_.clean_up([&] { driver_.destroy_graph(graph); });
      }
    });
    try {
      work();
    } catch (...) {
      end_capture(graph);
      throw;
    }
    gpu_.check(end_capture(graph), "end a capture");
    const Gpu::Current current(gpu_);
    return std::make_shared<CudaGraph>(gpu_, graph, std::move(capture.needs));
  }

  void replay(const Recording& recording) override {
    const auto& graph = static_cast<const CudaGraph&>(recording);
    const Gpu::Current current(gpu_);
    has_run_kernels_ = true;
    const auto start = [&] {
      gpu_.check(driver_.launch_graph(graph.handle(), stream_.get()), "replay a graph");
    };
    if (graph.fault_slot()) {
      settle_last_replay(graph);
      if (graph.fault_slot()->has_had_fault()) {
        graph.clear_scratch(*this);
      }
      faults()->with_graph_slot(graph.fault_slot(), start);
    } else {
      start();
    }
    for (const std::shared_ptr<Storage>& output : graph.outputs()) {
      output->note_write(*this);
    }
  }

  bool is_capturing() override { return stream_.is_capturing(); }

  bool captures_launches() override { return !is_legacy() && is_capturing(); }

  std::uint64_t capture_id() override {
    const std::scoped_lock lock(mutex_);
    return is_capturing() ? active_capture(gpu_, stream_.get()).id : 0;
  }

  void follow_in_capture(MemoryQueue& fork) override {
    const Gpu::Current current(gpu_);
    const CudaEvent edge(gpu_, CU_EVENT_DISABLE_TIMING);
    auto& leader = static_cast<CudaQueue&>(fork);
    const std::scoped_lock lock(leader.mutex_);
    edge.record(leader.stream_.get());
    edge.hold_up(stream_.get());
  }

  void keep_with_capture(const std::shared_ptr<Storage>& storage) override {
    const std::scoped_lock lock(mutex_);
    if (capture_ != nullptr) {
      capture_->needs.storages.insert(storage);
    } else if (CUgraph graph = active_capture(gpu_, stream_.get()).graph) {
      tie_to_graph(gpu_, graph, storage);
    }
  }

  void* native_handle() override {
    if (!is_exposed_.exchange(true)) {
      gpu_.faults().expose(stream_.get(), faults());
    }
    return stream_.get();
  }

private:
  [[nodiscard]] bool is_legacy() const {
    return stream_.get() == nullptr || stream_.get() == CU_STREAM_LEGACY;
  }

  /// Has the graph keep the kernel loaded, and gives the slot for its faults.
  FaultSlot* add_to_capture(Program& program, const LoadedKernel& kernel, const Launch& launch) {
    const std::vector<std::shared_ptr<Storage>> outputs = outputs_of(program, launch);
    const std::scoped_lock lock(mutex_);
    if (capture_ == nullptr) {
      if (CUgraph graph = active_capture(gpu_, stream_.get()).graph) {
        tie_to_graph(gpu_, graph, program.shared_from_this());
      }
      for (const std::shared_ptr<Storage>& output : outputs) {
        output->note_host_writes();
      }
      return kernel.has_checks() ? &gpu_.faults().tracker()->host_graph_slot() : nullptr;
    }
    GraphNeeds& needs = capture_->needs;
    needs.outputs.insert(outputs.begin(), outputs.end());
    needs.programs.insert(program.shared_from_this());
    if (kernel.has_checks() && !needs.fault_slot) {
      needs.fault_slot = gpu_.faults().make_slot();
    }
    return kernel.has_checks() ? needs.fault_slot.get() : nullptr;
  }

  /// Replays share the graph's slot, so one that is over must not seem to be still running.
  void settle_last_replay(const CudaGraph& graph) {
    if (const std::shared_ptr<MemoryQueue> previous = graph.exchange_replayer(*this);
        previous.get() != this) {
      gpu_.leftovers().drop_all_done();
      if (previous) {
        static_cast<CudaQueue&>(*previous).settle_if_idle();
      }
    }
  }

  void after_wait(const FaultMark& work) {
    gpu_.leftovers().drop_all_done();
    work.throw_for_stream();
  }

  void begin_capture(Capture& capture) {
    if (is_legacy()) {
      fail(ErrorKind::InvalidArgument,
           "CUDA's default stream cannot be captured; capture another, such as new_stream()");
    }
    const Gpu::Current current(gpu_);
    const std::scoped_lock lock(mutex_);
    capture.start = record_with_faults(CU_EVENT_DISABLE_TIMING);
    gpu_.check(driver_.begin_capture(stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED),
               "start a capture");
    capture_ = &capture;
  }

  CUresult end_capture(CUgraph& graph) noexcept {
    const std::scoped_lock lock(mutex_);
    capture_ = nullptr;
    CUresult result = CUDA_SUCCESS; // If the GPU is lost, the next call says so.
    gpu_.clean_up([&] { result = driver_.end_capture(stream_.get(), &graph); });
    return result;
  }
};

} // namespace

std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Memory& memory,
                                  std::optional<CUstream> lent) {
  memory.gpu().require_usable();
  const auto queue = std::make_shared<CudaQueue>(std::move(backend), memory, lent);
  memory.gpu().libraries().add_runner(queue);
  return queue;
}

} // namespace kiln::detail::cuda
