// Checks on what a kernel became: its text, and what it uses.
#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/inspect/listing.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/environment.hpp"
#include "runtime/src/support/files.hpp"
#include "runtime/src/support/lines.hpp"
#include "runtime/src/testing/diff.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/testing.hpp>

#include <ostream>

namespace kiln::testing {
namespace {

using detail::lines_of;

constexpr const char* update_variable = "KILN_UPDATE_PINNED";

/// An editor may add or drop blank lines at the end of a file.
std::vector<std::string_view> compared_lines(std::string_view text) {
  return lines_of(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
}

Verdict matches(const std::string& subject, const detail::Function& function,
                const detail::Listing& listing, const std::string& path, Location at) {
  std::string text;
  std::vector<Location> origins;
  for (const auto& [line, origin] : listing) {
    text.append(line) += '\n';
    origins.push_back(origin ? function[*origin].location : Location{});
  }
  const bool is_updating = detail::is_switched_on(update_variable);
  const std::filesystem::path source = at.file == nullptr ? "" : at.file;
  const std::filesystem::path file = source.parent_path() / path;
  std::error_code ignored;
  if (file.is_relative() && !source.empty() && !std::filesystem::exists(source, ignored)) {
    return {fmt::format("cannot tell where {} is: it starts at the folder of {}, which is not "
                        "found from the working folder; give an absolute path, here or for that "
                        "source file to the compiler",
                        path, source.string())};
  }
  const std::optional<std::string> stored = detail::read_file(file);
  if (stored && compared_lines(*stored) == compared_lines(text)) {
    return {};
  }
  if (is_updating) {
    if (const std::error_code error = detail::publish_file(file, text)) {
      fail(ErrorKind::Io, at, "cannot write {}: {}", file.string(), error.message());
    }
    return {};
  }
  if (!stored) {
    return {fmt::format("cannot read {}; to store {} there, run this again with {}=1",
                        file.string(), subject, update_variable)};
  }
  return {fmt::format("{} (+) differs from {} (-); to accept it, run this again with {}=1\n{}",
                      subject, file.string(), update_variable,
                      detail::diff(compared_lines(*stored), compared_lines(text), origins))};
}

} // namespace

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) {
  return stream << (verdict ? "holds" : verdict.failure);
}

Verdict ir_matches(const CompiledKernel& kernel, const std::string& path, Location at) {
  const detail::Function function = detail::Access::program(kernel).expanded().unpack();
  return matches("the IR of kernel " + quote(kernel.name()), function, detail::list_ir(function),
                 path, at);
}

Verdict cuda_matches(const CompiledKernel& kernel, const std::string& path, Location at) {
  detail::Program& program = detail::Access::program(kernel);
  detail::require_gpu(program, "CUDA source");
  return matches("the CUDA of kernel " + quote(kernel.name()), program.function(),
                 detail::list_source(program), path, at);
}

Verdict fits(const CompiledKernel& kernel, const Budget& budget) {
  if (budget.registers || budget.spill_bytes || budget.local_bytes) {
    detail::require_gpu(detail::Access::program(kernel),
                        "count of registers, spills or local bytes");
  }
  const KernelStats stats = kernel.stats();
  std::string excess;
  const auto check = [&](std::string_view what, std::int64_t used,
                         std::optional<std::int64_t> most) {
    if (most && used > *most) {
      excess += fmt::format("{} {} {}, with a budget of {}", excess.empty() ? "" : ";", used, what,
                            *most);
    }
  };
  check("registers", stats.registers, budget.registers);
  check("spill bytes", stats.spill_bytes, budget.spill_bytes);
  check("shared bytes", stats.shared_bytes, budget.shared_bytes);
  check("local bytes", stats.local_bytes, budget.local_bytes);
  if (excess.empty() && !stats.notes.empty() && !budget.allows_notes) {
    return {
        fmt::format("the assembler slowed kernel {} down: {}", quote(kernel.name()), stats.notes)};
  }
  return {excess.empty() ? "" : fmt::format("kernel {} uses{}", quote(kernel.name()), excess)};
}

} // namespace kiln::testing
