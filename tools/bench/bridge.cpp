// Lets the Python benchmarks call Kiln through ctypes, on the stream that the peers use too.
// A function that fails gives null, and leaves its message in `bench_error`.
#include <kiln/kernels/registry.hpp>

#include <deque>
#include <string>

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

template <class Work> auto guarded(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    last_error = error.what();
    return {};
  }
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

KILN_API const Tensor* bench_run(const char* operation, const Tensor* operand,
                                 const char* strategy) {
  return guarded([&] {
    return &bridge().tensors.emplace_back(
        ops::find_operation(operation).run(bridge().stream, {operand, 1}, {.strategy = strategy}));
  });
}

KILN_API std::uintptr_t bench_address(const Tensor* tensor) { return tensor->address(); }

} // extern "C"
