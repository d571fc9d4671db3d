// The two GPUs, their contexts and their code. They differ, so a mix-up shows.
#include "tests/runtime/driver/stand_in/state.hpp"

#include <array>
#include <cstdio>
#include <set>
#include <span>

namespace kiln::test::stand_in::model {
namespace {

struct Library {
  /// Those on which a function has been asked for.
  std::set<int> gpus{};
  bool is_poke = false;
};
using Libraries = Table<CUlibrary, Library>;

std::array<char, gpu_count> contexts;
std::array<int, gpu_count> context_references;
thread_local CUcontext thread_context = nullptr;

/// A library's one kernel and its functions have the library's own handle.
Library& library_of(void* kernel) { return *Libraries::at(static_cast<CUlibrary>(kernel)); }

/// As a kernel's CUDA source declares them.
struct FaultRecord {
  std::uint32_t* claimed;
  std::uint32_t written, reported, kernel, site;
  std::int64_t cube, unit, index, start, length;
};
struct FaultChannel {
  FaultRecord* record;
  std::uint32_t kernel;
};

/// What `y[at[0]] = 1` reports if `y` has one element. Its parameters are the two addresses, the
/// scalars and the channel.
Work check_of_poke(void** parameters) {
  return [at = *static_cast<const int* const*>(parameters[0]),
          channel = *static_cast<const FaultChannel*>(parameters[3])] {
    FaultRecord& record = *channel.record;
    std::uint32_t& claimed = *record.claimed;
    if (*at != 0 && claimed == record.reported) {
      record.kernel = channel.kernel;
      record.site = 2;
      record.index = *at;
      record.length = 1;
      record.written = ++claimed;
    }
  };
}

} // namespace

CUcontext context_of(int gpu) { return reinterpret_cast<CUcontext>(&contexts.at(gpu)); }

int current_gpu() {
  require(thread_context != nullptr, "no context is current");
  return static_cast<int>(reinterpret_cast<char*>(thread_context) - contexts.data());
}

void init(unsigned flags) { require(flags == 0, "the flags are not 0"); }

void version(int* number) { *number = has_quirk("old_driver") ? 12080 : CUDA_VERSION; }

void error_name(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR";
}

void error_text(CUresult /*result*/, const char** text) { *text = "from the stand-in driver"; }

void device_count(int* count) { *count = gpu_count; }

void device(CUdevice* device, int ordinal) {
  require(ordinal >= 0 && ordinal < gpu_count, "there is no such GPU");
  *device = ordinal;
}

void device_name(char* name, int room, CUdevice device) {
  std::snprintf(name, room, "Stand-in GPU %d", device);
}

void device_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const std::map<CUdevice_attribute, std::array<int, gpu_count>> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
       {has_quirk("old_gpu") || has_quirk("old_gpus") ? 7 : 9, has_quirk("old_gpus") ? 7 : 8}},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, {0, 0}},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, {has_quirk("slice") ? 16 : 132, 108}},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, {2048, 2048}},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, {1024, 1024}},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, {232448, 166912}},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, {has_quirk("no_pools") ? 0 : 1, 1}},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, {1 << 10, 1 << 10}}};
  require(values.contains(attribute), "the model lacks this attribute");
  *value = values.at(attribute).at(device);
}

void retain_context(CUcontext* context, CUdevice device) {
  ++context_references.at(device);
  *context = context_of(device);
}

void current_context(CUcontext* context) { *context = thread_context; }

void set_context(CUcontext context) {
  thread_context = context;
  require(context == nullptr || context_references.at(current_gpu()) > 0,
          "nobody retains the context");
}

void load_library(CUlibrary* library, const void* image, CUjit_option* /*jit_options*/,
                  void** /*jit_values*/, unsigned /*jit_count*/, CUlibraryOption* /*options*/,
                  void** /*values*/, unsigned /*count*/) {
  require_relaxed();
  const std::string_view start = static_cast<const char*>(image);
  require(start.starts_with("\177ELF") || start.starts_with("//"), "the image is no cubin or PTX");
  *library = Libraries::add({});
}

void unload_library(CUlibrary library) { Libraries::remove(library); }

void library_kernel(CUkernel* kernel, CUlibrary library, const char* name) {
  library_of(library).is_poke = name == std::string_view("kiln_poke_one");
  *kernel = reinterpret_cast<CUkernel>(library);
}

void kernel_function(CUfunction* function, CUkernel kernel) {
  library_of(kernel).gpus.insert(current_gpu());
  *function = reinterpret_cast<CUfunction>(kernel);
}

void set_function_attribute(CUfunction function, CUfunction_attribute /*attribute*/,
                            int /*value*/) {
  require(library_of(function).gpus.contains(current_gpu()), "the function is another GPU's");
}

void largest_cluster(int* cubes, CUfunction function, const CUlaunchConfig* /*config*/) {
  library_of(function);
  *cubes = has_quirk("slice") ? 8 : 16;
}

void resident_clusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  library_of(function);
  *clusters = config->attrs[0].value.clusterDim.x == 2 ? 66 : 30;
}

void launch(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned /*units_x*/,
            unsigned /*units_y*/, unsigned /*units_z*/, unsigned /*shared_bytes*/, CUstream stream,
            void** parameters, void** /*extra*/) {
  Stream& queue = *stream_at(stream);
  require(library_of(function).gpus.contains(queue.gpu), "the kernel was loaded for another GPU");
  require(x > 0 && y > 0 && z > 0, "the grid is empty");
  queue.submit([function, work = library_of(function).is_poke ? check_of_poke(parameters) : [] {}] {
    library_of(function); // Its code must still be loaded.
    work();
  });
}

void launch_with_attributes(const CUlaunchConfig* config, CUfunction function, void** parameters,
                            void** extra) {
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    require(attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
                config->gridDimX % attribute.value.clusterDim.x == 0,
            "the grid is no whole number of clusters");
  }
  launch(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
         config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, parameters,
         extra);
}

void encode_map(CUtensorMap* map, CUtensorMapDataType /*type*/, cuuint32_t rank, void* address,
                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                const cuuint32_t* /*steps*/, CUtensorMapInterleave /*interleave*/,
                CUtensorMapSwizzle /*swizzle*/, CUtensorMapL2promotion /*promotion*/,
                CUtensorMapFloatOOBfill /*fill*/) {
  current_gpu();
  require(reinterpret_cast<std::uintptr_t>(address) % 16 == 0, "the tensor is misaligned");
  for (cuuint32_t i = 0; i < rank; ++i) {
    require(extents[i] > 0 && box[i] > 0 && (i == 0 || strides[i - 1] % 16 == 0),
            "an axis is wrong");
  }
  *map = {};
}

void encode_im2col_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                       const int* upper, cuuint32_t channels, cuuint32_t pixels,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave,
                       CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                       CUtensorMapFloatOOBfill fill) {
  require(rank >= 3 && rank <= 5, "the rank is wrong");
  require(channels > 0 && channels <= 256 && pixels > 0 && pixels <= 1024, "the box is wrong");
  const int limit = 1 << ((16 / (rank - 2)) - 1);
  for (cuuint32_t i = 0; i < rank - 2; ++i) {
    require(lower[i] >= -limit && lower[i] < limit && upper[i] >= -limit && upper[i] < limit,
            "a corner is out of range");
    require(static_cast<std::int64_t>(extents[i + 1]) + upper[i] > lower[i],
            "the corners enclose nothing");
    require(steps[i + 1] <= 8, "a step is too long");
  }
  // The other rules are those of a tiled map whose box is one step.
  encode_map(map, type, rank, address, extents, strides, steps, steps, interleave, swizzle,
             promotion, fill);
}

} // namespace kiln::test::stand_in::model
