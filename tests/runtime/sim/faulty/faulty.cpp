// Gathers the faulty kernels, and launches one.
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <numeric>

namespace kiln::test {

void FaultyKernel::run(const Device& device, bool is_mended,
                       std::vector<std::string>& marks) const {
  constexpr std::int64_t length = 256;
  const Stream stream = device.stream();
  std::vector<std::int32_t> counting(length);
  std::iota(counting.begin(), counting.end(), 0);
  Props props{.x = stream.upload(counting),
              .y = stream.zeros(i32, {length}),
              .flags = stream.zeros(i32, {length}),
              .blank = stream.empty(i32, {length})};
  Grid launched = grid;
  if (spoil && !is_mended) {
    spoil(launched, props);
  }
  const Kernel kernel{name,
                      [&](Scope& s, In<Int> x, Out<Int> y, Out<Int> flags, Out<Int> blank) {
                        body(s, {x, y, flags, blank, s.unit_pos(), is_mended, marks});
                      },
                      {.checked = false, .parameter_names = {"x", "y", "flags", "blank"}}};
  kernel.launch(stream, launched, props.x, props.y, props.flags, props.blank);
  stream.synchronize();
}

FaultyKernels faulty_kernels() {
  FaultyKernels all;
  for (const auto& [kind, kernels] : {std::pair{"race in shared memory", races_in_shared_memory()},
                                      {"race in a tensor", races_in_tensors()},
                                      {"uninitialised read", uninitialised_reads()},
                                      {"out of range or misaligned", stray_accesses()},
                                      {"absent units", absences()},
                                      {"deadlock", deadlocks()},
                                      {"arithmetic", bad_arithmetic()},
                                      {"copy in flight", hasty_copies()},
                                      {"wgmma in flight", hasty_products()},
                                      {"miscounted barrier", miscounts()}}) {
    for (const FaultyKernel& kernel : kernels) {
      all.push_back(kernel);
      all.back().kind = kind;
    }
  }
  return all;
}

} // namespace kiln::test
