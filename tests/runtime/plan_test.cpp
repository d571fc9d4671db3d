// Launches as data.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void add_one_kernel(Scope& s, In<Float> x, Out<Float> y) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] += x[i] + 1; });
}

/// Adds x + 2 to y, through a temporary.
Plan plan_two_steps(const Stream& stream, const Tensor& x, const Tensor& y) {
  static const Kernel kernel{"add_one", add_one_kernel};
  CallKey key;
  key.add_tensor(x);
  key.add_tensor(y);
  return Plan::record(stream, key, [&](const Stream& on) {
    const Tensor between = on.zeros(f32, x.shape());
    kernel.launch(on, Grid::covering(x.size()), x, between);
    kernel.launch(on, Grid::covering(x.size()), between, y);
  });
}

TEST_CASE_FIXTURE(OnDevice, "a plan of placeholders runs on any tensors that are like them") {
  const Plan plan =
      plan_two_steps(stream, Tensor::placeholder(f32, {3}), Tensor::placeholder(f32, {3}));
  plan.compile();
  for (const Real first : {1, 10}) {
    const std::array tensors{upload({first, 2, 3}, f32), upload({100, 200, 300}, f32)};
    plan.launch(stream, tensors);
    check(tensors[1], {102 + first, 204, 305});
    stream.replay(stream.capture([&] { plan.launch(stream, tensors); }));
    check(tensors[1], {104 + (2 * first), 208, 310});
  }
}

TEST_CASE_FIXTURE(OnDevice, "an operation follows what a closure in its plan holds now") {
  float scale = 0;
  const Kernel kernel{"scaled",
                      [&](Scope& /*s*/, In<Float> x, Out<Float> y) { y[0] = x[0] * scale; }};
  struct NoOptions {};
  using Call = ops::Call<NoOptions>;
  const ops::TypedOperation<NoOptions> scaled({
      .name = "scaled",
      .infer = [](const Call& /*call*/) { return std::vector{Tensor::placeholder(f32, {1})}; },
      .plan =
          [&](const Stream& on, const Call& call) {
            kernel.launch(on, Grid(1, 1), call.operands[0], call.output());
          },
  });
  const std::vector operands{upload({5}, f32)};
  for (const float now : {2.0F, 3.0F}) {
    scale = now;
    check(scaled(stream, operands, {})[0], {5 * now});
  }
}

/// Reports what it finds in its scratch, and leaves that dirty if `at` is out of range.
void untidy_kernel(Scope& s, In<Int> at, Out<Int> scratch, Out<Int> found) {
  found[0] = scratch[0];
  scratch[0] = 7;
  s.if_(at[at[0]] == 1, [&] { scratch[0] = 0; });
}

TEST_CASE_FIXTURE(OnDevice, "scratch is zero again after a fault, in a graph too") {
  const Kernel kernel{"untidy", untidy_kernel};
  const Tensor at = stream.empty(i32, {2});
  const Tensor found = stream.empty(u64, {1});
  const std::function launch = [&] {
    kernel.launch(stream, Grid(1, 1), at, stream.scratch(1), found);
  };
  const Graph graph = stream.capture(launch);
  for (const std::function<void()>& run : {launch, {[&] { stream.replay(graph); }}}) {
    stream.upload_to(at, std::vector{9, 1});
    check_error(ErrorKind::KernelFault, "index 9 of", [&] {
      run();
      stream.synchronize();
    });
    stream.upload_to(at, std::vector{1, 1});
    run();
    check(found, {0});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a plan can be printed and compared") {
  const Tensor x = Tensor::placeholder(f32, {300});
  const Plan plan = plan_two_steps(stream, x, Tensor::placeholder(f32, {300}));
  CHECK(to_string(plan) == "fill with zeros\n"
                           "  writes f32 [300] in temporary memory\n"
                           "add_one: 2 cubes of 256 units\n"
                           "  reads f32 [300] in argument 0\n"
                           "  writes f32 [300] in temporary memory\n"
                           "add_one: 2 cubes of 256 units\n"
                           "  reads f32 [300] in temporary memory\n"
                           "  writes f32 [300] in argument 1\n");
  CHECK(plan.temporary_bytes() >= 1200);
  CHECK(plan == plan_two_steps(stream, stream.empty(f32, {300}), stream.empty(f32, {300})));
  CHECK(plan != plan_two_steps(stream, x, x));
  CHECK(plan != plan_two_steps(stream, x.slice(0, 0, 299), stream.empty(f32, {299})));
}

TEST_CASE_FIXTURE(OnDevice, "a plan refuses tensors that it was not made for") {
  const Tensor x = stream.zeros(f32, {4});
  const Tensor longer = stream.zeros(f32, {8});
  const Plan plan = plan_two_steps(stream, x, stream.empty_like(x));
  const auto refuses = [&](const char* part, const Tensor& y) {
    check_error(ErrorKind::InvalidArgument, part, [&] { plan.launch(stream, std::array{x, y}); });
  };
  refuses("cannot take (f32 [4]; f32 [8])", longer);
  refuses("cannot take", longer.slice(0, 1, 5));
  refuses("cannot take", stream.zeros(i32, {4}));
  refuses("cannot take", x);
  refuses("has no memory", Tensor::placeholder(f32, {4}));
  check_error(ErrorKind::InvalidArgument, "cannot be used on another",
              [&] { plan.launch(Device::open("dry").stream(), std::array{x, x}); });
}

TEST_CASE_FIXTURE(OnDevice, "a plan's work keeps to its own stream and its own tensors") {
  const Tensor x = stream.zeros(f32, {4});
  const auto refuses = [&](const char* part, const Plan::Work& work) {
    check_error(ErrorKind::InvalidArgument, part, [&] { Plan::record(stream, {}, work); });
  };
  refuses("not a tensor of its call", [&](const Stream& on) { return ops::gelu(on, x); });
  refuses("on another stream", [&](const Stream&) { return ops::gelu(stream, x); });
  refuses("cannot download", [&](const Stream& on) { return on.download<float>(x); });
  std::optional<Stream> kept;
  Plan::record(stream, {}, [&](const Stream& on) { kept = on; });
  check_error(ErrorKind::InvalidArgument, "its plan is finished",
              [&] { return kept.value().empty(f32, {1}); });
}

TEST_CASE_FIXTURE(OnDevice,
                  "a plan reuses the memory of the temporaries that its work has dropped") {
  const std::array tensors{upload(Values(64, 1), f32), stream.empty(f32, {64})};
  CallKey key;
  key.add_tensor(tensors[0]);
  key.add_tensor(tensors[1]);
  const Plan plan = Plan::record(stream, key, [&](const Stream& on) {
    const Tensor first = ops::copy(on, tensors[0]);
    Tensor sum = first;
    for (int i = 0; i < 20; ++i) {
      sum = ops::map(on, [](Float a, Float b) { return a + b; }, {sum, first});
    }
    ops::copy(on, sum, tensors[1]);
  });
  CHECK(plan.temporary_bytes() == 3 * 256);
  plan.launch(stream, tensors);
  check(tensors[1], Values(64, 21));
}

TEST_CASE_FIXTURE(OnDevice, "a kernel cannot take the stream's scratch twice") {
  const Kernel kernel{"two_counters", [](Scope&, Out<Int> a, Out<Int> b) { a[0] = b[0]; }};
  const auto work = [&](const Stream& on) {
    kernel.launch(on, Grid(1, 1), on.scratch(1), on.scratch(1));
  };
  check_error(ErrorKind::InvalidLaunch, "scratch twice", [&] { work(stream); });
  check_error(ErrorKind::InvalidLaunch, "scratch twice",
              [&] { return Plan::record(stream, {}, work); });
  const Tensor both = stream.scratch(2);
  kernel.launch(stream, Grid(1, 1), both.slice(0, 0, 1), both.slice(0, 1, 2));
  check(both, {0, 0});
}

TEST_CASE_FIXTURE(OnDevice, "two callers of recall have plans of their own for one key") {
  const auto filling = [&](int steps) {
    return [this, steps] {
      return Plan::record(stream, {}, [&](const Stream& on) {
        for (int i = 0; i < steps; ++i) {
          static_cast<void>(on.zeros(f32, {1}));
        }
      });
    };
  };
  CHECK(Plan::recall(stream, {}, filling(1)).steps().size() == 1);
  CHECK(Plan::recall(stream, {}, filling(2)).steps().size() == 2);
}

TEST_CASE_FIXTURE(OnDevice, "a stream's kept temporaries yield to a trim and to an allocation") {
  constexpr std::int64_t bytes = 1 << 20;
  const Plan plan =
      Plan::record(stream, {}, [&](const Stream& on) { return on.zeros(u8, {bytes}); });
  device.trim();
  const std::size_t before = device.bytes_in_use();
  plan.launch(stream, CallKey());
  device.trim();
  CHECK(device.bytes_in_use() == before);

  plan.launch(stream, CallKey());
  device.set_memory_limit(before + bytes);
  CHECK_NOTHROW(static_cast<void>(stream.empty(u8, {bytes})));
  device.set_memory_limit(std::nullopt);
}

TEST_CASE_FIXTURE(OnDevice, "a remembered plan holds none of its call's memory") {
  static_cast<void>(ops::gelu(stream, stream.zeros(f32, {8})));
  const std::size_t before = device.bytes_in_use();
  static_cast<void>(ops::gelu(stream, stream.zeros(f32, {1 << 12})));
  CHECK(device.bytes_in_use() == before);
}

TEST_CASE_FIXTURE(OnDevice, "a repeated call follows its views, wherever they lie in one tensor") {
  const Tensor all = upload({1, 2, 3, 4, 5, 6, 7, 8}, f32).broadcast_to({64, 8});
  const Tensor rows = ops::copy(stream, all).reshape({4, 128});
  const auto row = [&](int i) { return rows.slice(0, i, i + 1).slice(1, 0, 4); };
  ops::cumsum(stream, row(0), row(1), {.axis = 1});
  ops::cumsum(stream, row(1), row(3), {.axis = 1});
  ops::cumsum(stream, row(2), row(2), {.axis = 1});
  ops::cumsum(stream, row(1), row(0), {.axis = 1});
  check(rows.slice(1, 0, 4), {1, 4, 10, 20, 1, 3, 6, 10, 1, 3, 6, 10, 1, 4, 10, 20});
  check_error(ErrorKind::InvalidArgument, "overlaps",
              [&] { ops::cumsum(stream, row(0), row(0).view({1, 4}, {128, 1}, 1), {.axis = 1}); });
}

/// Copies between rows of one tensor, as a remembered plan does.
struct RowCopies : OnDevice {
  /// The plan reads the row that is `skip` after its first argument.
  void copy(int from, int to, int skip = 0) {
    const Tensor x = rows.select(0, from);
    const Tensor y = rows.select(0, to);
    CallKey key;
    key.add_tensor(x);
    key.add_tensor(y);
    key.add_value(skip);
    const auto make = [&] {
      ++plans_made;
      return Plan::record(stream, key, [&](const Stream& on) {
        ops::copy(on, x.view({width}, {1}, skip * width), y);
      });
    };
    Plan::recall(stream, key, make).launch(stream, key);
  }

  static constexpr std::int64_t width = 32;
  Tensor rows =
      ops::copy(stream, upload({0, 1, 2, 3, 4, 5}, f32).unsqueeze(1).broadcast_to({6, width}));
  int plans_made = 0;
};

TEST_CASE_FIXTURE(RowCopies, "one plan serves slices of an allocation at any distance") {
  copy(0, 1);
  copy(5, 2);
  copy(4, 0);
  check(rows.select(1, width - 1), {4, 0, 5, 3, 4, 5});
  CHECK(plans_made == 1);
}

TEST_CASE_FIXTURE(RowCopies, "a plan whose view leaves its argument serves only that distance") {
  copy(0, 1, 1); // What it reads lies in its second argument.
  copy(2, 5, 1);
  copy(1, 4, 1);
  check(rows.select(1, 0), {0, 1, 2, 3, 2, 3});
  CHECK(plans_made == 2);

  const std::array tensors{rows.select(0, 0), rows.select(0, 1)};
  CallKey key;
  key.add_tensor(tensors[0]);
  key.add_tensor(tensors[1]);
  const Plan plan = Plan::record(stream, key, [&](const Stream& on) {
    ops::copy(on, tensors[0].view({width}, {1}, 2 * width), tensors[1]);
  });
  check_error(ErrorKind::InvalidArgument, "cannot take",
              [&] { plan.launch(stream, std::array{tensors[0], rows.select(0, 2)}); });
  check_error(ErrorKind::InvalidArgument, "leaves the memory",
              [&] { plan.launch(stream, std::array{rows.select(0, 4), rows.select(0, 5)}); });
}

} // namespace
} // namespace kiln::test
