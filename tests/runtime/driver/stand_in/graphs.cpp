// A graph is a list of work, and an instance is a copy of it.
#include "tests/runtime/driver/stand_in/state.hpp"

#include <utility>

namespace kiln::test::stand_in::model {
namespace {

using Instances = Table<CUgraphExec, Graph>;
using UserObjects = Table<CUuserObject, std::shared_ptr<void>>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
int global_captures = 0;

} // namespace

void require_relaxed() {
  require(thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || global_captures == 0,
          "the call would ruin a capture of the host's, since this thread is not relaxed");
}

void begin_capture(CUstream stream, CUstreamCaptureMode mode) {
  require(stream != nullptr && stream != CU_STREAM_LEGACY, "the default stream is captured");
  uncaptured_stream_at(stream)->capture =
      Graphs::add({.is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL});
  global_captures += mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? 1 : 0;
}

void end_capture(CUstream stream, CUgraph* graph) {
  *graph = std::exchange(stream_at(stream)->capture, nullptr);
  require(*graph != nullptr, "the stream is not being captured");
  for (CUstream fork : Graphs::at(*graph)->forks) {
    stream_at(fork)->capture = nullptr;
  }
  global_captures -= Graphs::at(*graph)->is_global ? 1 : 0;
}

void is_capturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream_at(stream)->capture == nullptr ? CU_STREAM_CAPTURE_STATUS_NONE
                                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                  const CUgraphNode** /*nodes*/, const CUgraphEdgeData** /*edges*/,
                  std::size_t* /*count*/) {
  is_capturing(stream, status);
  *graph = stream_at(stream)->capture;
  *id = reinterpret_cast<cuuint64_t>(*graph);
}

void exchange_capture_mode(CUstreamCaptureMode* mode) { std::swap(*mode, thread_mode); }

void instantiate_graph(CUgraphExec* instance, CUgraph graph, unsigned long long /*flags*/) {
  current_gpu();
  *instance = Instances::add(*Graphs::at(graph));
}

void launch_graph(CUgraphExec instance, CUstream stream) {
  uncaptured_stream_at(stream)->submit([graph = Instances::at(instance)] {
    for (const Work& work : graph->work) {
      work();
    }
  });
}

void destroy_graph(CUgraph graph) { Graphs::remove(graph); }

void destroy_instance(CUgraphExec instance) { Instances::remove(instance); }

void create_user_object(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                        unsigned /*flags*/) {
  require(references == 1, "the model has one reference to a user object");
  *object = UserObjects::add({data, [destroy](void* held) { after_call([=] { destroy(held); }); }});
}

void release_user_object(CUuserObject object, unsigned /*references*/) {
  UserObjects::remove(object);
}

void retain_user_object(CUgraph graph, CUuserObject object, unsigned /*references*/,
                        unsigned flags) {
  require(flags == CU_GRAPH_USER_OBJECT_MOVE, "the model only moves a user object to a graph");
  Graphs::at(graph)->user_objects.push_back(UserObjects::remove(object));
}

} // namespace kiln::test::stand_in::model
