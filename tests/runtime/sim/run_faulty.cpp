// Runs faulty kernels on the device that KILN_DEVICE names, for a checker to watch.
//
//   kiln_run_faulty                    lists them: name, kind, and whether a GPU may never finish
//   kiln_run_faulty NAME...            runs them; the status is 1 if Kiln throws
//   kiln_run_faulty --mended NAME...   runs their mended twins
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <algorithm>
#include <iostream>

namespace {

using namespace kiln;
using namespace kiln::test;

void list_faulty(const FaultyKernels& kernels) {
  for (const FaultyKernel& kernel : kernels) {
    std::cout << kernel.name << '\t' << kernel.kind << '\t' << (kernel.spins ? "spins" : "ends")
              << '\n';
  }
}

int run_faulty(const FaultyKernels& kernels, std::span<const std::string> names, bool is_mended) {
  const Device device = Device::open();
  for (const std::string& name : names) {
    const auto kernel = std::ranges::find(kernels, name, &FaultyKernel::name);
    if (kernel == kernels.end()) {
      std::cerr << name << " is not a faulty kernel; run with no arguments to list them\n";
      return 2;
    }
    if (kernel->spins && !is_mended && !device.name().starts_with("sim")) {
      std::cerr << name << " may never end on " << device.name() << "; run it on sim\n";
      return 2;
    }
    std::vector<std::string> marks;
    kernel->run(device, is_mended, marks);
  }
  return 0;
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) {
    list_faulty(faulty_kernels());
    return 0;
  }
  const bool is_mended = arguments.front() == "--mended";
  return run_faulty(faulty_kernels(), std::span(arguments).subspan(is_mended ? 1 : 0), is_mended);
} catch (const std::exception& error) {
  std::cerr << "kiln: " << error.what() << '\n';
  return 1;
}
