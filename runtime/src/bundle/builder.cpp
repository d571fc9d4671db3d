// A builder keeps its devices, and compiles their programs when it is asked for the file.
#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/nvrtc.hpp"
#include "runtime/src/backends/dry/backend.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/tuning_journal.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/files.hpp"
#include "runtime/src/support/workers.hpp"

#include <kiln/runtime/bundle.hpp>

#include <llvm/ADT/STLExtras.h>

namespace kiln {
namespace detail {
namespace {

/// A program that fails throws again at its next use.
void compile_on_all_cores(const std::map<std::string, Program*>& programs) {
  Workers workers;
  for (Program* program : llvm::make_second_range(programs)) {
    workers.run([program] { program->compiled(); });
  }
}

} // namespace
} // namespace detail

class BundleBuilder::State {
public:
  explicit State(DeviceOptions options) : options_(std::move(options)) {}

  Device open(const Target& target) {
    if (target.is_cpu()) {
      fail(ErrorKind::InvalidArgument,
           "bundles hold kernels only for GPUs; name an architecture such as sm_90a");
    }
    if (target.architecture >= Target::first_with_specific_form && !target.architecture_specific) {
      fail(ErrorKind::InvalidArgument,
           "no GPU would use a bundle for {0}, since Kiln compiles for {0}a there; name that",
           target.name());
    }
    const std::scoped_lock lock(mutex_);
    auto compiler = std::make_shared<detail::Compiler>(
        detail::nvrtc::toolchain(), options_, std::vector<detail::Bundle>(), contents_.winners,
        detail::Compiler::Mode::Building);
    return devices_.emplace_back(detail::Access::device(std::make_shared<detail::DeviceState>(
        detail::dry::open(target), options_, std::move(compiler))));
  }

  /// The planners then give a winner the kernel that it had when it won.
  Target as_tuned(Target target) {
    const std::scoped_lock lock(mutex_);
    for (const detail::StoredWinner& winner : llvm::make_second_range(contents_.winners)) {
      if (winner.architecture == target.name()) {
        target.multiprocessors = winner.multiprocessors;
      }
    }
    return target;
  }

  std::size_t add(const std::vector<detail::StoredWinner>& winners) {
    const std::scoped_lock lock(mutex_);
    for (const detail::StoredWinner& winner : winners) {
      contents_.winners.emplace(winner.name, winner);
    }
    return winners.size();
  }

  void merge(detail::BundleContents other) {
    const std::scoped_lock lock(mutex_);
    contents_.merge(std::move(other));
  }

  std::string bytes() {
    std::unique_lock lock(mutex_);
    detail::BundleContents all = contents_;
    const std::vector<Device> devices = devices_;
    lock.unlock();
    std::map<std::string, detail::Program*> fresh;
    for (const Device& device : devices) {
      for (const auto& program : detail::Access::state(device).programs()) {
        if (std::string key = program->key_in_bundles(); !all.kernels.contains(key)) {
          fresh.emplace(std::move(key), program.get());
        }
      }
    }
    detail::compile_on_all_cores(fresh);
    for (const auto& [key, program] : fresh) {
      const detail::FunctionHeader& header = program->function().header;
      all.kernels.emplace(key, detail::BundledKernel::of(header.name, header.target.name(),
                                                         program->compiled().binary));
    }
    return detail::encode_bundle(all);
  }

private:
  DeviceOptions options_;
  detail::Mutex mutex_;
  std::vector<Device> devices_;
  detail::BundleContents contents_;
};

BundleBuilder::BundleBuilder(DeviceOptions options)
    : state_(std::make_shared<State>(std::move(options))) {}

Device BundleBuilder::device(std::string_view architecture) const {
  return state_->open(state_->as_tuned(Target::named(architecture)));
}

Device BundleBuilder::device(const Target& target) const {
  const DeviceOptions checked{.bundles = std::vector<std::string>{}, .target = target};
  return state_->open(Device::open("dry", checked).target());
}

std::size_t BundleBuilder::add_tuning(const Device& tuned) const {
  return state_->add(detail::Access::state(tuned).tuning_journal().winners());
}

std::size_t BundleBuilder::add_tuning(const std::string& cache_dir) const {
  std::error_code error;
  const std::vector<detail::CacheFile> files = detail::list_cache_files(cache_dir, error);
  if (error || !std::filesystem::exists(cache_dir, error)) {
    fail(ErrorKind::Io,
         "cannot read tuning results from {}: {}; name the cache folder of a tuned run", cache_dir,
         error ? error.message() : "there is no such folder");
  }
  const detail::DiskCache cache({.cache_dir = cache_dir});
  std::vector<detail::StoredWinner> winners;
  for (const detail::CacheFile& file : files) {
    if (file.kind != detail::CacheFile::Kind::Winner) {
      continue;
    }
    if (auto winner = detail::load_winner(cache, file.name.substr(0, detail::digest_length))) {
      winners.push_back(std::move(*winner));
    }
  }
  return state_->add(winners);
}

void BundleBuilder::merge(const std::string& path) const {
  state_->merge(detail::Bundle(path).contents());
}

std::string BundleBuilder::bytes() const { return state_->bytes(); }

void BundleBuilder::save(const std::string& path) const {
  if (const std::error_code error = detail::publish_file(path, bytes())) {
    fail(ErrorKind::Io,
         "cannot write the bundle {}: {}; name a file in a writable folder with room for it", path,
         error.message());
  }
}

BundleInfo bundle_info(const std::string& path) {
  const detail::Bundle bundle(path);
  const detail::BundleContents contents = bundle.contents();
  BundleInfo info{.version = bundle.version()};
  for (const auto& [key, kernel] : contents.kernels) {
    info.kernels.push_back({.name = kernel.name,
                            .architecture = kernel.architecture,
                            .key = key,
                            .bytes = kernel.bytes});
  }
  for (const detail::StoredWinner& winner : llvm::make_second_range(contents.winners)) {
    const TuningReport& report = winner.report;
    info.winners.push_back({.operation = report.operation,
                            .architecture = winner.architecture,
                            .key = report.key,
                            .candidate = report.trials[report.winner].candidate});
  }
  std::ranges::sort(info.kernels, {}, [](const BundleInfo::Kernel& kernel) {
    return std::tie(kernel.architecture, kernel.name, kernel.key);
  });
  std::ranges::sort(info.winners, {}, [](const BundleInfo::Winner& winner) {
    return std::tie(winner.architecture, winner.operation, winner.key);
  });
  return info;
}

} // namespace kiln
