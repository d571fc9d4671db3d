// A program that holds Kiln's objects in statics, and exits with work still queued or compiling.
// It must end with status 0 and print nothing.
#include <kiln/kernels/reduce_sum.hpp>
#include <kiln/kiln.hpp>
#include <kiln/runtime/background.hpp>

#include <cstdlib>
#include <iostream>

namespace {

using namespace kiln;

Device open_or_skip() {
  try {
    return Device::open();
  } catch (const Error& error) {
    std::cout << "Skipped: " << error.what() << '\n';
    std::exit(error.kind() == ErrorKind::Unavailable ? KILN_SKIP_RETURN_CODE : EXIT_FAILURE);
  }
}

// Made before the device and filled later, so these are destroyed after it.
std::optional<Tensor> total;
std::optional<Graph> graph;
std::optional<Event> event;
std::optional<ReduceSum> serving;
std::future<void> compiling;

const Device device = open_or_skip();
const Stream stream = device.stream();
const Tensor x = stream.upload(std::vector{1, 2, 3});
const Kernel twice{"twice", [](Scope& s, Out<Int> y) { y[s.unit_pos()] *= 2; }};

/// With no disk cache, so that NVRTC has work for long after its first kernel.
void start_compiling() {
  const Device cold = Device::open("", {.cache_dir = ""});
  std::promise<void> first;
  std::future<void> has_begun = first.get_future();
  compiling = std::async(std::launch::async, [cold, begun = std::move(first)]() mutable {
    for (int power = 3; power < 22; power += 2) {
      compile_in_background(cold, [&](const Stream& on) {
        static_cast<void>(ops::sum(on, on.empty(f16, {1 << power})));
      }).get();
      if (power == 3) {
        begun.set_value();
      }
    }
  });
  has_begun.wait();
  serving.emplace(cold);
  for (int power = 3; power < 18; power += 2) {
    static_cast<void>(serving->execute({.values = std::vector<float>((1 << power) + 1)}));
  }
}

} // namespace

int main() { // NOLINT(bugprone-exception-escape): one that escapes fails the test.
  graph = stream.capture([] { twice.launch(stream, Grid(1, 3), x); });
  stream.replay(*graph);
  total = ops::sum(stream, x);
  event = stream.record();
  const bool is_right = stream.download<std::int64_t>(*total)[0] == 12 ||
                        device.description().starts_with("Stand-in"); // It runs no kernel.
  start_compiling();
  twice.launch(stream, Grid(1, 3), x); // Still queued at exit.
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
