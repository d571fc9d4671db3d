// GPUs and drivers unlike the usual. Each suite has the name of the model that it needs.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void check_gpus_are_passed_over(const std::string& reason) {
  check_error(ErrorKind::Unavailable, reason, [] { Device::open("cuda"); });
  CHECK_FALSE(Device::open().name().starts_with("cuda"));
}

TEST_CASE("a GPU that is too old is passed over for the next" * doctest::test_suite("old_gpu") *
          doctest::skip()) {
  CHECK(Device::open().name() == "cuda:1");
  CHECK(Device::open("cuda").name() == "cuda:1");
  check_error(ErrorKind::Unavailable, "architecture is sm_70", [] { Device::open("cuda:0"); });
  CHECK(stand_in::held()["context"] == 1);
}

TEST_CASE("with only old GPUs, the default device is on the host" *
          doctest::test_suite("old_gpus") * doctest::skip()) {
  check_gpus_are_passed_over("architecture is sm_70");
}

TEST_CASE("with a driver for CUDA 12, the default device is on the host" *
          doctest::test_suite("old_driver") * doctest::skip()) {
  check_gpus_are_passed_over("the driver is for CUDA 12.8");
}

TEST_CASE("a GPU with no memory pools runs work, and reuses and frees its memory" *
          doctest::test_suite("no_pools") * doctest::skip()) {
  const Device device = Device::open("cuda");
  const Stream stream = device.stream();
  const std::int64_t before = stand_in::held()["plain memory"];
  for (int i = 0; i < 10; ++i) {
    static_cast<void>(stream.zeros(u8, {4000 + i}));
  }
  CHECK(device.bytes_reserved() == 4096);
  stream.synchronize();
  device.trim();
  CHECK(device.bytes_reserved() == 0);
  CHECK(stand_in::held()["plain memory"] == before);

  Host host(1); // The other GPU has pools, which a host needs.
  for (const Scene& scene : scenes()) {
    const std::string_view name = scene.name;
    if (!contains(name, "host") && !contains(name, "wrapped") && !contains(name, "given back")) {
      CHECK_NOTHROW(scene.play(device, host));
    }
  }
}

TEST_CASE("a slice of a GPU has the clusters that its driver allows" *
          doctest::test_suite("slice") * doctest::skip()) {
  const Stream stream = Device::open("cuda").stream();
  CHECK(stream.device().target().max_cubes_per_cluster == 8);
  CHECK(stand_in::held()["library"] == 0);
  const Kernel kernel{"clustered", [](Scope&, Out<Int> y) { y[0] = 1; }};
  check_error(ErrorKind::InvalidLaunch, "the device takes 1 to 8",
              [&] { kernel.launch(stream, Grid(16, 32, 16), stream.empty(i32, {1})); });
}

} // namespace
} // namespace kiln::test
