// Transfers, streams, events, captured graphs and threads.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"
#include "tests/support/host_program.hpp"

#include <future>

namespace kiln::test {
namespace {

/// `y = 2 * y + x`, so that the order of launches shows in the result.
void fold_kernel(Scope& s, In<Int> x, Out<Int> y) {
  const Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] { y[i] = 2 * y[i] + x[i]; });
}

void fold(const Stream& stream, const Tensor& x, const Tensor& y) {
  static const Kernel kernel{"fold", fold_kernel};
  kernel.launch(stream, Grid::covering(y.size()), x, y);
}

/// Long enough for a GPU to be still at work when the host queues more.
constexpr std::int64_t many = 1 << 16;

TEST_CASE_FIXTURE(OnDevice, "what is uploaded comes back") {
  for (const StorageType dtype : all_dtypes) {
    check(upload(edge_values(dtype), dtype), edge_values(dtype));
    check(stream.zeros(dtype, {3}), {0, 0, 0});
    check(upload({}, dtype), {});
  }
  const std::vector flags{true, false, true};
  CHECK(stream.download<bool>(stream.upload(flags)) == flags);
  CHECK(stream.download<double>(stream.upload(std::vector{2.5}, {})) == std::vector{2.5});
}

TEST_CASE_FIXTURE(OnDevice, "any byte but 0 is uploaded as true") {
  const std::array bytes{std::byte{0}, std::byte{1}, std::byte{2}, std::byte{255}};
  check(ops::sum(stream, stream.upload(bytes, boolean, {4})), {3});
}

TEST_CASE_FIXTURE(OnDevice, "a download gives any view in row-major order") {
  const Tensor x = upload(iota(6), i16).reshape({2, 3});
  check(x.transpose(), {0, 3, 1, 4, 2, 5});
  check(x.flip(1), {2, 1, 0, 5, 4, 3});
  check(x.flip(0).slice(1, 0, 3, 2), {3, 5, 0, 2});
  check(x.slice(0, 1, 2).broadcast_to({2, 3}), {3, 4, 5, 3, 4, 5});
}

TEST_CASE_FIXTURE(OnDevice, "memory counts as in use until its last view is gone") {
  stream.synchronize();
  const std::size_t before = device.bytes_in_use();
  std::optional<Tensor> view = upload(iota(1000), i32).slice(0, 998, 1000);
  CHECK(device.bytes_in_use() == before + 4000);
  check(*view, {998, 999});
  view.reset();
  CHECK(device.bytes_in_use() == before);
}

TEST_CASE_FIXTURE(OnDevice, "a tensor may be dropped while work on it is queued") {
  const Tensor y = stream.zeros(i32, {many});
  for (int round = 0; round < 4; ++round) {
    const Tensor ones = stream.upload(std::vector<int>(many, 1));
    fold(stream, ones, y);
  }
  check(y, Values(many, 15));
}

TEST_CASE_FIXTURE(OnDevice, "a tensor's first use on another stream waits for its own stream") {
  const Stream other = device.new_stream();
  const Tensor ones = stream.upload(std::vector<int>(many, 1));
  const Tensor y = other.zeros(i32, {many});
  {
    const Tensor x = stream.zeros(i32, {many});
    for (int round = 0; round < 4; ++round) {
      fold(stream, ones, x);
    }
    fold(other, x, y);
  }
  // This may get the memory that the other stream was reading.
  const Tensor reuse = stream.zeros(i32, {many});
  check(y, Values(many, 15));
}

TEST_CASE_FIXTURE(OnDevice, "events order the work of two streams") {
  const Stream other = device.new_stream();
  const Tensor ones = stream.upload(std::vector<int>(many, 1));
  const Tensor y = stream.zeros(i32, {many});
  const Event start = stream.record();
  for (int round = 0; round < 3; ++round) {
    fold(stream, ones, y);
    other.wait(stream.record());
    fold(other, ones, y);
    stream.wait(other.record());
  }
  CHECK(stream.record().time_since(start).count() > 0);
  check(y, Values(many, 63));
}

TEST_CASE_FIXTURE(OnDevice, "a tensor outlives the stream that made it") {
  const Tensor x = device.new_stream().upload(std::vector{1, 2});
  fold(stream, x, x);
  check(x, {3, 6});
}

TEST_CASE_FIXTURE(OnDevice, "captured work runs only when it is replayed, on any stream") {
  const Tensor x = upload({1, 2}, i32);
  const Tensor y = stream.zeros(i32, {2});
  const Graph graph = stream.capture([&] { fold(stream, x, y); });
  check(y, {0, 0});
  stream.replay(graph);
  stream.replay(graph);
  check(y, {3, 6});
  const Stream other = device.new_stream();
  other.replay(graph);
  other.synchronize();
  check(y, {7, 14});
}

TEST_CASE_FIXTURE(OnDevice, "a graph's first replay on a stream waits for its tensors' own") {
  const Stream other = device.new_stream();
  const Tensor x = stream.zeros(i32, {1});
  const Tensor y = other.zeros(i32, {1});
  const Graph graph = other.capture([&] { fold(other, x, y); });
  count_slowly(stream, x);
  other.replay(graph);
  check(y, {20000});
}

TEST_CASE_FIXTURE(OnDevice, "a tensor's first use elsewhere waits while its stream is captured") {
  const Stream other = device.new_stream();
  const Tensor x = stream.zeros(i32, {1});
  count_slowly(stream, x);
  static_cast<void>(stream.capture([&] { CHECK(other.download<int>(x)[0] == 20000); }));
}

TEST_CASE_FIXTURE(OnDevice, "a tensor does not keep the dropped streams that once used it") {
  const Tensor weights = upload({1, 2}, f32);
  const auto held_after = [&](int streams) {
    for (int i = 0; i < streams; ++i) {
      static_cast<void>(device.new_stream().download<float>(weights));
    }
    return heap_use().held();
  };
  const int before = held_after(1);
  // A kept stream holds several allocations. The count of a shared device varies by one or two.
  CHECK(held_after(100) < before + 10);
}

TEST_CASE_FIXTURE(OnDevice, "a tensor is not freed under a dropped stream that is still at work") {
  const Tensor y = stream.zeros(i32, {1});
  std::optional<Tensor> x = stream.zeros(i32, {1});
  const Event done = [&] {
    const Stream dropped = device.new_stream();
    count_slowly(dropped, *x);
    fold(dropped, *x, y);
    return dropped.record();
  }();
  static_cast<void>(device.new_stream().download<int>(*x));
  x.reset();
  const Tensor reuse = upload({1 << 20}, i32);
  stream.wait(done);
  check(y, {20000});
}

TEST_CASE_FIXTURE(OnDevice, "a graph may be dropped while it runs on another stream") {
  const Stream other = device.new_stream();
  const Tensor y = other.zeros(i32, {1});
  other.replay(stream.capture([&] {
    const Tensor x = stream.zeros(i32, {1});
    count_slowly(stream, x);
    fold(stream, x, y);
  }));
  const Tensor reuse = upload({1 << 20}, i32);
  CHECK(other.download<int>(y)[0] == 20000);
}

TEST_CASE_FIXTURE(OnDevice, "another thread may drop a stream's tensors while captures start" *
                                doctest::test_suite("threads")) {
  const Tensor y = upload({1}, i32);
  std::vector<Tensor> unused;
  while (unused.size() < 2000) {
    unused.push_back(stream.empty(i32, {1}));
  }
  std::future<void> dropping = std::async(std::launch::async, [&] { unused.clear(); });
  for (int round = 0; round < 10; ++round) {
    stream.replay(stream.capture([&] { fold(stream, y, y); }));
  }
  dropping.get();
  check(y, {59049});
}

TEST_CASE_FIXTURE(OnDevice, "a graph keeps the tensors that were dropped before its replay") {
  std::optional<Tensor> x = upload({1, 2}, i32);
  const Tensor y = stream.zeros(i32, {2});
  const Graph graph = stream.capture([&] { fold(stream, *x, y); });
  x.reset();
  const Tensor reuse = upload({100, 100}, i32);
  stream.replay(graph);
  check(y, {1, 2});
}

TEST_CASE_FIXTURE(OnDevice, "tensors may be made and dropped during a capture") {
  std::optional<Tensor> x = upload({1, 2}, i32);
  std::optional<Tensor> unused = upload({5, 5}, i32);
  const Tensor y = stream.zeros(i32, {2});
  const Graph graph = stream.capture([&] {
    const Tensor temporary = stream.zeros(i32, {2});
    fold(stream, *x, temporary);
    fold(stream, temporary, y);
    x.reset();
    unused.reset();
  });
  const std::array reuse{upload({100, 100}, i32), upload({100, 100}, i32)};
  stream.replay(graph);
  stream.replay(graph);
  check(y, {3, 6});
  check(reuse[0], {100, 100});
  check(reuse[1], {100, 100});
}

TEST_CASE_FIXTURE(OnDevice, "a kernel may be compiled during a capture") {
  const Kernel kernel{"first_use", [](Scope&, Out<Int> y, Int value) { y[0] += value; }};
  const Tensor y = stream.zeros(i32, {1});
  const Graph graph = stream.capture([&] {
    kernel.launch(stream, Grid(1, 1), y, 30);
    kernel.launch(stream, Grid(1, 1), y, 4);
  });
  stream.replay(graph);
  check(y, {34});
}

TEST_CASE_FIXTURE(OnDevice, "an exception ends a capture, and none of its work runs") {
  const Tensor x = upload({1}, i32);
  const auto fail = [&] {
    fold(stream, x, x);
    throw std::logic_error("from the host");
  };
  CHECK_THROWS_AS(static_cast<void>(stream.capture(fail)), std::logic_error);
  fold(stream, x, x);
  check(x, {3});
}

TEST_CASE_FIXTURE(OnDevice, "what cannot be captured is refused, and the capture goes on") {
  const Tensor x = upload({1}, i32);
  const Event event = stream.record();
  const Graph empty = stream.capture([] {});
  const auto refused = [](const std::string& action, const std::function<void()>& work) {
    check_error(ErrorKind::InvalidArgument,
                "cannot " + action + " while the stream is being captured", work);
  };
  const Graph graph = stream.capture([&] {
    refused("download", [&] { static_cast<void>(download(x)); });
    refused("upload", [&] { static_cast<void>(upload({1}, i32)); });
    refused("synchronize", [&] { stream.synchronize(); });
    refused("record an event", [&] { static_cast<void>(stream.record()); });
    refused("wait for an event", [&] { stream.wait(event); });
    refused("start a capture", [&] { static_cast<void>(stream.capture([] {})); });
    refused("replay a graph", [&] { stream.replay(empty); });
    fold(stream, x, x);
  });
  stream.replay(graph);
  check(x, {3});
}

TEST_CASE_FIXTURE(OnDevice,
                  "threads may race to a kernel's first launch" * doctest::test_suite("threads")) {
  const Kernel kernel{"raced", [](Scope&, Out<Int> y, Int value) { y[0] = value * value; }};
  const std::size_t before = device.kernels().size();
  std::array<std::future<int>, 4> squares;
  for (int thread = 0; thread < 4; ++thread) {
    squares[thread] = std::async(std::launch::async, [&, thread] {
      const Tensor y = stream.empty(i32, {1});
      kernel.launch(stream, Grid(1, 1), y, thread);
      return stream.download<int>(y)[0];
    });
  }
  for (int thread = 0; thread < 4; ++thread) {
    CHECK(squares[thread].get() == thread * thread);
  }
  CHECK(device.kernels().size() == before + 1);
}

TEST_CASE_FIXTURE(OnDevice, "upload_as and download_as convert on the host") {
  const Tensor x = stream.upload_as(std::vector{1.0F, 1.3F, -465.0F, 0.5F}, e4m3, {2, 2});
  check(x, {1, 1.25, -448, 0.5});
  CHECK(stream.download_as<double>(x.flip(0)) == std::vector<double>{-448, 0.5, 1, 1.25});
  CHECK(stream.download_as<int>(x) == std::vector{1, 1, -448, 0});
}

} // namespace
} // namespace kiln::test
