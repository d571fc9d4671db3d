// Kernels and functions of `.kir` text in C.
#include "kernels/src/c_api/boundary.hpp"

#include <kiln/kernels/map.hpp>
#include <kiln/runtime/ir_kernel.hpp>

struct KilnKernel {
  kiln::IrKernel kernel;
  std::vector<kiln::IrKernel::Parameter> parameters = kernel.parameters();
};

struct KilnFunction {
  kiln::Elementwise function;
};

namespace kiln::detail::c_api {
namespace {

std::string_view source_at(const char* text, std::size_t length) {
  std::string_view source(required(text, "text"), length);
  source.remove_suffix(source.ends_with('\0') ? 1 : 0); // The length was a literal's sizeof.
  return source;
}

bool is_host_scalar(const DLTensor& given) {
  constexpr DLDeviceType host = kDLCPU; // Compared as bytes, since C's enum may hold any number.
  return std::memcmp(&given.device.device_type, &host, sizeof host) == 0 && given.ndim == 0 &&
         given.dtype.lanes == 1 && given.data != nullptr;
}

Scalar scalar_at(const DLTensor& given) {
  if (!is_host_scalar(given)) {
    throw_error(ErrorKind::InvalidLaunch,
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
    const IrKernel parsed =
        IrKernel::parse(source_at(text, length), name == nullptr ? "kernel.kir" : name);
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
      throw_error(ErrorKind::InvalidLaunch,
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
        return stream->wrap(given);
      }));
    }
    parsed.launch(on, {cubes[0], cubes[1], cubes[2]}, values, Location{});
  });
}

void kiln_kernel_release(KilnKernel* kernel) { delete kernel; }

KilnStatus kiln_function_parse(const char* text, std::size_t length, const char* name,
                               KilnFunction** function) {
  return guarded([&] {
    KilnFunction*& made = cleared(function, "function");
    made = new KilnFunction{
        TracedFunction::parse(source_at(text, length), name == nullptr ? "function.kir" : name)};
  });
}

KilnStatus kiln_map(const KilnStream* stream, const KilnFunction* function,
                    const DLTensor* operands, std::size_t operand_count, const DLTensor* outputs,
                    std::size_t output_count, const char* strategy) {
  return guarded([&] {
    const Stream& on = required(stream, "stream")->stream;
    llvm::SmallVector<TensorOrScalar, 8> values;
    for (const DLTensor& given : list(operands, operand_count, "operands")) {
      values.push_back(element("operands", values.size(), [&] {
        return is_host_scalar(given) ? TensorOrScalar(scalar_at(given)) : stream->wrap(given);
      }));
    }
    ops::map(on, required(function, "function")->function, values,
             tensors_at(*stream, outputs, output_count, "outputs"),
             {strategy == nullptr ? "" : strategy});
  });
}

void kiln_function_release(KilnFunction* function) { delete function; }
