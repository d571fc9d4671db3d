// Chooses NVRTC's options, and a binary's key and form in the disk cache.
#include "runtime/src/compile/compiler.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/text/quote.hpp"
#include "runtime/src/compile/digest.hpp"
#include "runtime/src/compile/nvrtc.hpp"
#include "runtime/src/inspect/log.hpp"

#include <llvm/ADT/StringExtras.h>

#include <cstring>
#include <set>

namespace kiln::detail {
namespace {

/// An entry's body is a BinaryHeader, the PTX and the cubin.
constexpr DiskCache::Format binary_format{.first_line = "kiln binary 2\n", .extension = ".kbin"};

struct BinaryHeader {
  std::int32_t registers;
  std::int32_t spill_bytes;
  std::int32_t local_bytes;
  std::uint32_t ptx_bytes;
};

std::string encode(const Binary& binary) {
  const BinaryHeader header{.registers = binary.registers,
                            .spill_bytes = binary.spill_bytes,
                            .local_bytes = binary.local_bytes,
                            .ptx_bytes = static_cast<std::uint32_t>(binary.ptx.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + binary.ptx +
         binary.cubin;
}

Binary decode(std::string_view body) {
  BinaryHeader header{};
  const std::string_view code = body.substr(sizeof header);
  std::memcpy(&header, body.data(), sizeof header);
  return {.ptx = std::string(code.substr(0, header.ptx_bytes)),
          .cubin = std::string(code.substr(header.ptx_bytes)),
          .registers = header.registers,
          .spill_bytes = header.spill_bytes,
          .local_bytes = header.local_bytes};
}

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

  const DiskCache::Lookup stored = cache.load(binary_format, key);
  if (stored.body) {
    log_event("loaded {} from disk in {}, key {}", subject, stopwatch.text(), key);
    return {.binary = decode(*stored.body), .key = key, .origin = Origin::Disk};
  }
  Binary binary = run_nvrtc(function, source, std::move(options));
  cache.store(binary_format, key, encode(binary));
  log_event("compiled {} in {}, key {}; not on disk: {}", subject, stopwatch.text(), key,
            stored.why_not);
  return {.binary = std::move(binary), .key = key, .origin = Origin::Compiled};
}

} // namespace kiln::detail
