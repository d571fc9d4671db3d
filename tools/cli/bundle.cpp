// kiln dump --emit bundle, which builds a bundle, and kiln bundle info, which lists one.
#include "device.hpp"
#include "fail.hpp"
#include "json.hpp"
#include "output.hpp"
#include "subcommands.hpp"
#include "workload.hpp"

#include <kiln/runtime/bundle.hpp>

#include <map>

namespace kiln::cli {
namespace {

/// Those that the command line names, or else one for each architecture that a call prefers.
class BundleDevices {
public:
  BundleDevices(const Arguments& arguments, const BundleBuilder& builder) : builder_(builder) {
    if (!arguments.device.empty()) {
      named_.push_back(builder.device(target_of_device(arguments)));
    }
    for (const std::string& architecture : arguments.architectures) {
      named_.push_back(builder.device(architecture));
    }
  }

  std::vector<Device> of(const Call& call) {
    if (!named_.empty()) {
      return named_;
    }
    const std::string architecture = call.architecture().empty() ? "sm_90a" : call.architecture();
    if (!preferred_.contains(architecture)) {
      preferred_.emplace(architecture, builder_.device(architecture));
    }
    return {preferred_.at(architecture)};
  }

private:
  const BundleBuilder& builder_;
  std::vector<Device> named_;
  std::map<std::string, Device> preferred_;
};

std::string info_as_json(const BundleInfo& info) {
  return json_line([&](Json& json) {
    json.object([&] {
      json.attribute("version", info.version);
      json.attributeArray("kernels", [&] {
        for (const BundleInfo::Kernel& kernel : info.kernels) {
          json.value(llvm::json::Object{{"name", kernel.name},
                                        {"architecture", kernel.architecture},
                                        {"key", kernel.key},
                                        {"bytes", kernel.bytes}});
        }
      });
      json.attributeArray("winners", [&] {
        for (const BundleInfo::Winner& winner : info.winners) {
          json.value(llvm::json::Object{{"operation", winner.operation},
                                        {"architecture", winner.architecture},
                                        {"key", winner.key},
                                        {"candidate", winner.candidate}});
        }
      });
    });
  });
}

} // namespace

void dump_bundle(const Arguments& arguments) {
  const BundleBuilder builder(arguments.device_options);
  for (const std::string& folder : arguments.tuning_folders) {
    if (builder.add_tuning(folder) == 0) {
      fail("{} has no tuning result; give --tuning the KILN_CACHE_DIR of a run that tuned", folder);
    }
  }
  for (const std::string& path : arguments.merged_bundles) {
    builder.merge(path);
  }
  BundleDevices devices(arguments, builder);
  for_each_call(arguments, [&](const Arguments& of_call) {
    const std::unique_ptr<Call> call = make_call(of_call);
    for (const Device& device : devices.of(*call)) {
      expand_call(of_call, device, *call);
    }
  });
  const std::string bytes = builder.bytes();
  write_files({{arguments.only_output(), {bytes}}});
}

void bundle(const Arguments& arguments) {
  const BundleInfo info = bundle_info(arguments.subject);
  if (arguments.json) {
    return print(info_as_json(info));
  }
  std::string text =
      fmt::format("version {}, {}, {}\n", info.version, counted(info.kernels.size(), "kernel"),
                  counted(info.winners.size(), "winner"));
  for (const BundleInfo::Kernel& kernel : info.kernels) {
    text += fmt::format("kernel {:<7} {} {:>8} bytes  {}\n", kernel.architecture, kernel.key,
                        kernel.bytes, kernel.name);
  }
  for (const BundleInfo::Winner& winner : info.winners) {
    text += fmt::format("winner {:<7} {} of {}: {}\n", winner.architecture, winner.operation,
                        winner.key, winner.candidate);
  }
  print(text);
}

} // namespace kiln::cli
