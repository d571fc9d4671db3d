// The module `kiln._native`. A class is bound before the signatures that name it.
#include "conversions.hpp"

NB_MODULE(_native, module) {
  using namespace kiln::python;
  nb::set_leak_warnings(false); // Keys hold code objects and classes until the process ends.
  module.attr("__version__") = KILN_VERSION;
  bind_host_values(module);
  bind_runtime(module);
  bind_tensors(module);
  bind_values(module);
  bind_memory(module);
  bind_scope(module);
  bind_collectives(module);
  bind_hardware(module);
  bind_tiles(module);
  bind_host_refusals(module);
  bind_kernels(module);
  bind_operations(module);
  bind_command(module);
}
