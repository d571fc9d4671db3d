// The host program's memory and streams in Kiln's hands, and Kiln's in the host's.
#include "tests/support/host_program.hpp"

#include <future>

namespace kiln::test {
namespace {

void add_one(const Stream& stream, const Tensor& y) {
  static const Kernel kernel{"add_one", [](Scope& s, Out<Int> out) { out[s.unit_pos()] += 1; }};
  kernel.launch(stream, Grid(1, y.size()), y);
}

TEST_CASE_FIXTURE(WithHost, "kernels read and write the host's memory where it is") {
  const std::shared_ptr<int> memory = host_memory({0, 1, 2, 3, 4, 5});
  const std::size_t before = device.bytes_in_use();
  const Tensor x = stream.wrap(memory.get(), i32, {2, 3});
  CHECK(device.bytes_in_use() == before);
  CHECK(stream.native_pointer(x) == memory.get());
  add_one(stream, x);
  CHECK(host_read(memory.get(), 6, stream.native_handle()) == std::vector{1, 2, 3, 4, 5, 6});
  check(ops::sum(stream, x, {.axes = {1}}), {6, 15});
}

TEST_CASE_FIXTURE(WithHost, "wrapped memory may have any strides, and its views stay within it") {
  const std::shared_ptr<int> memory = host_memory({0, 1, 2, 3, 4, 5});
  check(stream.wrap(memory.get() + 5, i32, {2, 3}, {-1, -2}), {5, 3, 1, 4, 2, 0});
  check(stream.wrap(memory.get() + 1, i32, {2, 2}, {0, 3}), {1, 4, 1, 4});
  check(stream.wrap(memory.get() + 2, i32, {}), {2});
  check(ops::sum(stream, stream.wrap(nullptr, i32, {0, 3})), {0});
  const Tensor odd = stream.wrap(memory.get() + 1, i32, {4});
  CHECK(widest_vector(odd) == 1);
  check(ops::sum(stream, odd), {10});
  check_error(ErrorKind::InvalidArgument, "leaves its memory", [&] { return odd.view({5}, {1}); });
}

TEST_CASE_FIXTURE(WithHost, "two wraps of the same memory are seen to overlap") {
  const std::shared_ptr<int> memory = host_memory({1, 2, 3, 4});
  check_error(ErrorKind::InvalidArgument, "overlap", [&] {
    ops::sum(stream, stream.wrap(memory.get(), i32, {4}), stream.wrap(memory.get() + 3, i32, {}));
  });
}

TEST_CASE_FIXTURE(WithHost, "what cannot be a tensor is not wrapped") {
  const std::shared_ptr<int> memory = host_memory({0, 0});
  const auto refused = [&](const std::string& cause, void* data, StorageType dtype,
                           const Dims& shape, const Dims& strides) {
    check_error(ErrorKind::InvalidArgument, cause,
                [&] { return stream.wrap(data, dtype, shape, strides); });
  };
  refused("not null", nullptr, i32, {2}, {1});
  refused("a multiple of 4", reinterpret_cast<char*>(memory.get()) + 1, i32, {1}, {1});
  refused("the same length", memory.get(), i32, {2}, {});
  refused("-2", memory.get(), i32, {-2}, {1});
  refused("cannot hold index", memory.get(), index_type, {1}, {1});
  for (const std::int64_t stride : {INT64_MAX, INT64_MIN, INT64_MAX / 4, -(INT64_C(1) << 50)}) {
    refused("no memory is that large", memory.get(), i32, {2}, {stride});
  }
  if (is_gpu()) {
    std::array<int, 2> ordinary{};
    refused("cannot reach the address", ordinary.data(), i32, {2}, {1});
    refused("past the end of their allocation", memory.get(), i32, {2}, {INT64_C(1) << 44});
  }
}

TEST_CASE_FIXTURE(WithHost, "a GPU works on pinned and managed memory") {
  if (!is_on_gpu()) {
    return;
  }
  constexpr std::size_t count = 1 << 20;
  int* pinned = nullptr;
  int* managed = nullptr;
  call_driver("cuMemHostAlloc", &pinned, count * sizeof(int), 0U);
  call_driver("cuMemAllocManaged", &managed, count * sizeof(int), 1U);
  for (int* memory : {pinned, managed}) {
    const std::span values(memory, count);
    std::ranges::fill(values, 3);
    const Tensor copy = stream.upload(std::as_bytes(values), i32, {count});
    values.back() = 4;
    check(ops::sum(stream, stream.wrap(memory, i32, {count})), {(3 * count) + 1});
    stream.download(copy, std::as_writable_bytes(values));
    CHECK(std::ranges::count(values, 3) == count);
  }
  call_driver("cuMemFreeHost", pinned);
  call_driver("cuMemFree_v2", managed);
}

TEST_CASE_FIXTURE(WithHost, "an owner lives until the work of every stream on its memory is done") {
  const std::shared_ptr<int> memory = host_memory({0});
  const Stream other = device.new_stream();
  std::optional<int> count_at_release;
  const auto on_release = [&](void* /*nothing*/) {
    count_at_release = host_read(memory.get(), 1, stream.native_handle()).front();
  };
  count_slowly(other, stream.wrap(memory.get(), i32, {1}, {1}, {nullptr, on_release}));
  stream.synchronize();
  other.synchronize();
  CHECK(count_at_release == 20000);
}

TEST_CASE_FIXTURE(WithHost, "a graph keeps the owner of the memory that it uses") {
  std::shared_ptr<int> memory = host_memory({7});
  const std::weak_ptr<int> watch = memory;
  int* const data = memory.get();
  std::optional<Graph> graph =
      stream.capture([&] { add_one(stream, stream.wrap(data, i32, {1}, {1}, std::move(memory))); });
  stream.replay(*graph);
  REQUIRE(!watch.expired());
  CHECK(host_read(data, 1, stream.native_handle()) == std::vector{8});
  graph.reset();
  stream.synchronize();
  CHECK(watch.expired());
}

TEST_CASE_FIXTURE(WithHost, "the host's work on a handed-out pointer is ordered with Kiln's") {
  const std::shared_ptr<void> native = host_stream();
  const Stream wrapped = device.wrap_stream(native.get());
  CHECK(wrapped.native_handle() == native.get());
  const Tensor x = stream.zeros(i32, {1});
  count_slowly(stream, x);
  CHECK(host_read(wrapped.native_pointer(x), 1, native.get()) == std::vector{20000});

  const Tensor y = wrapped.empty(i32, {1});
  auto* const pointer = static_cast<int*>(wrapped.native_pointer(y));
  is_gpu() ? call_driver("cuMemsetD32Async", pointer, 41U, std::size_t{1}, native.get())
           : void(*pointer = 41);
  add_one(wrapped, y);
  check(y, {42});
}

TEST_CASE_FIXTURE(WithHost, "the host may destroy its stream while tensors of it live") {
  const Tensor borrowed = stream.zeros(i32, {1});
  const Tensor made = [&] {
    const std::shared_ptr<void> native = host_stream();
    const Stream wrapped = device.wrap_stream(native.get());
    count_slowly(wrapped, borrowed);
    return ops::sum(wrapped, borrowed);
  }();
  check(made, {20000});
}

TEST_CASE_FIXTURE(WithHost, "CUDA's default streams serve threads that have no context" *
                                doctest::test_suite("threads")) {
  std::vector<std::uintptr_t> handles{0};
  if (is_gpu()) {
    handles.insert(handles.end(), {1, 2}); // The legacy stream, and the thread's own.
  }
  for (const std::uintptr_t handle : handles) {
    const Stream wrapped = device.wrap_stream(std::bit_cast<void*>(handle));
    const Tensor x = wrapped.zeros(i32, {1});
    count_slowly(wrapped, x);
    std::async(std::launch::async, [&] {
      add_one(wrapped, x);
      CHECK((!is_gpu() || current_context() == nullptr));
    }).get();
    add_one(wrapped, x);
    CHECK(wrapped.download<int>(x) == std::vector{20002});
  }
}

TEST_CASE_FIXTURE(WithHost, "a stream that the device cannot use is not wrapped") {
  int not_a_stream = 0;
  check_error(ErrorKind::InvalidArgument, "has no CUDA streams",
              [&] { return Device::open("sim").wrap_stream(&not_a_stream); });
  if (is_gpu()) {
    check_error(ErrorKind::InvalidArgument, "default stream cannot be captured",
                [&] { return device.wrap_stream(nullptr).capture([] {}); });
    void* own_context = nullptr;
    call_driver("cuCtxCreate_v2", &own_context, 0U, 0);
    check_error(ErrorKind::InvalidArgument, "primary context",
                [&] { return device.wrap_stream(host_stream().get()); });
    call_driver("cuCtxDestroy_v2", own_context);
  }
}

} // namespace
} // namespace kiln::test
