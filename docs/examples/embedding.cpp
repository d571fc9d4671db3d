// A framework's operator, written with Kiln, on the framework's own stream and memory.
#include "lesson.hpp"

#include <kiln/runtime/background.hpp>

namespace {

using namespace kiln;

constexpr std::int64_t columns = 256;

void workload(const Stream& stream, const Tensor& logits, const Tensor& weights) {
  ops::softmax(stream, logits, weights);
}

class SoftmaxOperator {
public:
  SoftmaxOperator(const Device& device, void* native_stream)
      : stream_(device.wrap_stream(native_stream)) {}

  void queue(void* logits, void* weights, std::int64_t rows) const {
    workload(stream_, stream_.wrap(logits, f32, {rows, columns}),
             stream_.wrap(weights, f32, {rows, columns}));
  }

private:
  Stream stream_;
};

/// The example needs no other library, so a stream of Kiln's plays the framework's.
bool embed(const Stream& host) {
  const Device& device = host.device();
  constexpr std::int64_t rows = 8;
  std::future<void> ready = compile_in_background(device, [](const Stream& stream) {
    workload(stream, stream.empty(f32, {rows, columns}), stream.empty(f32, {rows, columns}));
  });
  const Tensor logits = host.zeros(f32, {rows, columns});
  const Tensor weights = host.empty_like(logits);
  host.synchronize();
  ready.get();

  const std::size_t known = device.kernels().size();
  const SoftmaxOperator softmax(device, host.native_handle());
  softmax.queue(host.native_pointer(logits), host.native_pointer(weights), rows);
  const bool is_uniform = host.download<float>(weights) == std::vector(rows * columns, 0x1p-8F);
  std::cout << "the first call compiled " << device.kernels().size() - known << " kernels\n";
  return is_uniform && device.kernels().size() == known;
}

} // namespace

int main() { return lesson::run(embed); }
