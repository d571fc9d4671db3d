// Several GPUs in one process. The model aborts if a call reaches the wrong one.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/support/fixtures.hpp"

#include <kiln/dlpack.hpp>

#include <future>

namespace kiln::test {
namespace {

TEST_SUITE_BEGIN("two GPUs");

struct TwoGpus {
  Device first = Device::open("cuda:0");
  Device second = Device::open("cuda:1");
};

TEST_CASE_FIXTURE(TwoGpus, "each GPU has its own name, target, kernels and memory") {
  std::vector<std::string> names = Device::names();
  std::erase(names, "cpu");
  CHECK(names == std::vector<std::string>{"cuda:0", "cuda:1", "sim", "dry"});
  check_error(ErrorKind::Unavailable, "cuda:0 to cuda:1", [] { Device::open("cuda:2"); });
  CHECK(second.description() == "Stand-in GPU 1");

  const std::size_t in_use = first.bytes_in_use();
  const Tensor y = ops::gelu(second.stream(), second.stream().zeros(f32, {100}));
  CHECK(first.bytes_in_use() == in_use);
  static_cast<void>(ops::gelu(first.stream(), first.stream().zeros(f32, {100})));
  CHECK(contains(first.kernels().back().ptx(), ".target sm_90a"));
  CHECK(contains(second.kernels().back().ptx(), ".target sm_80"));
}

TEST_CASE_FIXTURE(TwoGpus,
                  "one GPU's tensors, addresses, streams and events are refused on another") {
  const Stream here = first.stream();
  const Stream there = second.stream();
  const Tensor x = there.upload<float>({1, 2});
  const auto refuses = [](const std::string& part, const auto& action) {
    check_error(ErrorKind::InvalidArgument, part, [&] { static_cast<void>(action()); });
  };
  refuses("cannot be used on another", [&] { return ops::sum(here, x); });
  refuses("is on cuda:1, not cuda:0", [&] { return here.wrap(there.native_pointer(x), f32, {2}); });
  refuses("wrap it on its own device", [&] { return first.wrap_stream(there.native_handle()); });
  refuses("cannot be used on another", [&] { here.wait(there.record()); });

  const std::shared_ptr<DLTensor> exported = to_dlpack(there, x);
  CHECK(exported->device.device_type == kDLCUDA);
  CHECK(exported->device.device_id == 1);
  CHECK(there.download<float>(from_dlpack(there, *exported)) == std::vector<float>{1, 2});
  refuses("on cuda:1 cannot be used on cuda:0", [&] { return from_dlpack(here, *exported); });
  exported->device = {kDLCPU, 0};
  refuses("in host memory", [&] { return from_dlpack(there, *exported); });
}

TEST_CASE_FIXTURE(TwoGpus,
                  "threads play every scene on both GPUs, each with the other's context current" *
                      doctest::test_suite("two GPUs: threads")) {
  const auto play = [](const Device& device, int ordinal) {
    Host host(ordinal);
    const Host other(1 - ordinal);
    exchange_context(other.context());
    for (const Scene& scene : scenes()) {
      scene.play(device, host);
    }
    while (host.bytes_lent() > 0) {
      host.synchronize();
      device.wrap_stream(nullptr).synchronize();
    }
    return exchange_context(nullptr) == other.context();
  };
  std::vector<std::future<bool>> players(4);
  for (int i = 0; i < std::ssize(players); ++i) {
    players[i] = std::async(std::launch::async, play, i % 2 == 0 ? first : second, i % 2);
  }
  for (std::future<bool>& keeps_context : players) {
    CHECK(keeps_context.get());
  }
}

TEST_SUITE_END();

} // namespace
} // namespace kiln::test
