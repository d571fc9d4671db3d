// A user's function works on each element alone, whichever elements share a vector or a plane.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

Float reversed_lanes(const Float& x) {
  std::vector<Float> lanes;
  for (int k = x.vector_size(); k-- > 0;) {
    lanes.push_back(lane(x, k));
  }
  return join(lanes);
}

std::vector<Elementwise> lane_crossers() {
  return {[](const Float& x) { return x - lane_sum(x); },
          [](const Float& x) { return lane_max(x); },
          [](const Float& x) { return lane(x, 0); },
          [](const Float& x) { return with_lane(x, 0, 0); },
          [](const Float& x) { return x * dot(x, x, f32); },
          [](const Float& x) { return select(lane_any(x > 3), x, 0); },
          reversed_lanes,
          [](Scope& s, const Float& x) {
            Var y = x;
            s.if_(lane_all(x > 3), [&] { y = 0; });
            return y.get();
          },
          [](Scope& s, const Float& x) {
            Var y = x;
            s.while_([&] { return lane_any(y > 1); }, [&] { y *= 0.5; });
            return y.get();
          },
          [](const Float& x) { return plane_shuffle_xor(x, 1); },
          [](Scope& s, const Float& x) { return x + cast(s.unit_pos(Axis::X), f32); }};
}

TEST_CASE_FIXTURE(OnDevice,
                  "a function that works across lanes or units is refused under any plan") {
  const Tensor x = upload(iota(64), f32).reshape({8, 8});
  const auto refused = [](const std::function<void()>& call) {
    check_error(ErrorKind::InvalidKernel, "lane by lane", call);
  };
  const Elementwise identity = [](const Float& v) { return v; };
  check(ops::map(stream, identity, {x}, {"heuristic,vector=1"}), iota(64));
  for (const Elementwise& function : lane_crossers()) {
    for (const char* strategy : {"", "heuristic,vector=1", "heuristic,vector=2", "general"}) {
      refused([&] { static_cast<void>(ops::map(stream, function, {x}, {strategy})); });
    }
    refused(
        [&] { static_cast<void>(ops::reduce(stream, ReduceOp::Sum, FusedArgs{{x}, function})); });
    refused([&] {
      static_cast<void>(ops::reduce(stream, ReduceOp::Sum, FusedArgs{{x}, identity, {}, function}));
    });
    refused([&] { static_cast<void>(ops::matmul(stream, x, x, {.function = function})); });
    const Tensor image = x.reshape({1, 8, 8});
    refused([&] { static_cast<void>(ops::conv(stream, image, image, {.function = function})); });
  }
  const auto branching = [](Scope& s, const Float& v) {
    return s.guard(v > 0, v, [&] { return lane_sum(v); });
  };
  refused([&] { static_cast<void>(ops::map(stream, branching, {x}, {"heuristic,vector=1"})); });
}

TEST_CASE_FIXTURE(OnDevice, "a function may take its lanes apart if it treats them alike") {
  const auto halved_below_1 = [](Scope& s, const Float& x) {
    std::vector<Float> lanes;
    for (int k = 0; k < x.vector_size(); ++k) {
      Var y = lane(x, k);
      s.while_([&] { return y >= 1; }, [&] { y *= 0.5; });
      lanes.emplace_back(y);
    }
    return join(lanes);
  };
  const auto through_bytes = [](const Float& x) {
    return reinterpret(reinterpret(x, u8) | 0, f32);
  };
  const auto plus_noise = [](Scope& s, const Float& x) {
    return x + floor(lane(random_uniform(s.constant(1, u64), s.constant(2, u64)), 3));
  };
  const Tensor x = upload({0.25, 1, 3, 20}, f32);
  for (const char* strategy : {"", "heuristic,vector=1"}) {
    check(ops::map(stream, halved_below_1, {x}, {strategy}), {0.25, 0.5, 0.75, 0.625});
    check(ops::map(stream, through_bytes, {x}, {strategy}), {0.25, 1, 3, 20});
    check(ops::map(stream, plus_noise, {x}, {strategy}), {0.25, 1, 3, 20});
  }
}

TEST_CASE_FIXTURE(OnDevice, "maximum and minimum keep a NaN, as the library's ReLU does") {
  const Real nan = not_a_number;
  for (const StorageType dtype : float_dtypes) {
    const Tensor a = upload({nan, 1, nan, -2, 3, 0.5}, dtype);
    const Tensor b = upload({1, nan, nan, 4, -1, 0.5}, dtype);
    const auto all = [](const Float& x, const Float& y) {
      return std::tuple{maximum(x, y), minimum(x, y), maximum(x, 0),
                        ops::activate(x, ops::Activation::Relu)};
    };
    const std::vector<Tensor> results = ops::map_all(stream, all, {a, b});
    check(results[0], {nan, nan, nan, 4, 3, 0.5});
    check(results[1], {nan, nan, nan, -2, -1, 0.5});
    check(results[2], {nan, 1, nan, 0, 3, 0.5});
    check(results[3], {nan, 1, nan, 0, 3, 0.5});
  }
  const auto clipped = [](const Int& x) { return minimum(maximum(x, -1), 2); };
  check(ops::map(stream, clipped, {upload({-5, 0, 7}, i32)}), {-1, 0, 2});
}

} // namespace
} // namespace kiln::test
