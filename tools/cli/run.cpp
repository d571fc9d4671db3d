// kiln run: prints an operation's result, or saves it.
#include "array_text.hpp"
#include "device.hpp"
#include "json.hpp"
#include "npy.hpp"
#include "operands.hpp"
#include "output.hpp"
#include "subcommands.hpp"
#include "tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

/// A result on the host.
struct Download {
  std::string name;
  /// The one that it had on the device.
  StorageType dtype;
  Array array;
};

/// NumPy has no bf16 or fp8, and their own shortest text misleads: that of a bf16 4096 is 4100.
Download download(const Stream& stream, const Result& result) {
  const StorageType dtype = result.tensor.dtype();
  const Dims& shape = result.tensor.shape();
  Array array{dtype, shape, std::vector<std::byte>(byte_count(dtype, shape))};
  stream.download(result.tensor, array.bytes);
  const bool is_widened = dtype == bf16 || dtype == e4m3 || dtype == e5m2;
  return {result.name, dtype, convert(std::move(array), is_widened ? f32 : dtype)};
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

/// An object for a lone result, and otherwise an array of objects that have names too.
std::string results_as_json(const Arguments& arguments, const std::vector<Download>& results) {
  const auto write_members = [&](Json& json, const Download& result) {
    if (results.size() != 1) {
      json.attribute("name", json_text(result.name));
    }
    json.attribute("dtype", llvm::StringRef(name_of(result.dtype)));
    json.attribute("shape", llvm::json::Array(result.array.shape));
    if (arguments.outputs.empty()) {
      json.attributeBegin("values");
      write_values(json, result.array, 0, 0);
      json.attributeEnd();
    }
  };
  if (results.size() != 1) {
    return json_objects(results, write_members);
  }
  return json_line([&](Json& json) { json.object([&] { write_members(json, results[0]); }); });
}

void save(const std::vector<std::string>& paths, const std::vector<Download>& results) {
  if (paths.size() != results.size()) {
    throw UsageError(fmt::format("this call has {} result{} and {} -o; give one for each, and "
                                 "/dev/null for any that you do not want",
                                 results.size(), results.size() == 1 ? "" : "s", paths.size()));
  }
  std::vector<std::string> preambles(paths.size());
  std::vector<OutputFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    preambles[i] = npy_preamble(results[i].array);
    files.push_back({paths[i], {preambles[i], as_text(results[i].array.bytes)}});
  }
  write_files(files);
}

} // namespace

void run(const Arguments& arguments) {
  const std::unique_ptr<Call> call = make_call(arguments);
  const Device device = open_running_device(arguments);
  const Stream stream = device.stream();
  const std::vector<Tensor> operands = upload(stream, call->load(stream));
  if (is_simulator(device) && uses_default_device(arguments)) {
    note("there is no GPU and no cpu module, so this runs on the simulator; --device sim asks for "
         "that");
  }
  note_plan(arguments, device, *call, operands); // Before the call, which may fault.
  const std::vector<Result> queued = call->run(stream, operands);
  if (arguments.verbose && has_tuned(device)) {
    note("tuned plan: " + call->plan(device, operands));
  }
  std::vector<Download> results;
  results.reserve(queued.size());
  for (const Result& result : queued) {
    results.push_back(download(stream, result));
  }
  stream.synchronize(); // A kernel with no results may still print, or fault.
  note_kernels(arguments, device);
  note_accesses(arguments, device);

  if (!arguments.outputs.empty()) {
    save(arguments.outputs, results);
  } else if (!arguments.json) {
    for (const Download& result : results) {
      print((results.size() == 1 ? "" : result.name + ":\n") + to_text(result.array) + '\n');
    }
  }
  if (arguments.json && std::ranges::none_of(arguments.outputs, is_standard_output)) {
    print(results_as_json(arguments, results));
  }
}

} // namespace kiln::cli
