// How many cubes a GPU takes in a cluster. Only the driver can tell, and only for a given kernel.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

/// Every GPU with clusters takes this many cubes in one. More must be asked for.
inline constexpr int portable_cluster_size = 8;

/// A launch configuration with no attributes.
inline CUlaunchConfig launch_config(Dim3 cubes, Dim3 units, unsigned shared_bytes,
                                    CUstream stream) {
  const auto narrow = [](std::int64_t extent) { return static_cast<unsigned>(extent); };
  return {narrow(cubes.x), narrow(cubes.y), narrow(cubes.z), narrow(units.x), narrow(units.y),
          narrow(units.z), shared_bytes,    stream,          nullptr,         0};
}

/// A launch's request for clusters of so many cubes along x.
inline CUlaunchAttribute clusters_of(int cubes) {
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attribute.value.clusterDim = {static_cast<unsigned>(cubes), 1, 1};
  return attribute;
}

/// How many of a function's cubes the GPU holds at once, in clusters of this size.
int resident_cubes(Gpu& gpu, CUfunction function, int cluster, Dim3 units, unsigned shared_bytes);

/// Lets a function have more than the portable size, and gives the most that fit. For all of
/// these, the context is current, and capture relaxed.
int allow_large_clusters(Gpu& gpu, CUfunction function, Dim3 cubes, Dim3 units,
                         unsigned shared_bytes);

/// The most for every kernel, and no more than its architecture's target says.
int largest_cluster_of_any_kernel(Gpu& gpu);

} // namespace kiln::detail::cuda
