// What one variant of a kernel became, at each stage.
#pragma once

#include <kiln/ir/export.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln {
namespace detail {
class Program;
struct Access;
} // namespace detail

/// Where a binary came from.
enum class Origin : std::uint8_t { Compiled, Disk, Bundle };

/// What a compiled kernel uses. For the CPU, the registers, spills and stack frame are all 0.
struct KernelStats {
  /// The binary's name in the disk cache: a hash of its source, options, architecture and compiler.
  /// If it is from a bundle, its name there, which leaves NVRTC out.
  std::string key{};
  /// The registers of each unit.
  int registers = 0;
  /// What each unit stores to local memory for lack of registers.
  int spill_bytes = 0;
  /// The shared memory of each cube.
  std::int64_t shared_bytes = 0;
  /// Each unit's stack frame in local memory: its spills, and arrays that are not in registers.
  int local_bytes = 0;
  Origin origin = Origin::Compiled;
  /// The assembler's notes on speed that it gave up, a line each: above all, that it serialised
  /// `wgmma`s. A bundle keeps none.
  std::string notes{};
};

/// What the warpgroups with one register budget use.
struct RoleStats {
  int budget = 0;
  /// The registers that the assembler gives the role's code, when it is compiled without the
  /// others.
  int registers = 0;
  int spill_bytes = 0;
};

/// Each stage is made when it is first needed, so `ir` and `cuda` work without NVRTC.
/// A kernel for the CPU has `llvm` in place of `cuda`, `ptx` and `cubin`. The others throw.
/// What the functions return lives as long as any copy of this object, or a Kernel that holds the
/// variant.
class KILN_API CompiledKernel {
public:
  [[nodiscard]] const std::string& name() const;
  /// The IR's text as the function expanded, in canonical order.
  [[nodiscard]] const std::string& ir() const;
  /// The IR's text after the passes.
  [[nodiscard]] const std::string& optimized_ir() const;
  /// The source that NVRTC is given.
  [[nodiscard]] const std::string& cuda() const;
  /// What NVRTC makes of it.
  [[nodiscard]] const std::string& ptx() const;
  /// Throws if the architecture is one that NVRTC does not know, which gets only PTX.
  [[nodiscard]] std::span<const std::byte> cubin() const;
  /// The LLVM IR that the cpu module makes for this machine, before LLVM optimises it.
  [[nodiscard]] const std::string& llvm() const;
  /// What the kernel uses, from the assembler's report.
  [[nodiscard]] KernelStats stats() const;
  /// One for each register budget, in the order of the code. For such a kernel, `stats` gives only
  /// the registers that a unit starts with. Each role takes a compile.
  [[nodiscard]] std::vector<RoleStats> roles() const;

private:
  friend struct detail::Access;
  explicit CompiledKernel(std::shared_ptr<detail::Program> program);

  std::shared_ptr<detail::Program> program_;
};

/// Gives the text of a source file, for one that may not be on disk, as a notebook's cell is not.
using ReadSource = std::function<std::optional<std::string>(const std::string& file)>;

/// One self-contained web page. For each kernel, it has the C++ lines, the IR after the passes, the
/// CUDA and the PTX side by side, and pointing at a line lights up its counterparts. A kernel
/// for the CPU has its LLVM IR instead of the last two, and that is not linked.
KILN_API std::string to_html(std::span<const CompiledKernel> kernels,
                             const ReadSource& read_source = {});

} // namespace kiln
