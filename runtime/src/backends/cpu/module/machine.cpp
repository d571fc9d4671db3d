// Asks LLVM about the host.
#include "runtime/src/backends/cpu/module/machine.hpp"

#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <array>

namespace kiln::detail::cpu {
namespace {

/// Raise it when the same LLVM IR is to give other code, as with another list of passes.
constexpr int compiler_revision = 1;

/// With less, LLVM 19 mixes up the lanes of a select on a comparison of 64-bit numbers.
constexpr std::array<std::string_view, 7> needed_on_x86{"64bit", "sse",    "sse2",  "sse3",
                                                        "ssse3", "sse4.1", "sse4.2"};

/// The host's features in a fixed order, since they are part of a key.
std::vector<std::string> feature_switches(llvm::StringRef left_out) {
  const llvm::StringMap<bool> known = llvm::sys::getHostCPUFeatures();
  std::vector<std::string> switches;
  for (const auto& [name, is_present] : known) {
    switches.push_back((is_present ? "+" : "-") + name.str());
  }
  llvm::sort(switches);
  for (const std::string_view name : needed_on_x86) {
    if (known.contains(name) && !known.lookup(name)) {
      fail(ErrorKind::Unavailable,
           "the cpu device needs {}, which this CPU lacks; use the device sim, or in a virtual "
           "machine, give it the host's CPU model",
           name);
    }
  }
  for (const llvm::StringRef word : llvm::split(left_out, ',')) {
    const std::string name = word.trim().lower();
    if (name.empty()) {
      continue;
    }
    if (llvm::is_contained(needed_on_x86, name)) {
      fail(ErrorKind::InvalidArgument,
           "KILN_CPU_WITHOUT has {}, but the cpu device needs SSE4.2 and all before it; name a "
           "later feature, such as avx",
           quote(word.str()));
    }
    if (!known.contains(name)) {
      fail(ErrorKind::InvalidArgument,
           "KILN_CPU_WITHOUT has {}, which is no feature; use LLVM's names, such as avx512f or avx",
           quote(word.str()));
    }
    switches.push_back("-" + name);
  }
  return switches;
}

} // namespace

void unwrap(llvm::Error error) {
  if (error) {
    fail(ErrorKind::Compilation, "LLVM failed: {}", llvm::toString(std::move(error)));
  }
}

Machine::Machine(llvm::StringRef left_out)
    : description(llvm::Triple(llvm::sys::getProcessTriple())) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  description.setCPU(llvm::sys::getHostCPUName().str())
      .addFeatures(feature_switches(left_out))
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);

  const std::unique_ptr<llvm::TargetMachine> machine = instantiate();
  const bool is_x86 = description.getTargetTriple().isX86();
  const auto has = [&](llvm::StringRef feature) {
    return is_x86 && machine->getMCSubtargetInfo()->checkFeatures(feature);
  };
  const bool has_avx512 = has("+avx512f,+avx512bw,+avx512vl,+avx512dq");
  const int widest_without = has("+avx") ? 32 : 16;
  const int least_masked_without = has("+avx") ? 4 : 0;
  host = {.name = description.getCPU(),
          .identity =
              fmt::format("LLVM {}, revision {}, {} {}", LLVM_VERSION_STRING, compiler_revision,
                          description.getCPU(), description.getFeatures().getString()),
          .vector_bytes = has_avx512 ? 64 : widest_without,
          .vector_registers = has_avx512 || !is_x86 ? 32 : 16,
          .has_bf16_dot = has_avx512 && has("+avx512bf16")};
  features = {.least_masked_bytes = has_avx512 ? 1 : least_masked_without,
              .gathers = has_avx512,
              .scatters = has_avx512,
              .bf16 = host.has_bf16_dot};
}

std::unique_ptr<llvm::TargetMachine> Machine::instantiate() const {
  return unwrap(llvm::orc::JITTargetMachineBuilder(description).createTargetMachine());
}

} // namespace kiln::detail::cpu
