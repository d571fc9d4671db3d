// The two ways to run a random kernel.
#include "tests/random/outcome.hpp"

#include "runtime/src/backends/sim/schedule.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "tests/random/writer.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <deque>

namespace kiln::test {

Device open_or_exit() {
  try {
    return Device::open("", {.cache_dir = ""});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) {
      throw;
    }
    fmt::print("Skipped: {}\n", error.what());
    std::exit(KILN_SKIP_RETURN_CODE);
  }
}

Outcome simulate(const RandomKernel& kernel, const detail::Function& function,
                 std::uint64_t schedule_seed) {
  const detail::Signature signature = detail::make_signature(function);
  detail::sim::Run run{
      .cubes = kernel.cubes, .scalars = Bytes(signature.scalar_bytes), .seed = schedule_seed};
  Outcome outcome;
  std::deque<detail::sim::Written> written;
  for (const RandomTensor& tensor : kernel.tensors) {
    Bytes& bytes = outcome.emplace_back(tensor.bytes);
    written.emplace_back(bytes).add(bytes);
    run.tensors.push_back({.data = bytes.data(),
                           .begin = 0,
                           .end = static_cast<std::int64_t>(bytes.size() / bytes_of(tensor.type)),
                           .written = &written.back()});
  }
  for (const detail::ScalarSlot& slot : signature.scalars) {
    // The only fact that these kernels ask of a tensor is the length that their checks need.
    const Scalar value = slot.op == ir::Op::Parameter ? kernel.scalars[slot.argument]
                                                      : run.tensors[slot.argument].end;
    Scalar::from_bits(value.bits(), slot.dtype).write(&run.scalars[slot.offset]);
  }
  detail::sim::run_grid(detail::sim::Code(function, signature), run);
  return outcome;
}

Outcome simulate_meaning(const RandomKernel& kernel, detail::Function function,
                         std::uint64_t schedule_seed) {
  function.header.index_dtype = function.header.checked ? i64 : function.header.index_dtype;
  return simulate(kernel, function, schedule_seed);
}

Outcome launch(const RandomKernel& kernel, const Stream& stream) {
  std::deque<Tensor> tensors;
  std::vector<const Tensor*> tensor_arguments;
  for (const auto& [type, bytes] : kernel.tensors) {
    const auto size = static_cast<std::int64_t>(bytes.size() / size_of(type.dtype));
    tensors.push_back(stream.upload(bytes, type.dtype, {size}).vectorized(type.lanes));
    tensor_arguments.push_back(&tensors.back());
  }
  std::vector<const Scalar*> scalar_arguments;
  for (const Scalar& scalar : kernel.scalars) {
    scalar_arguments.push_back(&scalar); // NOLINT(performance-inefficient-vector-operation)
  }
  const detail::FunctionHeader& header = kernel.function.header;
  const Grid grid(kernel.cubes, header.cube_dim, header.cluster_dim);
  detail::launch(stream, *detail::Access::state(stream.device()).program_for(kernel.function),
                 {.kernel = header.name,
                  .grid = grid,
                  .tensors = tensor_arguments,
                  .scalars = scalar_arguments,
                  .location = Location::current()});

  Outcome outcome;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    stream.download(tensors[i], outcome.emplace_back(kernel.tensors[i].bytes.size()));
  }
  return outcome;
}

} // namespace kiln::test
