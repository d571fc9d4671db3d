// kiln run: prints an operation's result, or saves it.
#include "array_text.hpp"
#include "device.hpp"
#include "json.hpp"
#include "npy.hpp"
#include "operands.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <cmath>

namespace kiln::cli {
namespace {

/// NumPy has no bf16, and a bf16's own shortest text misleads: that of 4096 is 4100.
Array download(const Stream& stream, const Tensor& tensor) {
  Array array{tensor.dtype(), tensor.shape(),
              std::vector<std::byte>(byte_count(tensor.dtype(), tensor.shape()))};
  stream.download(tensor, array.bytes);
  return convert(std::move(array), tensor.dtype() == bf16 ? f32 : tensor.dtype());
}

/// JSON's readers take every float as a double, and have no number for NaN or infinity.
std::string json_number(Scalar value) {
  if (kind_of(value.dtype()) != Kind::Float) {
    return to_string(value);
  }
  const auto number = value.as<double>();
  if (std::isnan(number)) {
    return R"("NaN")";
  }
  if (std::isinf(number)) {
    return number > 0 ? R"("Infinity")" : R"("-Infinity")";
  }
  const std::string text = to_string(Scalar(number));
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void write_values(Json& json, const Array& array, int axis, std::int64_t block) {
  if (axis == array.shape.size()) {
    return json.rawValue(json_number(array[block]));
  }
  json.array([&] {
    for (std::int64_t i = 0; !array.bytes.empty() && i < array.shape[axis]; ++i) {
      write_values(json, array, axis + 1, (block * array.shape[axis]) + i);
    }
  });
}

void write_members(Json& json, const Arguments& arguments, StorageType dtype, const Array& array) {
  json.attribute("dtype", llvm::StringRef(name_of(dtype)));
  json.attribute("shape", llvm::json::Array(array.shape));
  if (arguments.output.empty()) {
    json.attributeBegin("values");
    write_values(json, array, 0, 0);
    json.attributeEnd();
  }
}

} // namespace

void run(const Arguments& arguments) {
  const Device device = open_running_device(arguments);
  const Stream stream = device.stream();
  const std::vector<Tensor> operands = upload(stream, load_operands(arguments, stream));
  if (is_simulator(device) && uses_default_device(arguments)) {
    note("no GPU was found, so this runs on the simulator; --device sim asks for that");
  }
  note_plan(arguments, device, operands);
  const Tensor result = arguments.operation->run(stream, operands, arguments.choices);
  const Array array = download(stream, result);
  note_kernels(arguments, device);

  if (!arguments.output.empty()) {
    write_npy(arguments.output, array);
  } else if (!arguments.json) {
    print(to_text(array) + '\n');
  }
  if (arguments.json && (arguments.output.empty() || !is_standard_output(arguments.output))) {
    print(json_line([&](Json& json) {
      json.object([&] { write_members(json, arguments, result.dtype(), array); });
    }));
  }
}

} // namespace kiln::cli
