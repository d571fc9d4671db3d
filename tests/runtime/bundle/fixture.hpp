// A scratch folder, a hollow NVRTC, and a device that compiles what it launches, as a GPU does.
#pragma once

#include "tests/runtime/bundle/stand_in_nvrtc.hpp"
#include "tests/runtime/tune/fixture.hpp"

#include <kiln/kiln.hpp>
#include <kiln/runtime/bundle.hpp>
#include <kiln/runtime/cache.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace kiln::test {

namespace fs = std::filesystem;

inline std::string contents_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

inline void write_to(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline Clocked compiling(const DeviceOptions& options) {
  return Clocked(options, {.compiles = true});
}

/// Has a new dry device compile a small kernel of that name.
inline CompiledKernel compile_named(const std::string& name, const DeviceOptions& options) {
  const Stream stream = Device::open("dry", options).stream();
  add_one(stream, name, stream.empty(f32, {3}), stream.empty(f32, {3}));
  const CompiledKernel kernel = stream.device().kernels().back();
  static_cast<void>(kernel.stats());
  return kernel;
}

struct Workshop {
  Workshop() {
    fs::remove_all(folder);
    fs::create_directories(folder);
    nvrtc.is_hollow = true;
    nvrtc.compiles = 0;
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    nvrtc.fails = nullptr;
    CHECK(nvrtc.live_programs == 0);
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  /// Saves a bundle of what `workload` launches for sm_90a.
  void build(const std::function<void(const Stream&)>& workload) const {
    const BundleBuilder builder(uncached);
    workload(builder.device("sm_90a").stream());
    builder.save(bundle);
    nvrtc.compiles = 0;
  }

  StandInNvrtc& nvrtc = stand_in_nvrtc();
  fs::path folder = fs::temp_directory_path() / ("kiln-bundle-" + std::to_string(getpid()));
  std::string cache = folder / "cache";
  std::string bundle = folder / "workload.kbundle";

  DeviceOptions uncached{.cache_dir = ""};
  DeviceOptions cached{.cache_dir = cache};
  DeviceOptions bundled{.cache_dir = cache, .bundles = Names{bundle}};
  DeviceOptions strict{.cache_dir = cache, .bundles = Names{bundle}, .strict_bundles = true};
};

} // namespace kiln::test
