// A cluster runs on one group of multiprocessors. A slice of a GPU may have only small groups.
#include "runtime/src/backends/cuda/clusters.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {
namespace {

/// No GPU that has large clusters has more groups of multiprocessors.
constexpr int most_groups = 8;

constexpr const char* empty_kernel = R"(// The driver compiles this for any GPU with clusters.
.version 8.0
.target sm_90
.address_size 64
.visible .entry empty() { ret; }
)";

} // namespace

int resident_cubes(Gpu& gpu, CUfunction function, int cluster, Dim3 units, unsigned shared_bytes) {
  CUlaunchAttribute size = clusters_of(cluster);
  CUlaunchConfig config = launch_config(cluster, units, shared_bytes, gpu.side_stream());
  config.attrs = &size;
  config.numAttrs = 1;
  int clusters = 0;
  gpu.check(gpu.driver().resident_clusters(&clusters, function, &config),
            "query the room for clusters");
  return clusters * cluster;
}

int allow_large_clusters(Gpu& gpu, CUfunction function, Dim3 cubes, Dim3 units,
                         unsigned shared_bytes) {
  gpu.check(gpu.driver().set_function_attribute(
                function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            "allow a kernel's clusters");
  const CUlaunchConfig config = launch_config(cubes, units, shared_bytes, gpu.side_stream());
  int most = 0;
  gpu.check(gpu.driver().largest_cluster(&most, function, &config), "query the size of a cluster");
  return most;
}

int largest_cluster_of_any_kernel(Gpu& gpu) {
  const Target& target = gpu.target();
  const int nominal = target.max_cubes_per_cluster;
  // Some group of a whole GPU must be large enough, and the probe takes 100 ms to compile until
  // the driver has it in its cache.
  if (nominal <= portable_cluster_size || target.multiprocessors > most_groups * (nominal - 1)) {
    return nominal;
  }
  LoadedLibrary probe;
  try {
    probe = gpu.libraries().load(empty_kernel, "empty");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Driver) {
      throw;
    }
    return portable_cluster_size; // The host may have switched the driver's compiler off.
  }
  const auto unload = llvm::make_scope_exit([&] { gpu.driver().unload_library(probe.library); });
  // With all the shared memory, a cube has a multiprocessor to itself.
  const auto shared_bytes = static_cast<int>(target.max_shared_bytes);
  gpu.check(gpu.driver().set_function_attribute(
                probe.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
            "query the size of a cluster");
  const int most = allow_large_clusters(gpu, probe.function, nominal, target.max_units_per_cube,
                                        static_cast<unsigned>(shared_bytes));
  return std::clamp(most, 1, nominal);
}

} // namespace kiln::detail::cuda
