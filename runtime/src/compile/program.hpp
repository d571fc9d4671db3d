// One expansion of a kernel on one device, and each later stage as it is needed.
#pragma once

#include "codegen/src/cuda/emit.hpp"
#include "ir/src/signature.hpp"
#include "runtime/src/compile/compiler.hpp"
#include "runtime/src/compile/packed_function.hpp"
#include "runtime/src/device/backend.hpp"
#include "runtime/src/support/locks.hpp"

#include <kiln/runtime/compiled_kernel.hpp>

#include <optional>

namespace kiln::detail {

class Program : public std::enable_shared_from_this<Program> {
public:
  /// Runs the passes on a canonical function. Throws if it needs more than its target has.
  Program(Function function, std::shared_ptr<const Compiler> compiler, LineTables tables);

  /// Throws unless it is for a GPU, saying that only those have `stage`.
  void require_gpu(std::string_view stage) const;

  /// Before the passes.
  [[nodiscard]] const PackedFunction& expanded() const { return expanded_; }
  /// After them: what back ends run.
  [[nodiscard]] const Function& function() const { return function_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  /// Whether a tensor argument's parameter is an `Out`.
  [[nodiscard]] bool writes_tensor(std::size_t argument) const {
    return function_[signature_.tensors[argument].parameter].type.space == Space::Out;
  }
  [[nodiscard]] const Compiler& compiler() const { return *compiler_; }

  const std::string& ir() const;
  const std::string& optimized_ir();
  /// Throws for the CPU, as all that leads to CUDA does.
  const CudaSource& source();
  /// Throws for a GPU.
  const std::string& llvm_ir();
  /// What NVRTC or LLVM is given. With line tables, CUDA source has `#line` directives too.
  const std::string& compiler_input();
  std::string key_in_bundles();
  /// Whether its device has only bundles, and they lack it.
  bool is_missing();
  /// From a bundle, the disk cache or the compiler.
  const Compiled& compiled();
  /// A bundle keeps only the cubin, so this may compile after all.
  const std::string& ptx();
  /// PTX whose line tables point into `source()`.
  std::string ptx_with_line_tables();
  /// `backend` is always that of the program's device.
  const Executable& executable(Backend& backend) {
    return *executable_.get([&] { return load(backend); });
  }

private:
  std::unique_ptr<Executable> load(Backend& backend);

  PackedFunction expanded_;
  Function function_;
  Signature signature_;
  std::shared_ptr<const Compiler> compiler_;
  LineTables line_tables_;
  mutable Lazy<std::string> ir_;
  Lazy<std::string> optimized_ir_;
  Lazy<CudaSource> source_;
  Lazy<std::string> llvm_ir_;
  Lazy<std::string> source_with_directives_;
  Lazy<bool> is_bundled_;
  Lazy<Compiled> compiled_;
  Lazy<std::string> unbundled_ptx_;
  Lazy<std::unique_ptr<Executable>> executable_;
};

} // namespace kiln::detail
