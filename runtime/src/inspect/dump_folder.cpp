// Writes each stage as soon as it is made, so the source is there even if NVRTC refuses it.
#include "runtime/src/inspect/dump_folder.hpp"

#include "codegen/src/cuda/interface.hpp"
#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/environment.hpp"
#include "runtime/src/support/files.hpp"
#include "runtime/src/support/warn.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t variant_digits = 8;

void write_stages(const CompiledKernel& kernel, const std::filesystem::path& folder) {
  Program& program = Access::program(kernel);
  const std::string stem = fmt::format("{}-{}", cuda::entry_name(program.function()),
                                       digest({kernel.ir()}).substr(0, variant_digits));
  const auto write = [&](std::string_view extension, std::string_view bytes) {
    if (const auto error = publish_file(folder / fmt::format("{}.{}", stem, extension), bytes)) {
      fail(ErrorKind::Io, "{} cannot be written ({})", folder.string(), error.message());
    }
  };
  write("kir", kernel.ir());
  write("opt.kir", kernel.optimized_ir());
  const ToolchainInfo toolchain = program.compiler().toolchain().info();
  write(toolchain.source_extension, program.compiler_input());
  if (toolchain.has_ptx) {
    write("ptx", kernel.ptx());
  }
  if (const std::string& code = program.compiled().binary.code; !code.empty()) {
    write(toolchain.binary_extension, code);
  }
  const KernelStats stats = kernel.stats();
  write("stats",
        fmt::format("key {}\nregisters {}\nspill_bytes {}\nshared_bytes {}\nlocal_bytes {}\n",
                    stats.key, stats.registers, stats.spill_bytes, stats.shared_bytes,
                    stats.local_bytes));
  write("html", to_html({&kernel, 1}));
}

} // namespace

void dump_stages(const CompiledKernel& kernel) {
  const std::string folder = with_home(environment("KILN_DUMP_DIR"));
  if (folder.empty()) {
    return;
  }
  try {
    write_stages(kernel, folder);
  } catch (const Error& error) {
    warn_unless_said(fmt::format("KILN_DUMP_DIR does not get every stage: {}", error.what()));
  }
}

} // namespace kiln::detail
