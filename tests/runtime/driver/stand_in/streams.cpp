// Work runs when something waits for it, when its queue is long, and a step at each query.
#include "tests/runtime/driver/stand_in/stand_in.hpp"
#include "tests/runtime/driver/stand_in/state.hpp"

#include <array>
#include <atomic>

namespace kiln::test::stand_in::model {
namespace {

constexpr std::size_t longest_queue = 256;

std::atomic<std::int64_t> legacy_uses = 0;

using Streams = Table<CUstream, Stream>;

struct Event {
  int gpu = 0;
  bool is_timed = false;
  /// Null until it is recorded.
  std::shared_ptr<Stream> stream{};
  std::uint64_t position = 0;
  CUgraph capture = nullptr;
};
using Events = Table<CUevent, Event>;

CUresult query(Stream& stream, std::uint64_t position) {
  require_relaxed();
  if (stream.done >= position) {
    return CUDA_SUCCESS;
  }
  stream.run_until(stream.done + 1);
  return CUDA_ERROR_NOT_READY;
}

const Event& uncaptured_event_at(CUevent handle) {
  require(Events::at(handle)->capture == nullptr, "the event was recorded in a capture");
  return *Events::at(handle);
}

} // namespace

void Stream::submit(Work work) {
  if (capture != nullptr) {
    return Graphs::at(capture)->work.push_back(std::move(work));
  }
  queued.push_back(std::move(work));
  if (queued.size() > longest_queue) {
    run_until(done + 1);
  }
}

void Stream::run_until(std::uint64_t position) {
  for (; done < position; ++done) {
    queued.front()();
    queued.pop_front();
  }
}

const std::shared_ptr<Stream>& stream_at(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    return Streams::at(handle);
  }
  legacy_uses += handle == CU_STREAM_PER_THREAD ? 0 : 1;
  static const std::array defaults{Streams::add({.gpu = 0}), Streams::add({.gpu = 1})};
  return Streams::at(defaults.at(current_gpu()));
}

const std::shared_ptr<Stream>& uncaptured_stream_at(CUstream handle) {
  require(stream_at(handle)->capture == nullptr, "the stream is being captured");
  return stream_at(handle);
}

void create_stream(CUstream* stream, unsigned flags) {
  require(flags == CU_STREAM_NON_BLOCKING, "the stream would wait for the host's default one");
  *stream = Streams::add({.gpu = current_gpu()});
}

void destroy_stream(CUstream stream) {
  uncaptured_stream_at(stream);
  const std::shared_ptr<Stream> destroyed = Streams::remove(stream);
  destroyed->run_until(destroyed->end());
}

void stream_context(CUstream stream, CUcontext* context) {
  *context = context_of(stream_at(stream)->gpu);
}

void stream_id(CUstream stream, unsigned long long* id) {
  require_relaxed();
  *id = uncaptured_stream_at(stream)->id;
}

void synchronize_stream(CUstream stream) {
  require_relaxed();
  uncaptured_stream_at(stream)->run_until(stream_at(stream)->end());
}

CUresult query_stream(CUstream stream) {
  return query(*uncaptured_stream_at(stream), stream_at(stream)->end());
}

void wait_for_event(CUstream stream, CUevent event, unsigned /*flags*/) {
  const Event& awaited = *Events::at(event);
  if (awaited.capture != nullptr && stream_at(stream)->capture == nullptr) {
    stream_at(stream)->capture = awaited.capture;
    Graphs::at(awaited.capture)->forks.push_back(stream);
  }
  require(awaited.capture == stream_at(stream)->capture, "the wait crosses a capture's edge");
  if (awaited.stream && awaited.capture == nullptr) {
    stream_at(stream)->submit([awaited] { awaited.stream->run_until(awaited.position); });
  }
}

void create_event(CUevent* event, unsigned flags) {
  *event = Events::add({.gpu = current_gpu(), .is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
}

void destroy_event(CUevent event) { Events::remove(event); }

void record_event(CUevent event, CUstream stream) {
  Event& recorded = *Events::at(event);
  recorded.stream = stream_at(stream);
  recorded.position = recorded.stream->end();
  recorded.capture = recorded.stream->capture;
  require(recorded.gpu == recorded.stream->gpu, "the event is another GPU's");
}

CUresult query_event(CUevent event) {
  const Event& queried = uncaptured_event_at(event);
  return queried.stream ? query(*queried.stream, queried.position) : CUDA_SUCCESS;
}

void synchronize_event(CUevent event) {
  require_relaxed();
  if (const Event& awaited = uncaptured_event_at(event); awaited.stream) {
    awaited.stream->run_until(awaited.position);
  }
}

/// Each piece of work takes a millisecond.
void elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  const Event& first = uncaptured_event_at(start);
  const Event& last = uncaptured_event_at(end);
  for (const Event& event : {first, last}) {
    require(event.is_timed && event.stream && event.stream->done >= event.position,
            "an event is not timed, not recorded or not reached");
  }
  *milliseconds = static_cast<float>(last.position) - static_cast<float>(first.position);
}

} // namespace kiln::test::stand_in::model

void kiln::test::stand_in::replace_stream(CUstream stream) {
  const model::Call call("replace_stream");
  model::Stream& replaced = *model::uncaptured_stream_at(stream);
  replaced.run_until(replaced.end());
  replaced.id = model::new_handle();
}

std::int64_t kiln::test::stand_in::legacy_stream_uses() { return model::legacy_uses; }
