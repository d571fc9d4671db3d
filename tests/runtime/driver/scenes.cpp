// Each scene drops some tensors while their work is still queued.
#include "tests/runtime/driver/scenes.hpp"

#include <kiln/kernels/reduce_sum.hpp>
#include <kiln/kiln.hpp>

#include <cstring>
#include <numeric>

namespace kiln::test {
namespace {

const std::vector<int> counting{1, 2, 3, 4};

void expect_copied(const Stream& stream, const Tensor& tensor, const std::vector<int>& expected) {
  const std::vector<int> actual = stream.download<int>(tensor);
  if (actual.size() != expected.size() ||
      std::memcmp(actual.data(), expected.data(), actual.size() * sizeof(int)) != 0) {
    throw std::logic_error("a result is wrong");
  }
}

void expect_computed(const Stream& stream, const Tensor& tensor, const std::vector<int>& expected) {
  if (stand_in::forwards()) {
    return expect_copied(stream, tensor, expected);
  }
  static_cast<void>(stream.download<int>(tensor));
}

void add_kernel(Scope& s, In<Int> x, Out<Int> y) {
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] += x[i]; });
}

void add(const Stream& stream, const Tensor& x, const Tensor& y, std::int64_t units = 32) {
  static const Kernel kernel{"add", add_kernel};
  kernel.launch(stream, Grid::covering(x.size(), units), x, y);
}

void small_transfers(const Device& device, Host& /*host*/) {
  const Stream stream = device.stream();
  const Tensor first = stream.upload(counting);
  const Tensor second = stream.upload<int>({5, 6});
  expect_copied(stream, stream.zeros(i32, {2}), {0, 0});
  expect_copied(stream, first.flip(0), {4, 3, 2, 1});
  expect_copied(stream, second, {5, 6});
}

void large_transfers(const Device& device, Host& /*host*/) {
  static const std::vector<int> values = [] {
    std::vector<int> made((9 << 20) / sizeof(int));
    std::iota(made.begin(), made.end(), 0);
    return made;
  }();
  expect_copied(device.stream(), device.stream().upload(values), values);
}

void pinned_transfers(const Device& device, Host& host) {
  constexpr int count = 20000;
  thread_local const std::span values(static_cast<int*>(host.pin(count * sizeof(int))), count);
  std::ranges::fill(values, 3);
  const Tensor x = device.stream().upload(std::as_bytes(values), i32, {count});
  std::ranges::fill(values, 4);
  device.stream().download(x, std::as_writable_bytes(values));
  if (std::ranges::count(values, 3) != count) {
    throw std::logic_error("a direct transfer is wrong");
  }
}

void pool_controls(const Device& device, Host& /*host*/) {
  device.set_memory_limit(1 << 30);
  static_cast<void>(device.stream().empty(u8, {1 << 10}));
  device.stream().synchronize();
  device.trim();
  static_cast<void>(device.bytes_reserved());
}

void launches(const Device& device, Host& /*host*/) {
  const Stream stream = device.stream();
  const Tensor y = stream.upload(counting);
  add(stream, stream.upload(counting), y);
  expect_computed(stream, y, {2, 4, 6, 8});
}

/// A sum over several cubes has scratch memory, which a failure must not leave dirty.
void operations(const Device& device, Host& /*host*/) {
  const Stream stream = device.stream();
  const Tensor ones = stream.upload<int>({1}).broadcast_to({1 << 20});
  const Tensor total = stream.empty(i32, {});
  ops::sum(stream, ops::copy(stream, ones), total);
  expect_computed(stream, total, {1 << 20});
}

void streams_and_events(const Device& device, Host& /*host*/) {
  const Stream first = device.new_stream();
  const Stream second = device.new_stream();
  const Event start = first.record();
  const Tensor y = second.zeros(i32, {4});
  expect_copied(second, first.upload(counting), counting);
  add(second, first.upload(counting), y);
  first.wait(second.record());
  expect_computed(first, y, counting);
  static_cast<void>(first.record().time_since(start));
}

void wrapped(const Device& device, Host& host) {
  constexpr std::size_t bytes = 4 * sizeof(int);
  const auto give_back = [&](void* memory) { host.deallocate(memory, bytes, host.stream()); };
  const Stream stream = device.wrap_stream(host.stream());
  const std::shared_ptr<void> memory(host.allocate(bytes, host.stream()), give_back);
  const Tensor x = stream.wrap(memory.get(), i32, {4}, {1}, memory);
  stream.upload_to(x, std::as_bytes(std::span(counting)));
  expect_copied(device.wrap_stream(nullptr), x, counting);
}

/// The host destroys its stream while a tensor that was made there lives on.
void given_back(const Device& device, Host& host) {
  const Tensor outliving = device.wrap_stream(Host(host.ordinal()).stream()).upload(counting);
  expect_copied(device.stream(), outliving, counting);
}

void threads_own_stream(const Device& device, Host& /*host*/) {
  const Stream stream = device.wrap_stream(CU_STREAM_PER_THREAD);
  const std::vector<int> values(600'000, 3); // Several threads share its transfer.
  expect_copied(stream, stream.upload(values), values);
}

void own_graph(const Device& device, Host& /*host*/) {
  const Stream stream = device.new_stream();
  const Tensor x = device.stream().upload(counting);
  const Tensor y = stream.upload(counting);
  const Graph graph = stream.capture([&] {
    const Tensor scratch = stream.zeros(i32, {4});
    add(stream, x, scratch);
    add(stream, scratch, y);
  });
  stream.replay(graph);
  stream.replay(graph);
  expect_computed(stream, y, {3, 6, 9, 12});
}

void hosts_graph(const Device& device, Host& host) {
  const Stream stream = device.wrap_stream(host.stream());
  const Tensor y = stream.upload(counting);
  host.capture_and_replay([&] {
    const Tensor scratch = stream.zeros(i32, {4});
    add(stream, y, scratch);
    add(stream, scratch, y);
  });
  expect_computed(stream, y, {2, 4, 6, 8});
}

void hosts_forks(const Device& device, Host& host) {
  const Host other(host.ordinal());
  const Stream stream = device.wrap_stream(host.stream());
  const Stream fork = device.wrap_stream(other.stream());
  const Tensor y = stream.upload(counting);
  host.capture_and_replay([&] {
    other.follow(host);
    const std::shared_ptr<void> join(nullptr, [&](void*) { host.follow(other); });
    add(stream, y, y);
    add(fork, y, y);
  });
  expect_computed(stream, y, {4, 8, 12, 16});
}

void tuning(const Device& device, Host& /*host*/) {
  const Stream stream = device.stream();
  const Tensor x = stream.upload(counting);
  const Tensor y = stream.upload(counting);
  // A key that no stored winner has.
  const TuningKey key{
      .layout = std::to_string(std::chrono::system_clock::now().time_since_epoch().count())};
  Autotuner("add", {"32", "64"})
      .run(
          stream, key, {&y, 1},
          [&](const Stream& on, std::string_view units, std::span<const Tensor> outputs) {
            add(on, x, outputs[0], std::stoi(std::string(units)));
          },
          Tuning::Always);
  expect_computed(stream, y, {2, 4, 6, 8});
}

void batch_sum(const Device& device, Host& /*host*/) {
  ReduceSum kernel(device);
  for (const int count : {4, 20000}) { // Only the second is uploaded.
    const double sum = kernel.execute({std::vector<float>(count, 2)}).get().sum;
    if (stand_in::forwards() && sum != 2 * count) {
      throw std::logic_error("a batch's sum is wrong");
    }
  }
}

} // namespace

std::span<const Scene> scenes() {
  static constexpr auto all = std::to_array<Scene>({
      {"small transfers", small_transfers},
      {"large transfers", large_transfers},
      {"pinned transfers", pinned_transfers},
      {"the pool's controls", pool_controls},
      {"launches", launches},
      {"operations", operations},
      {"streams and events", streams_and_events},
      {"streams and events with an Allocator", streams_and_events, true},
      {"wrapped streams and memory", wrapped},
      {"a stream that is given back", given_back},
      {"a thread's default stream", threads_own_stream},
      {"Kiln's graph", own_graph},
      {"the host's graph", hosts_graph},
      {"the host's graph with an Allocator", hosts_graph, true},
      {"the host's graph with a fork", hosts_forks},
      {"tuning", tuning},
      {"ReduceSum", batch_sum},
  });
  return all;
}

} // namespace kiln::test
