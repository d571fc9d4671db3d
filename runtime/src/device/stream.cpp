// Checks what users ask of a stream, and passes it to the back end's queue.
#include "ir/src/fail.hpp"
#include "runtime/src/device/download.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/memory/storage.hpp"

#include <kiln/runtime/profile.hpp>
#include <kiln/runtime/stream.hpp>

namespace kiln {
namespace {

using detail::Access;
using detail::Queue;

/// Refuses here what the driver would refuse by ruining the capture.
Queue& outside_capture(const detail::StreamState& stream, std::string_view action) {
  Queue& queue = stream.queue(action);
  if (queue.is_capturing()) {
    fail(ErrorKind::InvalidArgument,
         "cannot {} while the stream is being captured; do it before or after", action);
  }
  return queue;
}

void require_same_device(const Device& owner, const Device& user, std::string_view what) {
  if (owner != user) {
    fail(ErrorKind::InvalidArgument, "{} of one device ({}) cannot be used on another ({})", what,
         owner.name(), user.name());
  }
}

void require_bytes(std::size_t given, StorageType dtype, const Dims& shape) {
  const std::size_t wanted = static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
  if (given != wanted) {
    fail(ErrorKind::InvalidArgument, "{} {} takes {} bytes, and the host's data has {}",
         name_of(dtype), to_string(shape), wanted, given);
  }
}

void send(Queue& queue, const Tensor& to, std::span<const std::byte> bytes) {
  std::vector<std::byte> truths; // The host program's own kernels may take a bool to be 0 or 1.
  if (to.dtype() == boolean) {
    truths.resize(bytes.size());
    std::ranges::transform(bytes, truths.begin(),
                           [](std::byte byte) { return std::min(byte, std::byte{1}); });
    bytes = truths;
  }
  if (!bytes.empty()) {
    const ProfileRange range("upload");
    queue.upload(to.address(), bytes);
  }
}

} // namespace

Event::Event(Device device, std::shared_ptr<detail::Marker> marker)
    : device_(std::move(device)), marker_(std::move(marker)) {}

void Event::synchronize() const {
  marker_->await();
  marker_->faults.throw_for_event();
}

std::chrono::duration<double> Event::time_since(const Event& start) const {
  require_same_device(start.device_, device_, "an event");
  start.synchronize();
  synchronize();
  return marker_->time_since(*start.marker_);
}

Graph::Graph(Device device, std::shared_ptr<detail::Recording> recording)
    : device_(std::move(device)), recording_(std::move(recording)) {}

Stream::Stream(Device device, std::shared_ptr<detail::StreamState> state)
    : device_(std::move(device)), state_(std::move(state)) {}

Tensor Stream::empty(StorageType dtype, const Dims& shape) const {
  return state_->allocate(dtype, shape);
}

Tensor Stream::empty_like(const Tensor& other) const { return empty(other.dtype(), other.shape()); }

Tensor Stream::zeros(StorageType dtype, const Dims& shape) const {
  Tensor tensor = empty(dtype, shape);
  if (const auto placed = detail::PlacedTensor::of(tensor); tensor.size() > 0) {
    detail::submit(*state_, nullptr, {.cubes = {}, .tensors = {&placed, 1}, .scalars = {}});
  }
  return tensor;
}

Tensor Stream::scratch(std::int64_t words) const {
  element_count({words});
  return state_->scratch(words).slice(0, 0, words);
}

Tensor Stream::wrap(void* data, StorageType dtype, const Dims& shape, const Dims& strides,
                    std::shared_ptr<void> owner) const {
  return state_->wrap(reinterpret_cast<detail::Address>(data), dtype, shape, strides,
                      std::move(owner));
}

Tensor Stream::wrap(void* data, StorageType dtype, const Dims& shape) const {
  return wrap(data, dtype, shape, row_major_strides(shape));
}

void* Stream::native_pointer(const Tensor& tensor) const {
  Queue& queue = state_->queue("give a native pointer");
  const std::shared_ptr<detail::Storage>& storage = Access::storage(tensor);
  storage->prepare_for(queue);
  storage->note_host_writes();
  if (queue.is_capturing()) {
    queue.keep_with_capture(storage);
  }
  queue.expose({.address = storage->address(), .bytes = storage->bytes()});
  return detail::pointer_to(tensor.address());
}

void Stream::upload_to(const Tensor& tensor, std::span<const std::byte> bytes) const {
  require_bytes(bytes.size(), tensor.dtype(), tensor.shape());
  if (!tensor.is_contiguous()) {
    fail(ErrorKind::InvalidArgument,
         "cannot upload to {}, which is not contiguous; upload a new tensor, and copy that",
         describe(tensor));
  }
  Queue& queue = outside_capture(*state_, "upload");
  detail::PlanRecorder::refuse_stray_work(queue.backend());
  Access::storage(tensor)->prepare_for(queue);
  send(queue, tensor, bytes);
}

Tensor Stream::upload(std::span<const std::byte> bytes, StorageType dtype,
                      const Dims& shape) const {
  require_bytes(bytes.size(), dtype, shape);
  Queue& queue = outside_capture(*state_, "upload");
  Tensor tensor = empty(dtype, shape);
  send(queue, tensor, bytes);
  return tensor;
}

void Stream::check_upload(const Tensor& tensor, StorageType dtype) {
  if (tensor.dtype() != dtype) {
    fail(ErrorKind::InvalidArgument, "cannot upload {} to {}; pass the C++ type that holds {}",
         name_of(dtype), describe(tensor), name_of(tensor.dtype()));
  }
}

void Stream::check_download(const Tensor& tensor, StorageType dtype) const {
  if (tensor.dtype() != dtype) {
    fail(ErrorKind::InvalidArgument, "cannot download {} as {}; name the C++ type that holds {}",
         describe(tensor), name_of(dtype), name_of(tensor.dtype()));
  }
  if (!Access::state(device_).backend().info().has_memory) {
    fail(ErrorKind::InvalidArgument,
         "cannot download from {}, which runs nothing; use cuda or sim for results",
         device_.name());
  }
}

void Stream::download(const Tensor& tensor, std::span<std::byte> bytes) const {
  check_download(tensor, tensor.dtype());
  require_bytes(bytes.size(), tensor.dtype(), tensor.shape());
  Queue& queue = outside_capture(*state_, "download");
  Access::storage(tensor)->prepare_for(queue);
  const ProfileRange range("download");
  if (bytes.empty()) {
    return queue.synchronize();
  }
  detail::download_view(queue, tensor, bytes);
}

void Stream::synchronize() const { outside_capture(*state_, "synchronize").synchronize(); }

Event Stream::record() const {
  Queue& queue = outside_capture(*state_, "record an event");
  queue.collect(); // What earlier events keep would pile up in a program that never waits.
  return {device_, queue.mark()};
}

void Stream::wait(const Event& event) const {
  require_same_device(event.device_, device_, "an event");
  Queue& queue = outside_capture(*state_, "wait for an event");
  queue.wait(*event.marker_);
  queue.inherit_faults(*event.marker_, detail::end_of_stream);
}

Graph Stream::capture(const std::function<void()>& work) const {
  return {device_, outside_capture(*state_, "start a capture").capture(work)};
}

void Stream::replay(const Graph& graph) const {
  require_same_device(graph.device_, device_, "a graph");
  Queue& queue = outside_capture(*state_, "replay a graph");
  detail::PlanRecorder::refuse_stray_work(queue.backend());
  for (const std::shared_ptr<detail::Storage>& storage : graph.recording_->storages) {
    storage->prepare_for(queue);
  }
  const ProfileRange range("replay");
  queue.replay(*graph.recording_);
}

void* Stream::native_handle() const {
  return state_->queue("give a native handle").native_handle();
}

} // namespace kiln
