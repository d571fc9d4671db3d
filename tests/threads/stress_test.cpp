// Sixteen threads mix every kind of call. `KILN_TEST_LAUNCHES` says how many launches they make.
#include "tests/support/fixtures.hpp"

#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <iostream>
#include <random>

namespace kiln::test {
namespace {

constexpr int thread_count = 16;
constexpr int rounds = 10;
/// Those in which kernels load, and pools and staging buffers fill.
constexpr int warm_rounds = 3;
constexpr std::int64_t width = 64;

void add_kernel(Scope& s, In<Int> x, Out<Int> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] { y[i] += x[i]; });
}

void set_kernel(Scope& s, Int value, Out<Int> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] { y[i] = value; });
}

/// A tensor whose elements are all `value`.
struct Parcel {
  Tensor tensor;
  std::int64_t value;
};

/// What the threads share.
struct Commons {
  /// Leaves a parcel, and takes the one that some other call has left.
  Parcel exchange(Parcel parcel) {
    const std::scoped_lock lock(mutex);
    return std::exchange(left, std::move(parcel));
  }

  Stream stream;
  Parcel left{stream.zeros(i64, {width}), 0};
  std::mutex mutex{};
  Kernel<void(Scope&, In<Int>, Out<Int>)> add{"add", add_kernel};
  Kernel<void(Scope&, Int, Out<Int>)> set{"set", set_kernel};
};

/// Every result is added to one total, so a single wrong one shows at the end of the round.
class Worker {
public:
  Worker(Commons& commons, int seed)
      : commons_(commons), own_(commons.stream.device().new_stream()), random_(seed) {}

  /// Gives whether the total is right.
  bool run_until(std::int64_t launches) {
    while (launches_ < launches) {
      const Parcel parcel = make_parcel();
      commons_.add.launch(own_, Grid::covering(width, width), parcel.tensor, total_);
      expected_ += parcel.value;
      ++launches_;
    }
    return own_.download<std::int64_t>(total_) == std::vector(width, expected_);
  }

  [[nodiscard]] std::int64_t launches() const { return launches_; }

private:
  Parcel make_parcel() {
    const auto value = static_cast<std::int64_t>(random_() % 1000);
    switch (kind_++ % 8) {
    case 0: return {own_.upload(std::vector(width, value)), value};
    case 1: return commons_.exchange({filled(own_, value), value});
    case 2: return {filled(commons_.stream, value), value};
    case 3: return {filled(kind_ % 64 == 4 ? own_.device().new_stream() : own_, value), value};
    case 4: return summed(own_, value);
    case 5: return summed(commons_.stream, value);
    case 6: return {scanned(value), value * width};
    default: return {wrapped(value), value};
    }
  }

  Tensor filled(const Stream& stream, std::int64_t value, std::int64_t count = width) {
    Tensor tensor = stream.empty(i64, {count});
    commons_.set.launch(stream, Grid::covering(count, width), value, tensor);
    ++launches_;
    return tensor;
  }

  Tensor spread(const Stream& stream, const Tensor& one) {
    ++launches_;
    return ops::copy(stream, one.broadcast_to({width}));
  }

  /// Its cubes meet in the stream's scratch memory.
  Parcel summed(const Stream& stream, std::int64_t value) {
    constexpr std::int64_t count = 8 * width;
    const Tensor x = filled(stream, value, count);
    ++launches_;
    return {spread(stream, ops::sum(stream, x, SumStrategy::parse("one-shot:4"))), value * count};
  }

  Tensor scanned(std::int64_t value) {
    const Tensor x = filled(commons_.stream, value);
    ++launches_;
    return spread(own_, ops::cumsum(own_, x).slice(0, width - 1, width));
  }

  /// Now and then, by way of the host.
  Tensor wrapped(std::int64_t value) {
    const auto owner = std::make_shared<Tensor>(filled(own_, value));
    Tensor view = own_.wrap(own_.native_pointer(*owner), i64, {width}, {1}, owner);
    return kind_ % 128 == 0 ? commons_.stream.upload(own_.download<std::int64_t>(view)) : view;
  }

  Commons& commons_;
  Stream own_;
  Tensor total_ = own_.zeros(i64, {width});
  std::minstd_rand random_;
  std::uint64_t kind_ = 0;
  std::int64_t expected_ = 0;
  std::int64_t launches_ = 0;
};

/// In bytes.
struct Footprint {
  std::size_t heap;
  std::size_t resident;
  std::size_t in_use;
  std::size_t reserved;
};

Footprint footprint(const Device& device) {
  device.stream().synchronize();
  device.stream().synchronize(); // The first dropped owners, whose frees are only queued.
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  const struct mallinfo2 heap = mallinfo2();
  return {heap.uordblks + heap.hblkhd, pages * sysconf(_SC_PAGESIZE), device.bytes_in_use(),
          device.bytes_reserved()};
}

TEST_CASE_FIXTURE(OnDevice, "16 threads make mixed launches with right results and flat memory") {
  const char* asked = std::getenv("KILN_TEST_LAUNCHES");
  const std::int64_t launches = asked == nullptr ? 1'000'000 : std::stoll(asked);
  const bool runs_kernels = !device.description().starts_with("Stand-in");
  Commons commons{stream};
  std::vector<Worker> workers;
  for (int seed = 1; seed <= thread_count; ++seed) {
    workers.emplace_back(commons, seed);
  }

  std::vector<Footprint> after;
  for (int round = 1; round <= rounds; ++round) {
    std::vector<std::future<bool>> verdicts;
    verdicts.reserve(workers.size());
    for (Worker& worker : workers) {
      verdicts.push_back(std::async(std::launch::async, &Worker::run_until, &worker,
                                    launches * round / rounds / thread_count));
    }
    for (std::future<bool>& verdict : verdicts) {
      const bool is_right = verdict.get();
      CHECK((is_right || !runs_kernels));
    }
    const Footprint now = after.emplace_back(footprint(device));
    std::cout << launches * round / rounds << " launches: heap " << now.heap << ", resident "
              << now.resident << ", in use " << now.in_use << ", reserved " << now.reserved << '\n';
  }

  // The smallest block of the heap, lost once in every eight launches, would be 2.8 MB on a GPU.
  const Footprint& warm = after[warm_rounds - 1];
  CHECK(after.back().heap <= warm.heap + (2 << 20));
  if (is_gpu() && runs_kernels) { // Elsewhere, a sanitizer may hold freed memory.
    CHECK(after.back().resident <= warm.resident + (32 << 20));
  }
  CHECK(after.back().in_use == warm.in_use);
  CHECK(after.back().reserved <= warm.reserved + (32 << 20));
}

} // namespace
} // namespace kiln::test
