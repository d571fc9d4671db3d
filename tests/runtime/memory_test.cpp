// A device's pool and its limit, the host's allocator, and transfers of every size.
#include "tests/support/host_program.hpp"

#include <kiln/runtime/allocator.hpp>

#include <future>
#include <map>
#include <numeric>

namespace kiln::test {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

/// The same device once more, with a pool of its own.
Device reopened(const Device& device, std::shared_ptr<Allocator> allocator = {}) {
  return Device::open(device.name(), {.allocator = std::move(allocator), .deterministic = true});
}

TEST_CASE_FIXTURE(OnDevice, "an allocation past the memory limit fails, and a smaller one works") {
  const Device own = reopened(device);
  own.set_memory_limit(1000);
  std::optional<Tensor> first = own.stream().empty(u8, {600});
  check_error(ErrorKind::OutOfMemory, "401 bytes", [&] { return own.stream().empty(u8, {401}); });
  check_error(ErrorKind::OutOfMemory, "600 in use and a limit of 1000",
              [&] { return own.stream().zeros(f32, {mebibyte}); });
  const Tensor second = own.stream().empty(u8, {400});
  CHECK(own.bytes_in_use() == 1000);
  first.reset();
  CHECK(own.stream().empty(u8, {600}).size() == 600);
  own.set_memory_limit(std::nullopt);
  CHECK(own.stream().empty(u8, {mebibyte}).size() == mebibyte);
  CHECK(own.bytes_in_use() == 400);
}

TEST_CASE_FIXTURE(OnDevice, "a pool keeps free memory until it is trimmed, or is past its limit") {
  const Device own = reopened(device);
  const auto use_and_free = [&] {
    static_cast<void>(own.stream().empty(u8, {100 * mebibyte}));
    own.stream().synchronize();
  };
  const Tensor kept = own.stream().upload(std::vector{5});
  use_and_free();
  CHECK(own.bytes_in_use() == 4);
  CHECK((own.bytes_reserved() >= 100 * mebibyte) == is_gpu());
  own.trim();
  CHECK(own.bytes_reserved() >= 4);
  CHECK(own.bytes_reserved() <= 32 * mebibyte);
  use_and_free();
  own.set_memory_limit(40 * mebibyte);
  static_cast<void>(own.stream().empty(u8, {4}));
  own.stream().synchronize();
  CHECK(own.bytes_reserved() <= 64 * mebibyte);
  CHECK(own.stream().download<int>(kept) == std::vector{5});
}

/// Knows what it has given out.
class TrackingAllocator final : public Allocator {
public:
  explicit TrackingAllocator(bool is_for_gpu) : is_for_gpu_(is_for_gpu) {}

  void* allocate(std::size_t bytes, void* stream) override {
    if (bytes > largest) {
      return nullptr;
    }
    char* memory = nullptr;
    if (is_for_gpu_) {
      call_driver("cuMemAllocAsync", &memory, bytes + shift, stream);
    } else {
      memory = static_cast<char*>(operator new(bytes + shift, std::align_val_t{alignment}));
    }
    live[memory + shift] = bytes;
    return memory + shift;
  }

  void deallocate(void* memory, std::size_t bytes, void* stream) noexcept override {
    is_misused |= live[memory] != bytes;
    live.erase(memory);
    char* const start = static_cast<char*>(memory) - shift;
    if (is_for_gpu_) {
      is_misused |= try_driver("cuMemFreeAsync", start, stream) != 0;
    } else {
      operator delete(start, std::align_val_t{alignment});
    }
  }

  std::size_t largest = 8 * mebibyte;
  std::size_t shift = 0;
  std::map<void*, std::size_t> live;
  bool is_misused = false;

private:
  bool is_for_gpu_;
};

TEST_CASE_FIXTURE(OnDevice, "an allocator supplies all of a device's memory, and gets it back") {
  const auto allocator = std::make_shared<TrackingAllocator>(is_gpu());
  {
    const Device own = reopened(device, allocator);
    const Stream first = own.stream();
    const Stream second = own.new_stream();
    const Tensor x = first.upload(std::vector<int>(40000, 2));
    CHECK(allocator->live.at(first.native_pointer(x)) == 160000);
    const Tensor total = ops::sum(second, x, SumStrategy::OneShot(1));
    const Graph graph = second.capture([&] { ops::sum(second, x, total, SumStrategy::Chained()); });
    second.replay(graph);
    CHECK(second.download<std::int64_t>(total).front() == 80000);
    std::size_t given = 0;
    for (const auto& [memory, bytes] : allocator->live) {
      given += bytes;
    }
    CHECK(given == own.bytes_in_use());
    CHECK(given == own.bytes_reserved());
  }
  CHECK(allocator->live.empty());
  CHECK(!allocator->is_misused);
}

TEST_CASE_FIXTURE(OnDevice, "an allocator that has no memory, or misaligns it, causes an error") {
  const auto allocator = std::make_shared<TrackingAllocator>(is_gpu());
  const Device own = reopened(device, allocator);
  check_error(ErrorKind::OutOfMemory, "Allocator has none",
              [&] { return own.stream().empty(u8, {9 * mebibyte}); });
  allocator->shift = 16;
  check_error(ErrorKind::InvalidArgument, "multiples of 256",
              [&] { return own.stream().empty(u8, {1}); });
  CHECK(allocator->live.empty());
  CHECK(own.bytes_in_use() == 0);
}

TEST_CASE_FIXTURE(OnDevice, "threads transfer any size, and may change the bytes at once" *
                                doctest::test_suite("threads")) {
  const auto round_trips = [&](int first) {
    const Stream own = device.new_stream();
    bool are_right = true;
    for (const int count : {1, 16384, 16385, 524288, 524289, is_gpu() ? 20'000'003 : 1'000'003}) {
      count_slowly(own, own.zeros(i32, {1}));
      std::vector<int> values(count);
      std::iota(values.begin(), values.end(), first);
      std::vector<int> sent = values;
      const Tensor x = own.upload(sent);
      std::ranges::fill(sent, -1);
      are_right = are_right && own.download<int>(x) == values;
    }
    return are_right;
  };
  std::vector<std::future<bool>> results(is_gpu() ? 4 : 2);
  for (int thread = 0; thread < std::ssize(results); ++thread) {
    results[thread] = std::async(std::launch::async, round_trips, thread * 1000);
  }
  for (std::future<bool>& result : results) {
    CHECK(result.get());
  }
}

TEST_CASE_FIXTURE(OnDevice,
                  "many small uploads queue up behind a kernel, each with its own bytes") {
  const Tensor all = stream.empty(i32, {300});
  count_slowly(stream, stream.zeros(i32, {1}));
  for (int i = 0; i < 300; ++i) {
    stream.upload_to(all.slice(0, i, i + 1), std::as_bytes(std::span(&i, 1)));
  }
  check(all, iota(300));
}

TEST_CASE_FIXTURE(OnDevice, "an upload needs a contiguous tensor of its size") {
  const Tensor x = stream.zeros(u8, {4});
  const std::array<std::byte, 2> bytes{};
  check_error(ErrorKind::InvalidArgument, "takes 4 bytes", [&] { stream.upload_to(x, bytes); });
  check_error(ErrorKind::InvalidArgument, "not contiguous",
              [&] { stream.upload_to(x.slice(0, 0, 4, 2), bytes); });
}

} // namespace
} // namespace kiln::test
