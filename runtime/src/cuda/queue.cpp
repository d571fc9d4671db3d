// Each call that needs the GPU's context makes it current for as long as it lasts.
#include "runtime/src/cuda/queue.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/cuda/graph.hpp"
#include "runtime/src/cuda/pointers.hpp"
#include "runtime/src/cuda/staging.hpp"
#include "runtime/src/cuda/stream_handle.hpp"
#include "runtime/src/cuda/tensor_map.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::cuda {
namespace {

class CudaQueue final : public Queue {
public:
  CudaQueue(std::shared_ptr<Backend> backend, Memory& memory, std::optional<CUstream> lent)
      : Queue(std::move(backend)), memory_(memory), gpu_(memory.gpu()), driver_(gpu_.driver()),
        stream_(gpu_, lent) {}

  void close() noexcept override {
    if (weak_from_this().use_count() > 1) { // Some tensor was made or used here.
      give_stream_back();
    }
    Queue::close();
  }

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

  void release(Region memory, Borrowers borrowers) noexcept override {
    if (!try_to([&] { free(memory, borrowers); })) {
      retry_later([=, this] { release(memory, borrowers); });
    }
  }

  void require_reachable(Region memory) override {
    // The driver knows nothing yet of memory that the host has allocated within a capture.
    if (!is_capturing()) {
      cuda::require_reachable(gpu_, memory);
    }
  }

  void hold_until_done(const std::shared_ptr<void>& owner,
                       const Borrowers& borrowers) noexcept override {
    const auto hold = [&] {
      Events last_uses = ends_of(borrowers);
      last_uses.push_back(end_of_work(CU_EVENT_DISABLE_TIMING));
      gpu_.leftovers().add(owner, std::move(last_uses));
    };
    if (!try_to(hold)) {
      retry_later([=, this] { hold_until_done(owner, borrowers); });
    }
  }

  void collect() override {
    if (gpu_.leftovers().has_any() && !is_capturing()) {
      gpu_.leftovers().drop_oldest_done();
    }
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.staging().upload(stream_.for_any_thread(), address, bytes);
  }

  void download(Address address, std::span<std::byte> bytes) override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.staging().download(stream_.for_any_thread(), address, bytes);
    after_wait();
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
    const std::span<const MapSlot> map_slots = program.signature().maps;
    gpu_.require_usable();
    std::optional<Gpu::Current> current; // A CUkernel runs in its stream's context.
    if (stream_.needs_context() || !map_slots.empty()) {
      current.emplace(gpu_);
    }

    llvm::SmallVector<Address, 16> addresses;
    for (const Tensor* tensor : launch.tensors) {
      addresses.push_back(tensor->address());
    }
    llvm::SmallVector<void*, 18> parameters(llvm::make_pointer_range(addresses));
    llvm::SmallVector<CUtensorMap, 4> maps;
    maps.reserve(map_slots.size());
    for (const MapSlot& slot : map_slots) {
      parameters.push_back(
          &maps.emplace_back(encode_map(gpu_, slot, *launch.tensors[slot.argument])));
    }
    if (!launch.scalars.empty()) {
      parameters.push_back(const_cast<std::byte*>(launch.scalars.data()));
    }
    FaultChannel faults = kernel.faults;
    if (own_faults_ && faults.record != nullptr && !is_capturing()) { // A graph may outlive it.
      faults.record = own_faults_.get();
    }
    parameters.push_back(&faults); // The driver reads only as many as the kernel has.
    gpu_.check(start(kernel, launch.cubes, parameters.data()), "launch a kernel");
  }

  void keep_faults_apart() override { own_faults_ = gpu_.faults().lend_record(); }

  void synchronize() override {
    const Gpu::Relaxed relaxed(gpu_);
    gpu_.check(driver_.synchronize_stream(stream_.get()), "wait for a stream");
    after_wait();
  }

  std::shared_ptr<Marker> mark() override { return end_of_work(CU_EVENT_DEFAULT); }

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
    return std::make_shared<CudaGraph>(gpu_, graph, std::move(capture.storages));
  }

  void replay(const Recording& recording) override {
    has_replayed_ = true;
    const Gpu::Current current(gpu_);
    gpu_.check(
        driver_.launch_graph(static_cast<const CudaGraph&>(recording).handle(), stream_.get()),
        "replay a graph");
  }

  bool is_capturing() override { return stream_.is_capturing(); }

  std::uint64_t capture_id() override {
    const std::scoped_lock lock(mutex_);
    return is_capturing() ? active_capture(gpu_, stream_.get()).id : 0;
  }

  void follow_in_capture(Queue& fork) override {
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
      capture_->storages.insert(storage);
    } else if (CUgraph graph = active_capture(gpu_, stream_.get()).graph) {
      tie_to_graph(gpu_, graph, storage);
    }
  }

  void* native_handle() override { return stream_.get(); }

private:
  /// One that Kiln started, as opposed to the host program.
  struct Capture {
    std::shared_ptr<CudaEvent> start;
    std::set<std::shared_ptr<Storage>> storages;
  };

  CUresult start(const LoadedKernel& kernel, Dim3 cubes, void** parameters) {
    const auto narrow = [](std::int64_t extent) { return static_cast<unsigned>(extent); };
    auto* const function = reinterpret_cast<CUfunction>(kernel.handle);
    const Dim3 units = kernel.units;
    if (!kernel.starts_early) {
      return driver_.launch(function, narrow(cubes.x), narrow(cubes.y), narrow(cubes.z),
                            narrow(units.x), narrow(units.y), narrow(units.z), kernel.shared_bytes,
                            stream_.get(), parameters, nullptr);
    }
    CUlaunchAttribute early{};
    early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{
        narrow(cubes.x), narrow(cubes.y),     narrow(cubes.z), narrow(units.x), narrow(units.y),
        narrow(units.z), kernel.shared_bytes, stream_.get(),   &early,          1};
    return driver_.launch_with_attributes(&config, function, parameters, nullptr);
  }

  bool is_idle() override {
    const Gpu::Relaxed relaxed(gpu_);
    const std::scoped_lock lock(mutex_);
    return !is_capturing() && driver_.query_stream(stream_.get()) == CUDA_SUCCESS;
  }

  void after_wait() {
    gpu_.leftovers().drop_all_done();
    if (own_faults_) {
      gpu_.faults().check(*own_faults_);
    }
    if (!own_faults_ || has_replayed_) {
      gpu_.faults().check();
    }
  }

  void give_stream_back() noexcept {
    const auto give_back = [&](Handover handover) {
      return try_to([&] {
        const std::scoped_lock lock(mutex_);
        stream_.give_back(handover);
      });
    };
    if (!give_back(Handover::OnDevice) && !give_back(Handover::OnHost)) {
      retry_later([this] { give_stream_back(); });
    }
  }

  /// False if it should be tried again, as when a capture is in its way. With the GPU lost, there
  /// is nothing left to do.
  template <class Work> bool try_to(const Work& work) noexcept {
    try {
      const Gpu::Relaxed relaxed(gpu_);
      work();
      return true;
    } catch (const Error& error) {
      return error.kind() == ErrorKind::DeviceLost;
    }
  }

  void retry_later(std::function<void()> work) {
    gpu_.leftovers().add(
        {nullptr, [self = shared_from_this(), retry = std::move(work)](const void*) { retry(); }});
  }

  void free(Region memory, const Borrowers& borrowers) {
    const Events last_uses = ends_of(borrowers);
    const std::scoped_lock lock(mutex_);
    if (is_capturing()) {
      fail(ErrorKind::InvalidArgument, "the free would be captured");
    }
    for (const std::shared_ptr<CudaEvent>& use : last_uses) {
      use->hold_up(stream_.get());
    }
    memory_.free(memory, stream_.get());
  }

  static Events ends_of(const Borrowers& borrowers) {
    Events ends;
    for (const std::shared_ptr<Queue>& borrower : borrowers) {
      ends.push_back(static_cast<CudaQueue&>(*borrower).end_of_work(CU_EVENT_DISABLE_TIMING));
    }
    return ends;
  }

  std::shared_ptr<CudaEvent> end_of_work(CUevent_flags flags) {
    const std::scoped_lock lock(mutex_);
    return capture_ != nullptr ? capture_->start : record_event(flags);
  }

  std::shared_ptr<CudaEvent> record_event(CUevent_flags flags) {
    if (is_capturing()) {
      fail(ErrorKind::InvalidArgument,
           "cannot wait for a tensor's own stream while the host program captures it; make "
           "the tensor and use it on this stream once before the capture, or keep to one stream");
    }
    const Gpu::Current current(gpu_);
    auto event = std::make_shared<CudaEvent>(gpu_, flags);
    event->record(stream_.get());
    return event;
  }

  void begin_capture(Capture& capture) {
    if (stream_.get() == nullptr || stream_.get() == CU_STREAM_LEGACY) {
      fail(ErrorKind::InvalidArgument,
           "CUDA's default stream cannot be captured; capture another, such as new_stream()");
    }
    const Gpu::Current current(gpu_);
    const std::scoped_lock lock(mutex_);
    capture.start = record_event(CU_EVENT_DISABLE_TIMING);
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

  Memory& memory_;
  Gpu& gpu_;
  const Driver& driver_;
  /// Whoever holds no Stream, as a tensor that is being freed, uses the handle under this lock.
  /// That keeps its work out of a capture that is starting, and off a stream that has been given
  /// back.
  std::mutex mutex_;
  StreamHandle stream_;
  Capture* capture_ = nullptr;
  std::shared_ptr<FaultRecord> own_faults_;
  /// A graph's kernels report to the shared record.
  std::atomic<bool> has_replayed_ = false;
};

} // namespace

std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Memory& memory,
                                  std::optional<CUstream> lent) {
  return std::make_shared<CudaQueue>(std::move(backend), memory, lent);
}

} // namespace kiln::detail::cuda
