// What cannot be done now, as during a capture, becomes a leftover and is tried again.
#include "runtime/src/backends/cuda/ordered_queue.hpp"

#include "ir/src/fail.hpp"

namespace kiln::detail::cuda {

OrderedQueue::OrderedQueue(std::shared_ptr<Backend> backend, Memory& memory,
                           std::optional<CUstream> lent)
    : Queue(std::move(backend),
            lent ? memory.gpu().faults().of_exposed(*lent)
                 : std::make_shared<StreamFaults>(memory.gpu().faults().tracker())),
      memory_(memory), gpu_(memory.gpu()), driver_(gpu_.driver()), stream_(gpu_, lent),
      is_exposed_(lent.has_value()), is_lent_(lent.has_value()) {}

template <class Work> bool OrderedQueue::try_to(const Work& work) noexcept {
  try {
    const Gpu::Relaxed relaxed(gpu_);
    work();
    return true;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::DeviceLost;
  }
}

void OrderedQueue::close() noexcept {
  if (is_exposed_ && !is_lent_) {
    gpu_.faults().forget(stream_.get());
  }
  mark_last_work();
  if (weak_from_this().use_count() > 1) { // Some tensor was made or used here.
    give_stream_back();
  }
  Queue::close();
}

void OrderedQueue::release(Region memory, Borrowers borrowers) noexcept {
  if (!try_to([&] { free(memory, borrowers); })) {
    retry_later([=, this] { release(memory, borrowers); });
  }
}

void OrderedQueue::hold_until_done(const std::shared_ptr<void>& owner,
                                   const Borrowers& borrowers) noexcept {
  const auto hold = [&] {
    Events last_uses = ends_of(borrowers);
    last_uses.push_back(locked_end_of_work());
    gpu_.leftovers().add(owner, std::move(last_uses));
  };
  if (!try_to(hold)) {
    retry_later([=, this] { hold_until_done(owner, borrowers); });
  }
}

void OrderedQueue::collect() {
  if (gpu_.leftovers().has_any() && !is_capturing()) {
    gpu_.leftovers().drop_oldest_done();
  }
}

std::shared_ptr<CudaEvent> OrderedQueue::end_of_kernels() {
  const Gpu::Relaxed relaxed(gpu_);
  const std::scoped_lock lock(mutex_);
  return last_faults_ || has_no_work() ? nullptr : end_of_work();
}

void OrderedQueue::settle_if_idle() {
  const Gpu::Relaxed relaxed(gpu_);
  const std::scoped_lock lock(mutex_);
  if (const FaultMark work = faults_so_far(); has_no_work()) {
    work.settle();
  }
}

std::shared_ptr<CudaEvent> OrderedQueue::record_with_faults(CUevent_flags flags) {
  const FaultMark work = faults_so_far();
  std::shared_ptr<CudaEvent> event = record_event(flags);
  event->faults = work;
  if (!work.is_settled()) { // Nobody may ever wait for it.
    gpu_.leftovers().add({nullptr, [work](const void*) { work.settle(); }}, {event});
  }
  return event;
}

bool OrderedQueue::is_idle() {
  const Gpu::Relaxed relaxed(gpu_);
  const std::scoped_lock lock(mutex_);
  return has_no_work();
}

void OrderedQueue::mark_last_work() noexcept {
  if (!try_to(std::bind_front(&OrderedQueue::mark_end, this))) {
    retry_later([this] { mark_last_work(); });
  }
}

void OrderedQueue::mark_end() {
  const std::scoped_lock lock(mutex_);
  // With nothing queued before the host's capture, there is nothing to mark.
  const bool is_unused = !has_run_kernels_ && is_capturing();
  const FaultMark work = is_unused ? FaultMark{} : faults()->mark();
  std::shared_ptr<CudaEvent> end;
  if (is_unused || has_no_work()) {
    work.settle();
  } else {
    end = record_with_faults(CU_EVENT_DISABLE_TIMING);
  }
  gpu_.libraries().remove_runner(*this, end);
  last_faults_ = work;
}

void OrderedQueue::give_stream_back() noexcept {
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

void OrderedQueue::retry_later(std::function<void()> work) {
  gpu_.leftovers().add(
      {nullptr, [self = shared_from_this(), retry = std::move(work)](const void*) { retry(); }});
}

void OrderedQueue::free(Region memory, const Borrowers& borrowers) {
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

Events OrderedQueue::ends_of(const Borrowers& borrowers) {
  Events ends;
  for (const std::shared_ptr<MemoryQueue>& borrower : borrowers) {
    ends.push_back(static_cast<OrderedQueue&>(*borrower).locked_end_of_work());
  }
  return ends;
}

std::shared_ptr<CudaEvent> OrderedQueue::locked_end_of_work() {
  const std::scoped_lock lock(mutex_);
  return end_of_work();
}

std::shared_ptr<CudaEvent> OrderedQueue::end_of_work() {
  return capture_ != nullptr ? capture_->start : record_event(CU_EVENT_DISABLE_TIMING);
}

bool OrderedQueue::has_no_work() {
  return !is_capturing() && driver_.query_stream(stream_.get()) == CUDA_SUCCESS;
}

FaultMark OrderedQueue::faults_so_far() { return last_faults_ ? *last_faults_ : faults()->mark(); }

std::shared_ptr<CudaEvent> OrderedQueue::record_event(CUevent_flags flags) {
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

} // namespace kiln::detail::cuda
