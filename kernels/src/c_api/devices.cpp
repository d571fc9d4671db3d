// Devices and streams in C.
#include "kernels/src/c_api/boundary.hpp"

namespace kiln::detail::c_api {
namespace {

DeviceOptions device_options(const KilnDeviceOptions& given) {
  DeviceOptions options{.strict_bundles = given.strict_bundles != 0};
  if (given.threads != 0) {
    options.threads = given.threads;
  }
  if (given.cache_dir != nullptr) {
    options.cache_dir = given.cache_dir;
  }
  if (given.bundles != nullptr || given.bundle_count > 0) {
    options.bundles.emplace();
    for (const char* path : list(given.bundles, given.bundle_count, "options->bundles")) {
      options.bundles->emplace_back(required(path, "options->bundles[i]"));
    }
  }
  return options;
}

} // namespace
} // namespace kiln::detail::c_api

using namespace kiln;
using namespace kiln::detail::c_api;

KilnStatus kiln_device_open(const char* name, const KilnDeviceOptions* options,
                            KilnDevice** device) {
  return guarded([&] {
    KilnDevice*& made = cleared(device, "device");
    made = new KilnDevice{
        Device::open(name == nullptr ? "" : name, device_options(options_at(options, 40)))};
  });
}

KilnStatus kiln_device_check(const KilnDevice* device) {
  return guarded([&] { required(device, "device")->device.check(); });
}

void kiln_device_release(KilnDevice* device) { delete device; }

KilnStatus kiln_stream_wrap(const KilnDevice* device, void* native_stream, KilnStream** stream) {
  return guarded([&] {
    KilnStream*& made = cleared(stream, "stream");
    made = new KilnStream{required(device, "device")->device.wrap_stream(native_stream)};
  });
}

KilnStatus kiln_stream_synchronize(const KilnStream* stream) {
  return guarded([&] { required(stream, "stream")->stream.synchronize(); });
}

void kiln_stream_release(KilnStream* stream) { delete stream; }
