// Chooses NVRTC's options and the disk cache's key.
#include "runtime/src/compile/compiler.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/text/quote.hpp"
#include "runtime/src/compile/digest.hpp"
#include "runtime/src/compile/nvrtc.hpp"
#include "runtime/src/inspect/log.hpp"

#include <llvm/ADT/StringExtras.h>

#include <set>

namespace kiln::detail {
namespace {

/// The assembler's errors name lines of a PTX file that nobody sees, so this names the user's.
std::string inline_ptx_note(const Function& function) {
  std::set<std::string> seen;
  std::string lines;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& instruction = function[id];
    if (is_ptx(instruction.op)) {
      const std::string line =
          fmt::format("\n  {}: {}", to_string(instruction.location), quote(instruction.name));
      lines += seen.insert(line).second ? line : "";
    }
  });
  return lines.empty() ? ""
                       : fmt::format("\nthe cause may be in the inline PTX of kernel {}:{}",
                                     quote(function.header.name), lines);
}

Binary run_nvrtc(const Function& function, const std::string& source,
                 std::vector<std::string> options) {
  try {
    return nvrtc::compile(source, function.header.target, std::move(options));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Compilation) {
      throw;
    }
    fail(ErrorKind::Compilation, "{}{}", llvm::StringRef(error.what()).rtrim().str(),
         inline_ptx_note(function));
  }
}

} // namespace

Compiled compile(const Function& function, const std::string& source, LineTables tables,
                 const DiskCache& cache) {
  const Stopwatch stopwatch;
  const FunctionHeader& header = function.header;
  std::vector<std::string> options = nvrtc::common_options();
  if (header.strict) {
    options.emplace_back("--fmad=false");
  }
  if (tables == LineTables::On) {
    options.emplace_back("--generate-line-info");
  }
  const std::string architecture = header.target.name();
  const std::string key =
      digest({source, llvm::join(options, " "), architecture, nvrtc::identity()});
  const std::string subject = fmt::format("{} for {}{}", quote(header.name), architecture,
                                          tables == LineTables::On ? " with line information" : "");

  DiskCache::Lookup stored = cache.load(key);
  if (stored.binary) {
    log_event("loaded {} from disk in {}, key {}", subject, stopwatch.text(), key);
    return {.binary = std::move(*stored.binary), .key = key, .origin = Origin::Disk};
  }
  Binary binary = run_nvrtc(function, source, std::move(options));
  cache.store(key, binary);
  log_event("compiled {} in {}, key {}; not on disk: {}", subject, stopwatch.text(), key,
            stored.why_not);
  return {.binary = std::move(binary), .key = key, .origin = Origin::Compiled};
}

} // namespace kiln::detail
