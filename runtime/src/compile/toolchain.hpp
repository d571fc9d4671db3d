// The one interface from IR to a binary. NVRTC is behind it for GPUs, and LLVM for the CPU.
#pragma once

#include "codegen/src/source.hpp"
#include "ir/src/function/signature.hpp"
#include "runtime/src/store/binary.hpp"

namespace kiln::detail {

/// Whether a binary records the source line of each instruction.
enum class LineTables : std::uint8_t { Off, On };

/// One run of a compiler.
struct CompileJob {
  /// What the source was made from.
  const Function& function;
  const std::string& source;
  LineTables tables;
};

struct ToolchainInfo {
  /// File extensions, for dumps.
  std::string_view source_extension;
  std::string_view binary_extension;
  /// Whether it makes PTX. Only then can its binaries have line tables, or go into a bundle.
  bool has_ptx;
};

/// Thread-safe, and never destroyed.
class Toolchain {
public:
  [[nodiscard]] virtual ToolchainInfo info() const = 0;
  /// Whether the compiler's file is there. Asking does not load it.
  [[nodiscard]] virtual bool is_installed() const = 0;

  [[nodiscard]] virtual GeneratedSource generate(const Function& function,
                                                 const Signature& signature) const = 0;
  /// A hash of the source, the options and the architecture. Empty if no bundle can hold the
  /// result.
  [[nodiscard]] virtual std::string bundle_key(const CompileJob& /*job*/) const { return ""; }
  /// A hash of everything that the binary depends on, the compiler's identity included.
  [[nodiscard]] virtual std::string cache_key(const CompileJob& job) const = 0;
  [[nodiscard]] virtual Binary compile(const CompileJob& job) const = 0;

protected:
  ~Toolchain() = default;
};

} // namespace kiln::detail
