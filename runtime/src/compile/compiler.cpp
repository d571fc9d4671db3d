// Chooses NVRTC's options and the disk cache's key.
#include "runtime/src/compile/compiler.hpp"

#include "ir/src/text/quote.hpp"
#include "runtime/src/compile/digest.hpp"
#include "runtime/src/compile/nvrtc.hpp"
#include "runtime/src/inspect/log.hpp"

#include <llvm/ADT/StringExtras.h>

namespace kiln::detail {

Compiled compile(const FunctionHeader& header, const std::string& source, LineTables tables,
                 const DiskCache& cache) {
  const Stopwatch stopwatch;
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
  Binary binary = nvrtc::compile(source, header.target, std::move(options));
  cache.store(key, binary);
  log_event("compiled {} in {}, key {}; not on disk: {}", subject, stopwatch.text(), key,
            stored.why_not);
  return {.binary = std::move(binary), .key = key, .origin = Origin::Compiled};
}

} // namespace kiln::detail
