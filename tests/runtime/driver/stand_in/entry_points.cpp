// The functions of runtime/src/backends/cuda/driver.hpp, and what each makes or destroys.
#include "tests/runtime/driver/stand_in/entry_point.hpp"

namespace kiln::test::stand_in {
namespace {

Effect makes(const char* thing) { return {.thing = thing, .change = 1}; }

Effect destroys(const char* thing) {
  return {.thing = thing, .change = -1, .survives_failure = true};
}

/// Gives a function that takes the effect, and adds the entry point.
template <class Pointer, auto Model>
auto adder(std::list<EntryPoint>& entries, const char* name, int version) {
  return [&entries, name, version](Effect effect = {}) {
    const Pointer watched = Trampolines<Model>::watched;
    Trampolines<Model>::entry =
        &entries.emplace_back(name, version, effect, reinterpret_cast<void*>(watched),
                              reinterpret_cast<void*>(Trampolines<Model>::modelled));
  };
}

} // namespace

std::list<EntryPoint> make_entry_points() {
  std::list<EntryPoint> entries;
#define KILN_ENTRY(name, version, function)                                                        \
  adder<PFN_##name##_v##version, model::function>(entries, #name, version)
  KILN_ENTRY(cuInit, 2000, init)();
  KILN_ENTRY(cuDriverGetVersion, 2020, version)();
  KILN_ENTRY(cuGetErrorName, 6000, error_name)();
  KILN_ENTRY(cuGetErrorString, 6000, error_text)();
  KILN_ENTRY(cuDeviceGetCount, 2000, device_count)();
  KILN_ENTRY(cuDeviceGet, 2000, device)();
  KILN_ENTRY(cuDeviceGetName, 2000, device_name)();
  KILN_ENTRY(cuDeviceGetAttribute, 2000, device_attribute)();
  KILN_ENTRY(cuDevicePrimaryCtxRetain, 7000, retain_context)(makes("context"));
  KILN_ENTRY(cuCtxGetCurrent, 4000, current_context)();
  KILN_ENTRY(cuCtxSetCurrent, 4000, set_context)();
  KILN_ENTRY(cuLibraryLoadData, 12000, load_library)(makes("library"));
  KILN_ENTRY(cuLibraryUnload, 12000, unload_library)(destroys("library"));
  KILN_ENTRY(cuLibraryGetKernel, 12000, library_kernel)();
  KILN_ENTRY(cuKernelGetFunction, 12000, kernel_function)();
  KILN_ENTRY(cuFuncSetAttribute, 9000, set_function_attribute)();
  KILN_ENTRY(cuOccupancyMaxActiveClusters, 11070, resident_clusters)();
  KILN_ENTRY(cuOccupancyMaxPotentialClusterSize, 11070, largest_cluster)();
  KILN_ENTRY(cuLaunchKernel, 4000, launch)();
  KILN_ENTRY(cuLaunchKernelEx, 11060, launch_with_attributes)();
  KILN_ENTRY(cuTensorMapEncodeTiled, 12000, encode_map)();
  KILN_ENTRY(cuTensorMapEncodeIm2col, 12000, encode_im2col_map)();

  KILN_ENTRY(cuMemGetInfo, 3020, memory_info)();
  KILN_ENTRY(cuMemPoolCreate, 11020, create_pool)(makes("pool"));
  KILN_ENTRY(cuMemPoolDestroy, 11020, destroy_pool)(destroys("pool"));
  KILN_ENTRY(cuMemPoolGetAttribute, 11020, pool_attribute)();
  KILN_ENTRY(cuMemPoolSetAttribute, 11020, set_pool_attribute)();
  KILN_ENTRY(cuMemPoolTrimTo, 11020, trim_pool)();
  KILN_ENTRY(cuMemAllocFromPoolAsync, 11020, allocate)(makes("pool memory"));
  KILN_ENTRY(cuMemFreeAsync, 11020, free_in_order)({"pool memory", -1});
  KILN_ENTRY(cuMemAlloc, 3020, allocate_plain)(makes("plain memory"));
  KILN_ENTRY(cuMemFree, 3020, free_plain)({"plain memory", -1});
  KILN_ENTRY(cuMemHostAlloc, 2020, allocate_pinned)(makes("pinned memory"));
  KILN_ENTRY(cuPointerGetAttributes, 7000, pointer_attributes)();
  KILN_ENTRY(cuMemcpyHtoDAsync, 3020, copy_to_device)();
  KILN_ENTRY(cuMemcpyDtoHAsync, 3020, copy_to_host)();
  KILN_ENTRY(cuMemcpyDtoDAsync, 3020, copy_on_device)();
  KILN_ENTRY(cuMemsetD8Async, 3020, fill)();

  KILN_ENTRY(cuStreamCreate, 2000, create_stream)(makes("stream"));
  KILN_ENTRY(cuStreamDestroy, 4000, destroy_stream)(destroys("stream"));
  KILN_ENTRY(cuStreamGetCtx, 9020, stream_context)();
  KILN_ENTRY(cuStreamGetId, 12000, stream_id)();
  KILN_ENTRY(cuStreamSynchronize, 2000, synchronize_stream)();
  KILN_ENTRY(cuStreamQuery, 2000, query_stream)();
  KILN_ENTRY(cuStreamWaitEvent, 3020, wait_for_event)();
  KILN_ENTRY(cuEventCreate, 2000, create_event)(makes("event"));
  KILN_ENTRY(cuEventDestroy, 4000, destroy_event)(destroys("event"));
  KILN_ENTRY(cuEventRecord, 2000, record_event)();
  KILN_ENTRY(cuEventQuery, 2000, query_event)();
  KILN_ENTRY(cuEventSynchronize, 2000, synchronize_event)();
  KILN_ENTRY(cuEventElapsedTime, 2000, elapsed_time)();

  KILN_ENTRY(cuStreamBeginCapture, 10010, begin_capture)(makes("graph"));
  KILN_ENTRY(cuStreamEndCapture, 10000, end_capture)({.survives_failure = true});
  KILN_ENTRY(cuStreamIsCapturing, 10000, is_capturing)();
  KILN_ENTRY(cuStreamGetCaptureInfo, 12030, capture_info)();
  KILN_ENTRY(cuThreadExchangeStreamCaptureMode, 10010, exchange_capture_mode)();
  KILN_ENTRY(cuGraphInstantiateWithFlags, 11040, instantiate_graph)(makes("instance"));
  KILN_ENTRY(cuGraphLaunch, 10000, launch_graph)();
  KILN_ENTRY(cuGraphDestroy, 10000, destroy_graph)(destroys("graph"));
  KILN_ENTRY(cuGraphExecDestroy, 10000, destroy_instance)(destroys("instance"));
  KILN_ENTRY(cuUserObjectCreate, 11030, create_user_object)();
  KILN_ENTRY(cuUserObjectRelease, 11030, release_user_object)();
  KILN_ENTRY(cuGraphRetainUserObject, 11030, retain_user_object)();
#undef KILN_ENTRY
  return entries;
}

} // namespace kiln::test::stand_in
