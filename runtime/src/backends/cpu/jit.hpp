// All that the library asks of the cpu module, which holds LLVM's code generator. The two come from
// one build, so they share its types.
#pragma once

#include "codegen/src/llvm/entry_point.hpp"
#include "ir/src/function/signature.hpp"

namespace kiln::detail::cpu {

/// The CPU that code is made for.
struct Host {
  /// LLVM's name for it, such as "znver4".
  std::string name;
  /// The CPU's name, its features, and all else that the code depends on.
  std::string identity;
  int vector_bytes;
  int vector_registers;
  bool has_bf16_dot;
};

struct LoadedCode {
  native::EntryPoint* entry;
  native::Needs needs;
  /// The module's own handle.
  void* library;
};

/// Thread-safe, and never destroyed. Whoever lowers, compiles, loads or unloads holds a `JitCall`.
class Jit {
public:
  /// Loads the module on first use. Throws `Unavailable` if it cannot.
  static Jit& get();
  /// Whether the module's file is there. It does not load it.
  static bool is_installed();

  [[nodiscard]] virtual const Host& host() const = 0;
  /// LLVM IR, as text.
  [[nodiscard]] virtual std::string lower(const Function& function,
                                          const Signature& signature) const = 0;
  /// An object file.
  [[nodiscard]] virtual std::string compile(const std::string& llvm_ir) const = 0;
  virtual LoadedCode load(const std::string& object) = 0;
  /// No thread may be running the code.
  virtual void unload(const LoadedCode& code) = 0;

protected:
  ~Jit() = default;
};

} // namespace kiln::detail::cpu

/// The module's only symbol. `left_out` has the names of features, with commas between them.
extern "C" KILN_API kiln::detail::cpu::Jit* kiln_cpu_make_jit(const char* left_out);
