// Two GPUs in host memory. Queued work runs as late as CUDA allows, so a missing wait shows.
#pragma once

#include <cudaTypedefs.h>

#include <cstddef>

namespace kiln::test::stand_in::model {

/// Held for the length of each call below.
class Call {
public:
  explicit Call(const char* name);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();
};

// devices.cpp
void init(unsigned flags);
void version(int* number);
void error_name(CUresult result, const char** name);
void error_text(CUresult result, const char** text);
void device_count(int* count);
void device(CUdevice* device, int ordinal);
void device_name(char* name, int room, CUdevice device);
void device_attribute(int* value, CUdevice_attribute attribute, CUdevice device);
void retain_context(CUcontext* context, CUdevice device);
void current_context(CUcontext* context);
void set_context(CUcontext context);
void load_library(CUlibrary* library, const void* image, CUjit_option* jit_options,
                  void** jit_values, unsigned jit_count, CUlibraryOption* options, void** values,
                  unsigned count);
void unload_library(CUlibrary library);
void library_kernel(CUkernel* kernel, CUlibrary library, const char* name);
void kernel_function(CUfunction* function, CUkernel kernel);
void set_function_attribute(CUfunction function, CUfunction_attribute attribute, int value);
void largest_cluster(int* cubes, CUfunction function, const CUlaunchConfig* config);
void resident_clusters(int* clusters, CUfunction function, const CUlaunchConfig* config);
void launch(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned units_x,
            unsigned units_y, unsigned units_z, unsigned shared_bytes, CUstream stream,
            void** parameters, void** extra);
void launch_with_attributes(const CUlaunchConfig* config, CUfunction function, void** parameters,
                            void** extra);
void encode_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                CUtensorMapFloatOOBfill fill);
void encode_im2col_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                       const int* upper, cuuint32_t channels, cuuint32_t pixels,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave,
                       CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                       CUtensorMapFloatOOBfill fill);

// memory.cpp
void memory_info(std::size_t* free, std::size_t* total);
void create_pool(CUmemoryPool* pool, const CUmemPoolProps* properties);
void destroy_pool(CUmemoryPool pool);
void pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value);
void set_pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value);
void trim_pool(CUmemoryPool pool, std::size_t keep);
CUresult allocate(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream);
void free_in_order(CUdeviceptr address, CUstream stream);
void allocate_plain(CUdeviceptr* address, std::size_t bytes);
void free_plain(CUdeviceptr address);
void allocate_pinned(void** memory, std::size_t bytes, unsigned flags);
void pointer_attributes(unsigned count, CUpointer_attribute* names, void** values,
                        CUdeviceptr address);
void copy_to_device(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream);
void copy_to_host(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream);
void copy_on_device(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream);
void fill(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream);

// streams.cpp
void create_stream(CUstream* stream, unsigned flags);
void destroy_stream(CUstream stream);
void stream_context(CUstream stream, CUcontext* context);
void stream_id(CUstream stream, unsigned long long* id);
void synchronize_stream(CUstream stream);
CUresult query_stream(CUstream stream);
void wait_for_event(CUstream stream, CUevent event, unsigned flags);
void create_event(CUevent* event, unsigned flags);
void destroy_event(CUevent event);
void record_event(CUevent event, CUstream stream);
CUresult query_event(CUevent event);
void synchronize_event(CUevent event);
void elapsed_time(float* milliseconds, CUevent start, CUevent end);

// graphs.cpp
void begin_capture(CUstream stream, CUstreamCaptureMode mode);
void end_capture(CUstream stream, CUgraph* graph);
void is_capturing(CUstream stream, CUstreamCaptureStatus* status);
void capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                  const CUgraphNode** nodes, const CUgraphEdgeData** edges, std::size_t* count);
void exchange_capture_mode(CUstreamCaptureMode* mode);
void instantiate_graph(CUgraphExec* instance, CUgraph graph, unsigned long long flags);
void launch_graph(CUgraphExec instance, CUstream stream);
void destroy_graph(CUgraph graph);
void destroy_instance(CUgraphExec instance);
void create_user_object(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                        unsigned flags);
void release_user_object(CUuserObject object, unsigned references);
void retain_user_object(CUgraph graph, CUuserObject object, unsigned references, unsigned flags);

} // namespace kiln::test::stand_in::model
