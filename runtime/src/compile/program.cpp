// The stages from IR to binary, and the public view of them.
#include "runtime/src/compile/program.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/compact.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/print.hpp"
#include "runtime/src/support/lines.hpp"
#include "runtime/src/support/warn.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/StringRef.h>

namespace kiln {
namespace detail {
namespace {

Function optimized(Function function) {
  run_passes(function);
  return compacted(std::move(function));
}

/// NVRTC copies the path into a string of the PTX, so what could end that string is replaced.
std::string directive_path(std::string_view path) {
  std::string text;
  for (const char character : path) {
    const auto byte = static_cast<unsigned char>(character);
    text += byte < 0x20 || character == '"' || character == '\\' ? '_' : character;
  }
  return text;
}

/// The source with a `#line` in front of each line that comes from an instruction, so that NVIDIA's
/// tools show the kernel's own source.
std::string with_line_directives(const GeneratedSource& source, const Function& function) {
  std::string text;
  const char* current_file = nullptr;
  auto origin = source.origins.begin();
  for (const std::string_view line : lines_of(source.text)) {
    const std::optional<ValueId> id = *origin++;
    const Location at = id ? function[*id].location : Location{};
    if (at.file != nullptr && at.line > 0) {
      text += at.file == current_file
                  ? fmt::format("#line {}\n", at.line)
                  : fmt::format("#line {} \"{}\"\n", at.line, directive_path(at.file));
      current_file = at.file;
    }
    text.append(line) += '\n';
  }
  return text;
}

} // namespace

Program::Program(Function function, std::shared_ptr<const Compiler> compiler, LineTables tables)
    : expanded_(function), function_(optimized(std::move(function))),
      signature_(make_signature(function_)), compiler_(std::move(compiler)),
      line_tables_(compiler_->toolchain().info().has_ptx ? tables : LineTables::Off) {}

const std::string& Program::ir() const {
  return ir_.get([&] { return print(expanded_.unpack()); });
}

const std::string& Program::optimized_ir() {
  return optimized_ir_.get([&] { return print(function_); });
}

const GeneratedSource& Program::source() {
  return source_.get([&] { return compiler_->toolchain().generate(function_, signature_); });
}

const std::string& Program::compiler_input() {
  if (line_tables_ == LineTables::Off) {
    return source().text;
  }
  return source_with_directives_.get([&] { return with_line_directives(source(), function_); });
}

const std::string& Program::key_in_bundles() {
  return key_in_bundles_.get([&] { return compiler_->toolchain().bundle_key(job()); });
}

bool Program::is_missing() {
  return compiler_->has_only_bundles() &&
         !is_bundled_.get([&] { return compiler_->bundle_with(key_in_bundles()) != nullptr; });
}

const Compiled& Program::compiled() {
  return compiled_.get([&] {
    Compiled result = compiler_->compile(job(), compiler_->has_bundles() ? key_in_bundles() : "");
    if (llvm::StringRef(result.binary.notes).contains("wgmma")) {
      warn_unless_said(fmt::format("the assembler slowed kernel {} down: {}",
                                   quote(function_.header.name), result.binary.notes));
    }
    return result;
  });
}

const std::string& Program::ptx() {
  if (!compiled().binary.ptx.empty()) {
    return compiled().binary.ptx;
  }
  return unbundled_ptx_.get([&] { return compiler_->ptx_of(job()); });
}

std::unique_ptr<Executable> Program::load(ProgramLoader& backend) {
  if (is_missing()) { // Also where no binary is needed, so that `sim` and `dry` can test a bundle.
    compiler_->refuse(function_.header);
  }
  return backend.load(*this);
}

void require_gpu(const Program& program, std::string_view stage) {
  if (const FunctionHeader& header = program.function().header; header.target.is_cpu()) {
    fail(ErrorKind::InvalidArgument,
         "kernel {} is for the cpu, so it has no {}; compile it for a GPU, or on a device such as "
         "dry:sm_90a, which needs none",
         quote(header.name), stage);
  }
}

} // namespace detail

CompiledKernel::CompiledKernel(std::shared_ptr<detail::Program> program)
    : program_(std::move(program)) {}

const std::string& CompiledKernel::name() const { return program_->function().header.name; }

const std::string& CompiledKernel::ir() const { return program_->ir(); }

const std::string& CompiledKernel::optimized_ir() const { return program_->optimized_ir(); }

const std::string& CompiledKernel::cuda() const {
  detail::require_gpu(*program_, "CUDA source");
  return program_->compiler_input();
}

const std::string& CompiledKernel::llvm() const {
  if (const Target& target = program_->function().header.target; !target.is_cpu()) {
    fail(ErrorKind::InvalidArgument,
         "kernel {} is for {}, so it has no LLVM IR; ask for its CUDA, or expand it for the cpu",
         quote(name()), target.name());
  }
  return program_->source().text;
}

const std::string& CompiledKernel::ptx() const {
  detail::require_gpu(*program_, "PTX");
  return program_->ptx();
}

std::span<const std::byte> CompiledKernel::cubin() const {
  detail::require_gpu(*program_, "cubin");
  const std::string& cubin = program_->compiled().binary.code;
  if (cubin.empty()) {
    fail(ErrorKind::Unavailable,
         "this NVRTC does not know {}, so it makes PTX for an older architecture and no "
         "cubin; use the PTX, or a newer NVRTC",
         program_->function().header.target.name());
  }
  return std::as_bytes(std::span(cubin));
}

KernelStats CompiledKernel::stats() const {
  const detail::Compiled& compiled = program_->compiled();
  return {.key = compiled.key,
          .registers = compiled.binary.registers,
          .spill_bytes = compiled.binary.spill_bytes,
          .shared_bytes = static_cast<std::int64_t>(program_->signature().shared_bytes),
          .local_bytes = compiled.binary.local_bytes,
          .origin = compiled.origin,
          .notes = compiled.binary.notes};
}

} // namespace kiln
