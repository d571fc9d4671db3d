// A program that holds Kiln's objects in statics, and exits with work still queued.
// It must end with status 0 and print nothing.
#include <kiln/kiln.hpp>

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

const Device device = open_or_skip();
const Stream stream = device.stream();
const Tensor x = stream.upload(std::vector{1, 2, 3});
const Kernel twice{"twice", [](Scope& s, Out<Int> y) { y[s.unit_pos()] *= 2; }};

} // namespace

int main() {
  graph = stream.capture([] { twice.launch(stream, Grid(1, 3), x); });
  stream.replay(*graph);
  total = ops::sum(stream, x);
  event = stream.record();
  const bool is_right = stream.download<std::int64_t>(*total)[0] == 12;
  twice.launch(stream, Grid(1, 3), x); // Still queued at exit.
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
