// The parameters are the tensors' addresses, their maps, the scalars, and the fault channel.
#include "runtime/src/backends/cuda/loaded_kernel.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/clusters.hpp"
#include "runtime/src/backends/cuda/tensor_map.hpp"
#include "runtime/src/compile/program.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::cuda {

LoadedKernel::LoadedKernel(Gpu& gpu, Program& program)
    : gpu_(gpu), maps_(program.signature().maps), units_(program.function().header.cube_dim),
      shared_bytes_(static_cast<unsigned>(program.signature().shared_bytes)),
      starts_early_(program.signature().starts_early &&
                    gpu.target().architecture >= first_with_early_starts) {
  const Binary& binary = program.compiled().binary;
  const GeneratedSource& source = program.source();
  const Gpu::Relaxed relaxed(gpu_);
  library_ = gpu_.libraries().load((binary.code.empty() ? binary.ptx : binary.code).c_str(),
                                   source.entry.c_str());
  auto undo = llvm::make_scope_exit([&] { gpu_.driver().unload_library(library_.library); });
  gpu_.check(gpu_.driver().set_function_attribute(library_.function,
                                                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                                  static_cast<int>(shared_bytes_)),
             "reserve a kernel's shared memory");
  require_room_for_cluster(program.function().header);
  if (program.signature().may_be_grouped && gpu.target().max_cubes_per_cluster > 1) {
    for (auto& [cluster, most_cubes] : groupings_) {
      const int room = resident_cubes(gpu_, library_.function, cluster, units_, shared_bytes_);
      // Cubes that can share a multiprocessor might crowd some, and leave others idle.
      most_cubes = room <= gpu.target().multiprocessors ? room : 0;
    }
  }
  if (!source.checks.empty()) {
    library_.fault_number = gpu_.faults().add_kernel(program.function(), source.checks);
  }
  undo.release();
}

LoadedKernel::~LoadedKernel() { gpu_.libraries().drop(library_); }

void LoadedKernel::require_room_for_cluster(const FunctionHeader& header) const {
  if (header.cluster_dim.count() <= portable_cluster_size) {
    return;
  }
  const int most =
      allow_large_clusters(gpu_, library_.function, header.cluster_dim, units_, shared_bytes_);
  if (header.cluster_dim.count() > most) {
    fail(
        ErrorKind::InvalidLaunch,
        "kernel {} asks for clusters of {} cubes, and this GPU has room for {} of its cubes in one",
        quote(header.name), header.cluster_dim.count(), most);
  }
}

void LoadedKernel::launch(CUstream stream, const Launch& launch, FaultSlot* slot,
                          StreamPosition offset) const {
  llvm::SmallVector<void*, 24> parameters;
  parameters.resize_for_overwrite(launch.tensors.size() + maps_.size() + 2);
  void** next = parameters.data();
  for (const PlacedTensor& tensor : launch.tensors) {
    *next++ = const_cast<Address*>(&tensor.address);
  }
  llvm::SmallVector<CUtensorMap, 4> maps;
  maps.reserve(maps_.size());
  for (const MapSlot& map : maps_) {
    *next++ = &maps.emplace_back(encode_map(gpu_, map, launch.tensors[map.argument]));
  }
  if (!launch.scalars.empty()) {
    *next++ = const_cast<std::byte*>(launch.scalars.data());
  }
  FaultChannel faults =
      slot == nullptr ? FaultChannel{} : Faults::channel_to(*slot, library_.fault_number, offset);
  *next = &faults; // The driver reads only as many as the kernel has.
  gpu_.check(start(stream, launch.cubes, parameters.data()), "launch a kernel");
}

CUresult LoadedKernel::start(CUstream stream, Dim3 cubes, void** parameters) const {
  // A kernel's handle needs no current context, but the driver must look up its function.
  auto* const function =
      is_default_stream(stream) ? library_.function : reinterpret_cast<CUfunction>(library_.kernel);
  CUlaunchConfig config = launch_config(cubes, units_, shared_bytes_, stream);
  llvm::SmallVector<CUlaunchAttribute, 2> attributes;
  if (starts_early_) {
    attributes.push_back({});
    attributes.back().id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes.back().value.programmaticStreamSerializationAllowed = 1;
  }
  const auto* const grouping = std::ranges::find_if(groupings_, [&](const Grouping& each) {
    return cubes.count() <= each.most_cubes && cubes.x % each.cluster == 0;
  });
  if (grouping != groupings_.end()) {
    attributes.push_back(clusters_of(grouping->cluster));
  }
  if (attributes.empty()) {
    return gpu_.driver().launch(function, config.gridDimX, config.gridDimY, config.gridDimZ,
                                config.blockDimX, config.blockDimY, config.blockDimZ, shared_bytes_,
                                stream, parameters, nullptr);
  }
  config.attrs = attributes.data();
  config.numAttrs = static_cast<unsigned>(attributes.size());
  return gpu_.driver().launch_with_attributes(&config, function, parameters, nullptr);
}

} // namespace kiln::detail::cuda
