// One expansion of a kernel on one device, and each later stage as it is needed.
#pragma once

#include "runtime/src/compile/compiler.hpp"
#include "runtime/src/compile/executable.hpp"
#include "runtime/src/compile/packed_function.hpp"
#include "runtime/src/support/locks.hpp"

#include <kiln/runtime/compiled_kernel.hpp>

#include <optional>

namespace kiln::detail {

class Program : public std::enable_shared_from_this<Program> {
public:
  /// Runs the passes on a canonical function. Throws if it needs more than its target has.
  Program(Function function, std::shared_ptr<const Compiler> compiler, LineTables tables);

  /// The function before the passes.
  [[nodiscard]] const PackedFunction& expanded() const { return expanded_; }
  /// The function after the passes, which back ends run.
  [[nodiscard]] const Function& function() const { return function_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] const Compiler& compiler() const { return *compiler_; }

  const std::string& ir() const;
  const std::string& optimized_ir();
  const GeneratedSource& source();
  /// What the toolchain compiles. With line tables, the source has `#line` directives too.
  const std::string& compiler_input();
  const std::string& key_in_bundles();
  /// Whether its device has only bundles, and they lack it.
  bool is_missing();
  /// The binary, from a bundle, the disk cache or the compiler.
  const Compiled& compiled();
  /// A bundle keeps only the cubin, so this may compile after all.
  const std::string& ptx();
  /// `backend` is always that of the program's device.
  const Executable& executable(ProgramLoader& backend) {
    return *executable_.get([&] { return load(backend); });
  }

private:
  CompileJob job() { return {function_, compiler_input(), line_tables_}; }
  std::unique_ptr<Executable> load(ProgramLoader& backend);

  PackedFunction expanded_;
  Function function_;
  Signature signature_;
  std::shared_ptr<const Compiler> compiler_;
  LineTables line_tables_;
  mutable Lazy<std::string> ir_;
  Lazy<std::string> optimized_ir_;
  Lazy<GeneratedSource> source_;
  Lazy<std::string> source_with_directives_;
  Lazy<std::string> key_in_bundles_;
  Lazy<bool> is_bundled_;
  Lazy<Compiled> compiled_;
  Lazy<std::string> unbundled_ptx_;
  Lazy<std::unique_ptr<Executable>> executable_;
};

/// Throws unless the program is for a GPU, saying that only those have `stage`.
void require_gpu(const Program& program, std::string_view stage);

} // namespace kiln::detail
