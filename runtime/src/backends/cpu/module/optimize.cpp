// A plain list of passes.
#include "runtime/src/backends/cpu/module/optimize.hpp"

#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

namespace kiln::detail::cpu {

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  // A call to a shared check then spills only the few registers that the check really uses.
  machine.Options.EnableIPRA = true;
  llvm::LoopPassManager on_loops;
  on_loops.addPass(llvm::LoopRotatePass());
  on_loops.addPass(llvm::LICMPass(llvm::LICMOptions()));

  llvm::InstCombineOptions combining;
  combining.setVerifyFixpoint(false);
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass(combining));
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(std::move(on_loops), /*UseMemorySSA=*/true));
  passes.addPass(llvm::SimplifyCFGPass());

  llvm::LoopAnalysisManager of_loops;
  llvm::FunctionAnalysisManager of_functions;
  llvm::CGSCCAnalysisManager of_calls;
  llvm::ModuleAnalysisManager of_modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(of_loops);
  builder.registerFunctionAnalyses(of_functions);
  builder.registerModuleAnalyses(of_modules);
  builder.crossRegisterProxies(of_loops, of_functions, of_calls, of_modules);
  llvm::createModuleToFunctionPassAdaptor(std::move(passes)).run(module, of_modules);
}

} // namespace kiln::detail::cpu
