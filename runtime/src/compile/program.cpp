// The stages from IR to binary, and the public view of them.
#include "runtime/src/compile/program.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/print.hpp"
#include "runtime/src/compile/line_directives.hpp"

namespace kiln {
namespace detail {
namespace {

Function optimized(Function function) {
  run_passes(function);
  return function;
}

} // namespace

Program::Program(Function function, std::shared_ptr<const DiskCache> disk_cache, LineTables tables)
    : expanded_(std::move(function)), function_(optimized(expanded_)),
      signature_(make_signature(function_)), ir_(print(expanded_)),
      disk_cache_(std::move(disk_cache)), line_tables_(tables) {}

const std::string& Program::optimized_ir() {
  return optimized_ir_.get([&] { return print(function_); });
}

const CudaSource& Program::source() {
  return source_.get([&] { return emit_cuda(function_, signature_); });
}

const std::string& Program::compiler_input() {
  if (line_tables_ == LineTables::Off) {
    return source().text;
  }
  return source_with_directives_.get([&] { return with_line_directives(source(), function_); });
}

const Compiled& Program::compiled() {
  return compiled_.get(
      [&] { return compile(function_, compiler_input(), line_tables_, *disk_cache_); });
}

std::string Program::ptx_with_line_tables() {
  return compile(function_, source().text, LineTables::On, *disk_cache_).binary.ptx;
}

} // namespace detail

CompiledKernel::CompiledKernel(std::shared_ptr<detail::Program> program)
    : program_(std::move(program)) {}

const std::string& CompiledKernel::name() const { return program_->function().header.name; }

const std::string& CompiledKernel::ir() const { return program_->ir(); }

const std::string& CompiledKernel::optimized_ir() const { return program_->optimized_ir(); }

const std::string& CompiledKernel::cuda() const { return program_->compiler_input(); }

const std::string& CompiledKernel::ptx() const { return program_->compiled().binary.ptx; }

std::span<const std::byte> CompiledKernel::cubin() const {
  const std::string& cubin = program_->compiled().binary.cubin;
  if (cubin.empty()) {
    detail::fail(ErrorKind::Unavailable,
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
          .origin = compiled.origin};
}

} // namespace kiln
