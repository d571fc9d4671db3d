// Looks a binary up in the bundles and the disk cache, and gives it its form on disk.
#include "runtime/src/compile/compiler.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/support/log.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/profile.hpp>

#include <llvm/ADT/StringExtras.h>

#include <cstring>

namespace kiln::detail {
namespace {

/// An entry's body is a BinaryHeader, the notes, the PTX and the code.
struct BinaryHeader {
  std::int32_t registers;
  std::int32_t spill_bytes;
  std::int32_t local_bytes;
  std::uint32_t notes_bytes;
  std::uint32_t ptx_bytes;
};

std::string encode(const Binary& binary) {
  const BinaryHeader header{.registers = binary.registers,
                            .spill_bytes = binary.spill_bytes,
                            .local_bytes = binary.local_bytes,
                            .notes_bytes = static_cast<std::uint32_t>(binary.notes.size()),
                            .ptx_bytes = static_cast<std::uint32_t>(binary.ptx.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + binary.notes +
         binary.ptx + binary.code;
}

Binary decode(std::string_view body) {
  BinaryHeader header{};
  const std::string_view texts = body.substr(sizeof header);
  std::memcpy(&header, body.data(), sizeof header);
  const std::string_view code = texts.substr(header.notes_bytes);
  return {.ptx = std::string(code.substr(0, header.ptx_bytes)),
          .code = std::string(code.substr(header.ptx_bytes)),
          .registers = header.registers,
          .spill_bytes = header.spill_bytes,
          .local_bytes = header.local_bytes,
          .notes = std::string(texts.substr(0, header.notes_bytes))};
}

std::vector<std::string> bundle_paths(const DeviceOptions& options) {
  if (options.bundles) {
    return *options.bundles;
  }
  const std::string list = environment("KILN_BUNDLES");
  std::vector<std::string> paths;
  for (const llvm::StringRef path : llvm::split(list, ':')) {
    if (!path.empty()) {
      paths.push_back(with_home(path.str()));
    }
  }
  return paths;
}

} // namespace

std::string Compiler::explain_absence(const FunctionHeader& header) const {
  if (!toolchain_.info().has_ptx) {
    return "bundles hold kernels only for GPUs";
  }
  return catalog_.get([&] { return BundleCatalog(bundles_); })
      .explain_absence(header.name, header.target.name());
}

std::shared_ptr<const Compiler> Compiler::open(const Toolchain& toolchain,
                                               const DeviceOptions& options, bool runs_binaries) {
  const std::vector<std::string> paths = bundle_paths(options);
  std::vector<Bundle> bundles;
  BundledWinners winners;
  for (const std::string& path : paths) {
    winners.merge(BundledWinners(bundles.emplace_back(path).winners()));
  }
  Mode mode = Mode::Usual;
  if (is_switched_on("KILN_STRICT_BUNDLES") || options.strict_bundles) {
    mode = Mode::Strict;
  } else if (runs_binaries && !paths.empty() && !toolchain.is_installed()) {
    mode = Mode::WithoutCompiler;
  }
  return std::make_shared<Compiler>(toolchain, options, std::move(bundles), std::move(winners),
                                    mode);
}

const Bundle* Compiler::bundle_with(std::string_view key) const {
  const auto found =
      std::ranges::find_if(bundles_, [&](const Bundle& bundle) { return bundle.has_kernel(key); });
  return found == bundles_.end() ? nullptr : &*found;
}

Compiled Compiler::compile(const CompileJob& job, const std::string& key) const {
  const FunctionHeader& header = job.function.header;
  if (const Bundle* const bundle = bundle_with(key)) {
    log_event("loaded {} for {} from a bundle, key {}", quote(header.name), header.target.name(),
              key);
    return {.binary = bundle->kernel(key).binary(), .key = key, .origin = Origin::Bundle};
  }
  if (has_only_bundles()) {
    refuse(header);
  }
  if (has_bundles() && is_logging()) {
    log_event("{} for {} is in no bundle: {}", quote(header.name), header.target.name(),
              explain_absence(header));
  }
  return compile_unbundled(job);
}

std::string Compiler::ptx_of(const CompileJob& job) const {
  if (has_only_bundles()) {
    fail(mode_ == Mode::Strict ? ErrorKind::NotInBundle : ErrorKind::Unavailable,
         "a bundle has only the cubin of kernel {}; ask for its PTX on a device that can compile",
         quote(job.function.header.name));
  }
  return compile_unbundled(job).binary.ptx;
}

Compiled Compiler::compile_unbundled(const CompileJob& job) const {
  const Stopwatch stopwatch;
  const FunctionHeader& header = job.function.header;
  const std::string subject =
      fmt::format("{} for {}{}", quote(header.name), header.target.name(),
                  job.tables == LineTables::On ? " with line information" : "");
  const std::string key = toolchain_.cache_key(job);
  // Another device of this architecture then finds on disk what this one is compiling.
  const KeyedLock lock(key);
  const DiskCache::Lookup stored = disk_cache_.load(binary_format, key);
  if (stored.body) {
    log_event("loaded {} from disk in {}, key {}", subject, stopwatch.text(), key);
    return {.binary = decode(*stored.body), .key = key, .origin = Origin::Disk};
  }
  Binary binary = [&] {
    const ProfileRange range("compile", header.name);
    return toolchain_.compile(job);
  }();
  disk_cache_.store(binary_format, key, encode(binary));
  log_event("compiled {} in {}, key {}; not on disk: {}", subject, stopwatch.text(), key,
            stored.why_not);
  return {.binary = std::move(binary), .key = key, .origin = Origin::Compiled};
}

void Compiler::refuse(const FunctionHeader& header, Location at) const {
  const bool is_strict = mode_ == Mode::Strict;
  fail(is_strict ? ErrorKind::NotInBundle : ErrorKind::Unavailable, at,
       "kernel {} for {} is in no bundle, and {} ({}); build a bundle with this call and this "
       "version of Kiln, by `kiln dump --emit bundle` or a BundleBuilder, or {}",
       quote(header.name), header.target.name(),
       is_strict ? "strict bundles forbid compiling it" : "there is no NVRTC to compile it",
       explain_absence(header),
       is_strict ? "turn strict bundles off" : "set KILN_NVRTC to the path of libnvrtc.so.13");
}

} // namespace kiln::detail
