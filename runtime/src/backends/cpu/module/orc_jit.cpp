// The cpu module's entry: lowering, compiling and loading through ORC.
#include "ir/src/fail.hpp"
#include "runtime/src/backends/cpu/module/machine.hpp"
#include "runtime/src/backends/cpu/module/optimize.hpp"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include <atomic>

namespace kiln::detail::cpu {
namespace {

namespace orc = llvm::orc;

/// Where code finds `memset`, and what stands in for an instruction that the CPU lacks.
constexpr std::array support_libraries{"libm.so.6", "libgcc_s.so.1"};

class OrcJit final : public Jit {
public:
  explicit OrcJit(llvm::StringRef left_out)
      : machine_(left_out), jit_(unwrap(orc::LLJITBuilder()
                                            .setJITTargetMachineBuilder(machine_.description)
                                            .setLinkProcessSymbolsByDefault(false)
                                            .setPlatformSetUp(orc::setUpInactivePlatform)
                                            .create())) {
    for (const char* library : support_libraries) {
      jit_->getMainJITDylib().addGenerator(
          unwrap(orc::DynamicLibrarySearchGenerator::Load(library, '\0')));
    }
  }

  [[nodiscard]] const Host& host() const override { return machine_.host; }

  [[nodiscard]] std::string lower(const Function& function,
                                  const Signature& signature) const override {
    llvm::LLVMContext context;
    llvm::Module module(function.header.name, context);
    module.setModuleIdentifier(""); // It is printed as it is, and the other name is escaped.
    module.setTargetTriple(jit_->getTargetTriple().str());
    module.setDataLayout(jit_->getDataLayout());
    native::emit_llvm(function, signature, machine_.features, module);
    std::string text;
    llvm::raw_string_ostream(text) << module;
    return text;
  }

  [[nodiscard]] std::string compile(const std::string& llvm_ir) const override {
    llvm::LLVMContext context;
    llvm::SMDiagnostic diagnostic;
    const std::unique_ptr<llvm::Module> module =
        llvm::parseAssemblyString(llvm_ir, diagnostic, context);
    std::string complaint = diagnostic.getMessage().str();
    // LLVM would end the host program over what is not valid.
    if (llvm::raw_string_ostream stream(complaint);
        !module || llvm::verifyModule(*module, &stream)) {
      fail(ErrorKind::Compilation,
           "LLVM refuses the code that Kiln made, which is a bug in Kiln: {}", complaint);
    }
    const std::unique_ptr<llvm::TargetMachine> machine = machine_.instantiate();
    optimize(*module, *machine);
    return unwrap(orc::SimpleCompiler(*machine)(*module))->getBuffer().str();
  }

  LoadedCode load(const std::string& object) override {
    // Every kernel has the same symbols, so each gets a library of its own.
    orc::JITDylib& library =
        jit_->getExecutionSession().createBareJITDylib(std::to_string(++loaded_));
    auto undo = llvm::make_scope_exit([&] { remove(library); });
    library.addToLinkOrder(jit_->getMainJITDylib());
    unwrap(jit_->addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    const LoadedCode code{
        .entry = unwrap(jit_->lookup(library, native::entry_symbol)).toPtr<native::EntryPoint*>(),
        .needs = *unwrap(jit_->lookup(library, native::needs_symbol)).toPtr<const native::Needs*>(),
        .library = &library};
    undo.release();
    return code;
  }

  void unload(const LoadedCode& code) override {
    remove(*static_cast<orc::JITDylib*>(code.library));
  }

private:
  void remove(orc::JITDylib& library) {
    llvm::consumeError(jit_->getExecutionSession().removeJITDylib(library));
  }

  Machine machine_;
  std::unique_ptr<orc::LLJIT> jit_;
  std::atomic<std::uint64_t> loaded_ = 0;
};

} // namespace
} // namespace kiln::detail::cpu

kiln::detail::cpu::Jit* kiln_cpu_make_jit(const char* left_out) {
  return new kiln::detail::cpu::OrcJit(left_out);
}
