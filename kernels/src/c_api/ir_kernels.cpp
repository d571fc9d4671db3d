// Kernels of `.kir` text in C.
#include "kernels/src/c_api/boundary.hpp"

#include <kiln/runtime/ir_kernel.hpp>

struct KilnKernel {
  kiln::IrKernel kernel;
  std::vector<kiln::IrKernel::Parameter> parameters = kernel.parameters();
};

namespace kiln::detail::c_api {
namespace {

Scalar scalar_at(const DLTensor& given) {
  constexpr DLDeviceType host = kDLCPU; // Compared as bytes, since C's enum may hold any number.
  if (std::memcmp(&given.device.device_type, &host, sizeof host) != 0 || given.ndim != 0 ||
      given.dtype.lanes != 1 || given.data == nullptr) {
    fail(ErrorKind::InvalidLaunch,
         "its parameter is a scalar; give a kDLCPU tensor with no axes and one lane");
  }
  return Scalar::read(static_cast<const std::byte*>(given.data) + given.byte_offset,
                      from_dlpack(given.dtype));
}

} // namespace
} // namespace kiln::detail::c_api

using namespace kiln;
using namespace kiln::detail::c_api;

KilnStatus kiln_kernel_compile(const KilnDevice* device, const char* text, std::size_t length,
                               const char* name, KilnKernel** kernel) {
  return guarded([&] {
    KilnKernel*& made = cleared(kernel, "kernel");
    const Device& on = required(device, "device")->device;
    std::string_view source(required(text, "text"), length);
    source.remove_suffix(source.ends_with('\0') ? 1 : 0); // The length was a literal's sizeof.
    const IrKernel parsed = IrKernel::parse(source, name == nullptr ? "kernel.kir" : name);
    parsed.compile(on);
    made = new KilnKernel{parsed};
  });
}

KilnStatus kiln_kernel_launch(const KilnKernel* kernel, const KilnStream* stream,
                              const std::int64_t* cubes, const DLTensor* arguments,
                              std::size_t argument_count) {
  return guarded([&] {
    const auto& [parsed, parameters] = *required(kernel, "kernel");
    const Stream& on = required(stream, "stream")->stream;
    required(cubes, "cubes");
    if (argument_count != parameters.size()) {
      detail::fail(ErrorKind::InvalidLaunch,
                   "`argument_count` is {}, and the kernel has {} parameters", argument_count,
                   parameters.size());
    }
    std::vector<IrKernel::Argument> values;
    values.reserve(argument_count);
    for (const DLTensor& given : list(arguments, argument_count, "arguments")) {
      values.push_back(element("arguments", values.size(), [&]() -> IrKernel::Argument {
        if (parameters[values.size()].type.space == ir::Space::Value) {
          return scalar_at(given);
        }
        return from_dlpack(on, given);
      }));
    }
    parsed.launch(on, {cubes[0], cubes[1], cubes[2]}, values, Location{});
  });
}

void kiln_kernel_release(KilnKernel* kernel) { delete kernel; }
