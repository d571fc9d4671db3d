// The CUDA driver's functions, loaded on first use so that Kiln starts without a driver.
#pragma once

#include <cudaTypedefs.h>

#include <string>

namespace kiln::detail::cuda {

class Driver {
  void* library_;
  PFN_cuGetProcAddress_v12000 get_address_;

  void* find(const char* name, int version) const;

public:
  /// Throws `Unavailable` if there is no driver, or it cannot start.
  static const Driver& get();

  /// Whether this machine has a driver and a GPU, working or not.
  static bool is_installed();

  /// "CUDA_ERROR_OUT_OF_MEMORY: out of memory".
  [[nodiscard]] std::string explain(CUresult result) const;

  // A function's signature changes between versions of CUDA under one name, so each is asked for
  // at the version of its type.
#define KILN_SYMBOL(member, name, version)                                                         \
  const PFN_##name##_v##version member =                                                           \
      reinterpret_cast<PFN_##name##_v##version>(find(#name, version))
  KILN_SYMBOL(init, cuInit, 2000);
  KILN_SYMBOL(driver_version, cuDriverGetVersion, 2020);
  KILN_SYMBOL(error_name, cuGetErrorName, 6000);
  KILN_SYMBOL(error_text, cuGetErrorString, 6000);
  KILN_SYMBOL(device_count, cuDeviceGetCount, 2000);
  KILN_SYMBOL(device, cuDeviceGet, 2000);
  KILN_SYMBOL(device_name, cuDeviceGetName, 2000);
  KILN_SYMBOL(device_attribute, cuDeviceGetAttribute, 2000);
  KILN_SYMBOL(retain_primary_context, cuDevicePrimaryCtxRetain, 7000);
  KILN_SYMBOL(current_context, cuCtxGetCurrent, 4000);
  KILN_SYMBOL(set_context, cuCtxSetCurrent, 4000);

  KILN_SYMBOL(memory_info, cuMemGetInfo, 3020);
  KILN_SYMBOL(create_pool, cuMemPoolCreate, 11020);
  KILN_SYMBOL(destroy_pool, cuMemPoolDestroy, 11020);
  KILN_SYMBOL(pool_attribute, cuMemPoolGetAttribute, 11020);
  KILN_SYMBOL(set_pool_attribute, cuMemPoolSetAttribute, 11020);
  KILN_SYMBOL(trim_pool, cuMemPoolTrimTo, 11020);
  KILN_SYMBOL(allocate, cuMemAllocFromPoolAsync, 11020);
  KILN_SYMBOL(free, cuMemFreeAsync, 11020);
  KILN_SYMBOL(allocate_on_host, cuMemHostAlloc, 2020);
  KILN_SYMBOL(allocate_plain, cuMemAlloc, 3020);
  KILN_SYMBOL(free_plain, cuMemFree, 3020);
  KILN_SYMBOL(pointer_attributes, cuPointerGetAttributes, 7000);
  KILN_SYMBOL(copy_to_device, cuMemcpyHtoDAsync, 3020);
  KILN_SYMBOL(copy_to_host, cuMemcpyDtoHAsync, 3020);
  KILN_SYMBOL(copy_on_device, cuMemcpyDtoDAsync, 3020);
  KILN_SYMBOL(fill, cuMemsetD8Async, 3020);

  KILN_SYMBOL(load_library, cuLibraryLoadData, 12000);
  KILN_SYMBOL(unload_library, cuLibraryUnload, 12000);
  KILN_SYMBOL(library_kernel, cuLibraryGetKernel, 12000);
  KILN_SYMBOL(kernel_function, cuKernelGetFunction, 12000);
  KILN_SYMBOL(set_function_attribute, cuFuncSetAttribute, 9000);
  KILN_SYMBOL(largest_cluster, cuOccupancyMaxPotentialClusterSize, 11070);
  KILN_SYMBOL(resident_clusters, cuOccupancyMaxActiveClusters, 11070);
  KILN_SYMBOL(launch, cuLaunchKernel, 4000);
  KILN_SYMBOL(launch_with_attributes, cuLaunchKernelEx, 11060);
  KILN_SYMBOL(encode_map, cuTensorMapEncodeTiled, 12000);
  KILN_SYMBOL(encode_im2col_map, cuTensorMapEncodeIm2col, 12000);

  KILN_SYMBOL(create_stream, cuStreamCreate, 2000);
  KILN_SYMBOL(destroy_stream, cuStreamDestroy, 4000);
  KILN_SYMBOL(stream_context, cuStreamGetCtx, 9020);
  KILN_SYMBOL(stream_id, cuStreamGetId, 12000);
  KILN_SYMBOL(synchronize_stream, cuStreamSynchronize, 2000);
  KILN_SYMBOL(query_stream, cuStreamQuery, 2000);
  KILN_SYMBOL(wait_for_event, cuStreamWaitEvent, 3020);
  KILN_SYMBOL(create_event, cuEventCreate, 2000);
  KILN_SYMBOL(destroy_event, cuEventDestroy, 4000);
  KILN_SYMBOL(record_event, cuEventRecord, 2000);
  KILN_SYMBOL(query_event, cuEventQuery, 2000);
  KILN_SYMBOL(synchronize_event, cuEventSynchronize, 2000);
  KILN_SYMBOL(elapsed_time, cuEventElapsedTime, 2000);

  KILN_SYMBOL(begin_capture, cuStreamBeginCapture, 10010);
  KILN_SYMBOL(end_capture, cuStreamEndCapture, 10000);
  KILN_SYMBOL(is_capturing, cuStreamIsCapturing, 10000);
  KILN_SYMBOL(capture_info, cuStreamGetCaptureInfo, 12030);
  KILN_SYMBOL(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010);
  KILN_SYMBOL(instantiate_graph, cuGraphInstantiateWithFlags, 11040);
  KILN_SYMBOL(launch_graph, cuGraphLaunch, 10000);
  KILN_SYMBOL(destroy_graph, cuGraphDestroy, 10000);
  KILN_SYMBOL(destroy_instance, cuGraphExecDestroy, 10000);
  KILN_SYMBOL(create_user_object, cuUserObjectCreate, 11030);
  KILN_SYMBOL(release_user_object, cuUserObjectRelease, 11030);
  KILN_SYMBOL(retain_user_object, cuGraphRetainUserObject, 11030);
#undef KILN_SYMBOL

private:
  Driver();
};

/// Whether a handle names one of CUDA's default streams, which mean that of the current context.
inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Whether this is a child that was forked after the driver started. No call can work there, and
/// pinned memory is gone.
bool is_lost_to_fork();
/// Throws if so.
void refuse_after_fork();

} // namespace kiln::detail::cuda
