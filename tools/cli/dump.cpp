// kiln dump: runs an operation on the dry device, and shows the kernels that it launched.
#include "device.hpp"
#include "disassemble.hpp"
#include "fail.hpp"
#include "json.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <unistd.h>

namespace kiln::cli {
namespace {

Device open_dry_device(const Arguments& arguments, const Call& call) {
  if (!arguments.device.empty()) {
    return open_dry_twin(arguments);
  }
  if (arguments.stage == Stage::Llvm && arguments.architectures.empty()) {
    Arguments on_cpu = arguments;
    on_cpu.device = "cpu";
    return open_dry_twin(on_cpu);
  }
  return Device::open("dry:" + (arguments.architectures.empty() ? call.architecture()
                                                                : arguments.architectures.front()),
                      arguments.device_options);
}

void check_binary_destination(const Arguments& arguments, std::string_view what) {
  if (arguments.json) {
    throw UsageError(fmt::format("JSON cannot hold a {}; drop --json", what));
  }
  if (arguments.outputs.empty() && isatty(STDOUT_FILENO) != 0) {
    throw UsageError(
        fmt::format("a {} is not text; name a file with -o, or redirect the output", what));
  }
}

std::string stats_lines(const CompiledKernel& kernel, const Target& target) {
  const std::string& name = kernel.name();
  const KernelStats stats = kernel.stats();
  if (target.is_cpu()) {
    return fmt::format("{}: {} shared bytes, origin {}, key {}\n", name, stats.shared_bytes,
                       origin_name(stats.origin), stats.key);
  }
  std::string roles;
  for (const RoleStats& role : kernel.roles()) {
    roles += fmt::format("  a role with a budget of {}: {} registers, {} spill bytes\n",
                         role.budget, role.registers, role.spill_bytes);
  }
  return fmt::format(
      "{}: {} registers, {} spill bytes, {} shared bytes, {} local bytes, origin {}, key {}\n{}{}",
      name, stats.registers, stats.spill_bytes, stats.shared_bytes, stats.local_bytes,
      origin_name(stats.origin), stats.key, roles, stats.notes.empty() ? "" : stats.notes + '\n');
}

std::string contents(const CompiledKernel& kernel, Stage stage, const Target& target) {
  switch (stage) {
  case Stage::Ir: return kernel.ir();
  case Stage::Opt: return kernel.optimized_ir();
  case Stage::Cuda: return kernel.cuda();
  case Stage::Llvm: return kernel.llvm();
  case Stage::Ptx: return kernel.ptx();
  case Stage::Sass: return disassemble(kernel.cubin());
  case Stage::Cubin: return std::string(as_text(kernel.cubin()));
  case Stage::Html: return to_html({&kernel, 1});
  case Stage::Stats:
  case Stage::Bundle: break;
  }
  return stats_lines(kernel, target);
}

std::string as_json(const std::vector<CompiledKernel>& kernels, Stage stage, const Target& target) {
  return json_objects(kernels, [&](Json& json, const CompiledKernel& kernel) {
    json.attribute("name", json_text(kernel.name()));
    if (stage != Stage::Stats) {
      return json.attribute("text", json_text(contents(kernel, stage, target)));
    }
    const KernelStats stats = kernel.stats();
    const auto assembled = [&](int count) {
      return target.is_cpu() ? std::nullopt : std::optional(count);
    };
    json.attribute("key", stats.key);
    json.attribute("registers", assembled(stats.registers));
    json.attribute("spill_bytes", assembled(stats.spill_bytes));
    json.attribute("shared_bytes", stats.shared_bytes);
    json.attribute("local_bytes", assembled(stats.local_bytes));
    json.attribute("origin", llvm::StringRef(origin_name(stats.origin)));
    json.attribute("notes", json_text(stats.notes));
    json.attributeArray("roles", [&] {
      for (const RoleStats& role : kernel.roles()) {
        json.object([&] {
          json.attribute("budget", role.budget);
          json.attribute("registers", role.registers);
          json.attribute("spill_bytes", role.spill_bytes);
        });
      }
    });
  });
}

std::string concatenated(const std::vector<CompiledKernel>& kernels, Stage stage,
                         const Target& target) {
  if (stage == Stage::Cubin && kernels.size() != 1) {
    fail("a cubin holds one kernel and these operands need {}; use --emit ptx", kernels.size());
  }
  if (stage == Stage::Html) {
    return to_html(kernels);
  }
  std::string text;
  for (const CompiledKernel& kernel : kernels) {
    text += contents(kernel, stage, target);
  }
  return text;
}

} // namespace

void dump(const Arguments& arguments) {
  if (arguments.stage == Stage::Bundle) {
    check_binary_destination(arguments, "bundle");
    return dump_bundle(arguments);
  }
  if (arguments.stage == Stage::Cubin) {
    check_binary_destination(arguments, "cubin");
  }
  const std::unique_ptr<Call> call = make_call(arguments);
  const Device device = open_dry_device(arguments, *call);
  expand_call(arguments, device, *call);
  note_kernels(arguments, device);

  const std::vector<CompiledKernel> kernels = device.kernels();
  const std::string text = arguments.json ? as_json(kernels, arguments.stage, device.target())
                                          : concatenated(kernels, arguments.stage, device.target());
  write_files({{arguments.only_output(), {text}}});
  if (kernels.empty()) {
    note("these operands need no kernel");
  }
}

} // namespace kiln::cli
