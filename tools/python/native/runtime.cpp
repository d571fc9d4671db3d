// Devices, streams, compiled kernels, bundles and the checks of tests. Whatever may wait or compile
// does so without the GIL.
#include "borrower.hpp"

#include <kiln/runtime/bundle.hpp>
#include <kiln/testing.hpp>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>

namespace kiln::python {
namespace {

using Unlocked = nb::call_guard<WithoutGil>;
using Path = std::filesystem::path;

void bind_target(nb::module_& module) {
  using enum Feature;
  nb::enum_<Feature>(module, "Feature", "What only some architectures have.")
      .value("BF16_INSTRUCTIONS", Bf16Instructions)
      .value("FP8_INSTRUCTIONS", Fp8Instructions)
      .value("CLUSTERS", Clusters)
      .value("ASYNC_COPIES", AsyncCopies)
      .value("TMA", Tma)
      .value("WARPGROUPS", Warpgroups)
      .value("TENSOR_CORES", TensorCores)
      .value("INLINE_PTX", InlinePtx);
  nb::class_<Target>(module, "Target", "An architecture with its limits.")
      .def(nb::new_(&Target::named), "name"_a, "A typical device, such as 'sm_80' or 'cpu'.")
      .def_prop_ro("name", &Target::name)
      .def_prop_ro("is_cpu", &Target::is_cpu)
      .def_ro("architecture", &Target::architecture)
      .def_ro("multiprocessors", &Target::multiprocessors)
      .def_ro("plane_size", &Target::plane_size)
      .def_ro("max_units_per_cube", &Target::max_units_per_cube)
      .def_ro("max_shared_bytes", &Target::max_shared_bytes)
      .def_ro("vector_bytes", &Target::vector_bytes)
      .def("has", &Target::has, "feature"_a);

  nb::class_<Grid>(module, "Grid", nb::is_final(), "The cubes of a launch, and the units of each.")
      .def(
          "__init__",
          [](Grid* self, Dim3 cubes, nb::handle units, Dim3 cluster) {
            const bool leaves_units = units.is_none() && cluster.count() == 1;
            new (self)
                Grid(leaves_units
                         ? Grid(cubes)
                         : Grid(cubes, units.is_none() ? Grid::default_units : from<Dim3>(units),
                                cluster));
          },
          "cubes"_a, "units"_a = nb::none(), "cluster"_a = 1,
          "With no units, a kernel with tiles chooses them, and any other has 256.")
      .def_static("covering", &Grid::covering, "count"_a, "units"_a = Grid::default_units,
                  "The fewest cubes that have `count` units among them.")
      .def_prop_ro("cubes", [](const Grid& self) { return to_tuple(self.cubes()); })
      .def_prop_ro("units", [](const Grid& self) { return to_tuple(self.units()); });
}

std::string page_of(const CompiledKernel& kernel) {
  const auto read_source = nb::cast<ReadSource>(from_package("_source", "text_of"));
  const WithoutGil unlocked;
  return to_html({&kernel, 1}, read_source);
}

void bind_compiled_kernel(nb::module_& module) {
  nb::class_<KernelStats>(module, "KernelStats", "What a compiled kernel uses.")
      .def_ro("registers", &KernelStats::registers)
      .def_ro("spill_bytes", &KernelStats::spill_bytes)
      .def_ro("shared_bytes", &KernelStats::shared_bytes)
      .def_ro("local_bytes", &KernelStats::local_bytes)
      .def_ro("notes", &KernelStats::notes);
  using Self = const CompiledKernel&;
  nb::class_<CompiledKernel>(module, "CompiledKernel", "One variant of a kernel, at each stage.")
      .def_prop_ro("name", &CompiledKernel::name)
      .def("ir", &CompiledKernel::ir, Unlocked(), "The IR as expanded. It is a .kir file's text.")
      .def("optimized_ir", &CompiledKernel::optimized_ir, Unlocked())
      .def("cuda", &CompiledKernel::cuda, Unlocked())
      .def("ptx", &CompiledKernel::ptx, Unlocked())
      .def("llvm", &CompiledKernel::llvm, Unlocked())
      .def("stats", &CompiledKernel::stats, Unlocked())
      .def("html", page_of,
           "A page that links the Python, the IR, the CUDA and the PTX line by line.")
      .def("_repr_html_",
           [](Self self) { return from_package("_kernel", "framed")(page_of(self)); })
      .def("__repr__",
           [](Self self) { return fmt::format("<kiln.CompiledKernel {}>", self.name()); });

  // Each gives its failure, which is empty if the check holds.
  module.def("_ir_matches", [](Self kernel, const Path& path) {
    return testing::ir_matches(kernel, path, here()).failure;
  });
  module.def("_cuda_matches", [](Self kernel, const Path& path) {
    return testing::cuda_matches(kernel, path, here()).failure;
  });
  module.def(
      "_fits",
      [](Self kernel, std::optional<int> registers, std::optional<int> spill_bytes,
         std::optional<std::int64_t> shared_bytes, std::optional<int> local_bytes, bool notes) {
        return testing::fits(kernel, {registers, spill_bytes, shared_bytes, local_bytes, notes})
            .failure;
      },
      "kernel"_a, "registers"_a.none(), "spill_bytes"_a.none(), "shared_bytes"_a.none(),
      "local_bytes"_a.none(), "allows_notes"_a, Unlocked());
}

Device open_device(std::string_view name, const std::optional<Path>& cache_dir,
                   const std::optional<std::vector<Path>>& bundles, bool strict_bundles,
                   bool line_info, bool autotune, bool deterministic,
                   std::optional<std::int64_t> threads, std::optional<std::uint64_t> seed,
                   bool count_accesses) {
  DeviceOptions options{.cache_dir = cache_dir,
                        .strict_bundles = strict_bundles,
                        .line_info = line_info,
                        .autotune = autotune,
                        .deterministic = deterministic,
                        .threads = threads,
                        .simulator = {seed, count_accesses}};
  if (bundles) {
    options.bundles.emplace(bundles->begin(), bundles->end());
  }
  return Device::open(name, options);
}

void leave_stream(nb::handle /*self*/, const nb::args& /*exception*/) {
  if (!entered_streams().empty()) {
    entered_streams().pop_back();
  }
}

void bind_stream(nb::class_<Stream>& stream, nb::module_& module) {
  nb::class_<Event>(module, "Event", "A point in a stream's work.")
      .def("synchronize", &Event::synchronize, Unlocked())
      .def(
          "seconds_since",
          [](const Event& self, const Event& start) { return self.time_since(start).count(); },
          "start"_a, Unlocked());
  const nb::class_<Graph> graph(module, "Graph", "Captured work that can be queued again.");
  stream.def_prop_ro("device", [](const Stream& self) { return self.device(); })
      .def_prop_ro(
          "handle",
          [](const Stream& self) { return reinterpret_cast<std::uintptr_t>(self.native_handle()); },
          "The CUstream on a GPU.")
      .def("synchronize", &Stream::synchronize, Unlocked(), "Waits, and raises any fault.")
      .def("record", &Stream::record)
      .def("wait", &Stream::wait, "event"_a)
      .def("capture", &Stream::capture, "work"_a, Unlocked(),
           "Captures what `work()` queues on this stream, without running it.")
      .def("replay", &Stream::replay, "graph"_a, Unlocked())
      .def("__enter__", [](const Stream& self) { return entered_streams().emplace_back(self); })
      .def("__exit__", leave_stream);
}

void bind_device(nb::module_& module) {
  nb::class_<AccessCounts>(module, "AccessCounts", "How one line used memory on the simulator.")
      .def_ro("kernel", &AccessCounts::kernel)
      .def_prop_ro("line", [](const AccessCounts& self) { return to_string(self.location); })
      .def_ro("global_accesses", &AccessCounts::global_accesses)
      .def_ro("uncoalesced_accesses", &AccessCounts::uncoalesced_accesses)
      .def_ro("shared_accesses", &AccessCounts::shared_accesses)
      .def_ro("bank_conflicts", &AccessCounts::bank_conflicts);
  nb::class_<Device> device(module, "Device",
                            "A GPU, the CPU, the simulator, or a device that only records kernels."
                            "\n\nWithin `with device:`, this thread's calls go to it.");
  nb::class_<Stream> stream(module, "Stream",
                            "An ordered queue of work. Within `with stream:`, calls go to it.");
  bind_stream(stream, module);
  device
      .def(nb::new_(&open_device), "name"_a = "", nb::kw_only(), "cache_dir"_a = nb::none(),
           "bundles"_a = nb::none(), "strict_bundles"_a = false, "line_info"_a = false,
           "autotune"_a = false, "deterministic"_a = false, "threads"_a = nb::none(),
           "seed"_a = nb::none(), "count_accesses"_a = false,
           "Opens 'cuda', 'cuda:N', 'cpu', 'sim', 'sim:ARCH' or 'dry:ARCH', or else the best.")
      .def_static("names", &Device::names)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("description", &Device::description)
      .def_prop_ro("target", [](const Device& self) { return self.target(); })
      .def_prop_ro("stream", &Device::stream, "The default stream.")
      .def_prop_ro("bytes_in_use", &Device::bytes_in_use)
      .def("new_stream", &Device::new_stream)
      .def("kernels", &Device::kernels, "The variants that it has compiled or recorded.")
      .def("check", &Device::check, "Raises a fault that has happened, without waiting.")
      .def("trim", &Device::trim, "keep_bytes"_a = 0, Unlocked())
      .def("take_access_counts", &take_access_counts)
      .def(
          "__eq__", [](const Device& self, const Device& other) { return self == other; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Device& self) { return std::hash<std::string>{}(self.name()); })
      .def("__repr__", [](const Device& self) { return fmt::format("Device('{}')", self.name()); })
      .def(
          "__enter__",
          [](const Device& self) { return entered_streams().emplace_back(self.stream()).device(); })
      .def("__exit__", leave_stream);

  nb::class_<BundleBuilder>(module, "BundleBuilder", "Compiles kernels ahead of time, with no GPU.")
      .def(nb::init<>())
      .def(
          "device",
          [](const BundleBuilder& self, std::string_view name) { return self.device(name); },
          "architecture"_a, "A device that adds each kernel that is launched on it.")
      .def("add_tuning", nb::overload_cast<const Device&>(&BundleBuilder::add_tuning, nb::const_),
           "device"_a, "Adds the winners that a device has tuned or used.")
      .def(
          "save", [](const BundleBuilder& self, const Path& path) { self.save(path); }, "path"_a,
          Unlocked());
}

} // namespace

void bind_runtime(nb::module_& module) {
  bind_target(module);
  bind_compiled_kernel(module);
  bind_device(module);
}

} // namespace kiln::python
