// kiln dump: runs an operation on the dry device, and shows the kernels that it launched.
#include "device.hpp"
#include "fail.hpp"
#include "json.hpp"
#include "operands.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <unistd.h>

namespace kiln::cli {
namespace {

Device open_dry_device(const Arguments& arguments, const Call& call) {
  if (!arguments.device.empty()) {
    return open_dry_twin(arguments);
  }
  return Device::open(
      "dry:" + (arguments.architecture.empty() ? call.architecture() : arguments.architecture),
      arguments.device_options);
}

void check_cubin_destination(const Arguments& arguments) {
  if (arguments.json) {
    throw UsageError("JSON cannot hold a cubin; drop --json");
  }
  if (arguments.outputs.empty() && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("a cubin is not text; name a file with -o, or redirect the output");
  }
}

std::string stats_line(const std::string& name, const KernelStats& stats) {
  return fmt::format(
      "{}: {} registers, {} spill bytes, {} shared bytes, {} local bytes, origin {}, key {}\n",
      name, stats.registers, stats.spill_bytes, stats.shared_bytes, stats.local_bytes,
      origin_name(stats.origin), stats.key);
}

std::string contents(const CompiledKernel& kernel, Stage stage) {
  switch (stage) {
  case Stage::Ir: return kernel.ir();
  case Stage::Opt: return kernel.optimized_ir();
  case Stage::Cuda: return kernel.cuda();
  case Stage::Ptx: return kernel.ptx();
  case Stage::Cubin: return std::string(as_text(kernel.cubin()));
  case Stage::Html: return to_html({&kernel, 1});
  case Stage::Stats: break;
  }
  return stats_line(kernel.name(), kernel.stats());
}

std::string as_json(const std::vector<CompiledKernel>& kernels, Stage stage) {
  return json_objects(kernels, [&](Json& json, const CompiledKernel& kernel) {
    json.attribute("name", json_text(kernel.name()));
    if (stage != Stage::Stats) {
      return json.attribute("text", json_text(contents(kernel, stage)));
    }
    const KernelStats stats = kernel.stats();
    json.attribute("key", stats.key);
    json.attribute("registers", stats.registers);
    json.attribute("spill_bytes", stats.spill_bytes);
    json.attribute("shared_bytes", stats.shared_bytes);
    json.attribute("local_bytes", stats.local_bytes);
    json.attribute("origin", llvm::StringRef(origin_name(stats.origin)));
  });
}

std::string concatenated(const std::vector<CompiledKernel>& kernels, Stage stage) {
  if (stage == Stage::Cubin && kernels.size() != 1) {
    fail("a cubin holds one kernel and these operands need {}; use --emit ptx", kernels.size());
  }
  if (stage == Stage::Html) {
    return to_html(kernels);
  }
  std::string text;
  for (const CompiledKernel& kernel : kernels) {
    text += contents(kernel, stage);
  }
  return text;
}

} // namespace

void dump(const Arguments& arguments) {
  if (arguments.stage == Stage::Cubin) {
    check_cubin_destination(arguments);
  }
  const std::unique_ptr<Call> call = make_call(arguments);
  const Device device = open_dry_device(arguments, *call);
  if (!call->compile_alone(device)) {
    const Stream stream = device.stream();
    const std::vector<Tensor> operands = upload(stream, call->load(stream));
    note_plan(arguments, device, *call, operands);
    static_cast<void>(call->run(stream, operands));
  }
  note_kernels(arguments, device);

  const std::vector<CompiledKernel> kernels = device.kernels();
  const std::string text =
      arguments.json ? as_json(kernels, arguments.stage) : concatenated(kernels, arguments.stage);
  write_files({{arguments.only_output(), {text}}});
  if (kernels.empty()) {
    note("these operands need no kernel");
  }
}

} // namespace kiln::cli
