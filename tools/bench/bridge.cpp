// Lets the Python benchmarks call Kiln through ctypes, on the stream that the peers use too.
// A function that fails gives null, and leaves its message in `bench_error`.
#include <kiln/kernels/registry.hpp>

#include <deque>
#include <string>

/// A convolution's options. bridge.py declares the same fields, and those of BenchCall.
struct BenchWindow {
  int stride;
  int padding;
  int groups;
  bool is_channels_last;
};

/// A call of an operation of the registry.
struct BenchCall {
  const char* operation;
  const char* strategy;
  const kiln::Tensor* const* operands;
  const std::int64_t* axes;
  int operand_count;
  /// With 0, the operation takes its default.
  int axis_count;
  /// Unless it is null, a bias follows the `operand_count` operands, and there is a ReLU.
  const BenchWindow* window;
};

namespace {

using namespace kiln;

struct Bridge {
  Stream stream = Device::open("cuda").stream();
  std::deque<Tensor> tensors;
};

Bridge& bridge() {
  static Bridge instance;
  return instance;
}

std::string last_error;
std::string last_text;

template <class Work> auto guarded(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    last_error = error.what();
    return {};
  }
}

/// It stays valid until the next one.
const char* text(std::string_view given) { return (last_text = given).c_str(); }

std::vector<Tensor> operands_of(const BenchCall& call) {
  std::vector<Tensor> operands;
  for (const Tensor* operand : std::span(call.operands, call.operand_count)) {
    operands.push_back(*operand);
  }
  return operands;
}

ops::Choices choices_of(const BenchCall& call) {
  ops::Choices choices{.strategy = call.strategy};
  if (call.axis_count > 0) {
    choices.options.push_back({"axis", Dims(std::vector(call.axes, call.axes + call.axis_count))});
  }
  if (const BenchWindow* window = call.window) {
    choices.options = {{"bias", *call.operands[call.operand_count]},
                       {"activation", "relu"},
                       {"stride", window->stride},
                       {"padding", window->padding},
                       {"groups", window->groups},
                       {"layout", window->is_channels_last ? "nhwc" : "nchw"}};
  }
  return choices;
}

} // namespace

extern "C" {

KILN_API const char* bench_error() { return last_error.c_str(); }

KILN_API void* bench_stream() {
  return guarded([] { return bridge().stream.native_handle(); });
}

KILN_API std::size_t bench_bytes_in_use() { return bridge().stream.device().bytes_in_use(); }

/// Drops every tensor that the other functions gave.
KILN_API void bench_release() { bridge().tensors.clear(); }

KILN_API const Tensor* bench_empty(const char* dtype, const std::int64_t* shape, int rank) {
  return guarded([&] {
    const Dims dims = std::vector(shape, shape + rank);
    return &bridge().tensors.emplace_back(bridge().stream.empty(parse_dtype(dtype), dims));
  });
}

/// Its strategies, one a line.
KILN_API const char* bench_strategies(const char* operation) {
  return guarded([&] {
    std::string lines;
    for (const std::string& strategy : ops::find_operation(operation).strategies()) {
      lines += strategy + '\n';
    }
    return text(lines);
  });
}

KILN_API const char* bench_plan(const BenchCall* call) {
  return guarded([&] {
    return text(ops::find_operation(call->operation)
                    .describe(bridge().stream.device(), operands_of(*call), choices_of(*call)));
  });
}

KILN_API const Tensor* bench_run(const BenchCall* call) {
  return guarded([&] {
    return &bridge().tensors.emplace_back(
        ops::find_operation(call->operation)
            .run(bridge().stream, operands_of(*call), choices_of(*call)));
  });
}

KILN_API std::uintptr_t bench_address(const Tensor* tensor) { return tensor->address(); }

KILN_API const char* bench_dtype(const Tensor* tensor) { return text(name_of(tensor->dtype())); }

/// As "[4096, 512]". Null unless the tensor is contiguous.
KILN_API const char* bench_shape(const Tensor* tensor) {
  return guarded([&] { return text(to_string(tensor->reshape(tensor->shape()).shape())); });
}

} // extern "C"
