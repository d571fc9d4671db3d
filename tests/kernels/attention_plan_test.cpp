// What attention plans, with no GPU. tests/python has its results.
#include "tests/support/fixtures.hpp"

#include <set>

namespace kiln::test {
namespace {

Plan attention_plan(const Device& device, std::int64_t batch, std::int64_t queries,
                    std::int64_t keys, const ops::Choices& choices = {}) {
  const Stream stream = device.stream();
  const std::array operands{stream.empty(bf16, {batch, 8, queries, 128}),
                            stream.empty(bf16, {batch, 2, keys, 128}),
                            stream.empty(bf16, {batch, 2, keys, 128})};
  return ops::find_operation("attention").plan(device, operands, choices);
}

TEST_CASE("attention's temporary memory stays bounded under a mask of the user's") {
  const Device device = Device::open("dry:sm_90a");
  const Elementwise is_near = [](const Int& /*sequence*/, const Int& head, const Int& query,
                                 const Int& key) { return query - key < head; };
  for (const std::int64_t length : {1 << 14, 1 << 18}) {
    const Plan plan =
        attention_plan(device, 1, length, length, {.options = {{"visible", is_near}}});
    CHECK(plan.temporary_bytes() <= 17U << 20U);
  }
}

TEST_CASE("attention takes a few kernels for all lengths") {
  const Device device = Device::open("dry:sm_90a");
  std::set<std::string> kernels;
  for (const std::int64_t batch : {1, 3, 200}) {
    for (const std::int64_t queries : {1, 2, 7, 100, 1000}) {
      for (const std::int64_t keys : {1, 33, 197, 1024, 8192}) {
        const Plan plan = attention_plan(device, batch, queries, keys);
        for (const Plan::Step& step : plan.steps()) {
          kernels.insert(step.kernel ? step.kernel->cuda() : "");
        }
      }
    }
  }
  CHECK(kernels.size() <= 7);
}

TEST_CASE_FIXTURE(OnSim, "attention from C++ takes a score function and a cache in pages") {
  const Tensor q = stream.zeros(f32, {1, 1, 1, 8});
  const Tensor v = upload({1, 2, 4, 8}, f32).reshape({1, 1, 4, 1}).broadcast_to({1, 1, 4, 8});
  const ops::AttentionOptions by_position{
      .score = [](const Float& score, const Int& /*sequence*/, const Int& /*head*/,
                  const Int& /*query*/,
                  const Int& key) { return score + select(key == 1, 0, score - 1000); }};
  check(ops::attention(stream, q, v, v, by_position).front(), Values(8, 2));
  const Tensor pool = v.permute({2, 1, 0, 3});
  const Tensor out = stream.empty_like(q);
  ops::paged_attention(stream, q,
                       {pool, pool, upload({3, 1, 0}, i32).unsqueeze(0), upload({2}, i32)}, {out});
  check(out, Values(8, 5));
}

TEST_CASE_FIXTURE(OnSim, "the backward pass from C++ gives each of the three gradients") {
  // Each of the two keys weighs a half, and the gradients of those weights are 8 and 24.
  const auto rows = [&](const Values& each) {
    return upload(each, f32)
        .reshape({1, 1, std::ssize(each), 1})
        .broadcast_to({1, 1, std::ssize(each), 8});
  };
  const Tensor q = rows({0});
  const Tensor k = rows({1, 2});
  const Tensor v = rows({1, 3});
  const ops::AttentionOptions options{.scale = 1, .log_sum_exp = true};
  const std::vector<Tensor> results = ops::attention(stream, q, k, v, options);
  const std::vector<Tensor> gradients =
      ops::attention_backward(stream, q, k, v, {results[0], results[1], rows({1})}, options);
  check(gradients[0], Values(8, 4));
  check(gradients[1], Values(16, 0));
  check(gradients[2], Values(16, 0.5));
}

TEST_CASE("the backward pass's temporary memory grows only with the length") {
  const Device device = Device::open("dry:sm_90a");
  constexpr std::int64_t length = 1 << 18;
  const Tensor x = device.stream().empty(bf16, {1, 1, length, 128});
  const std::array operands{x, x, x, x, device.stream().empty(f32, {1, 1, length}), x};
  for (const bool unordered : {false, true}) {
    const Plan plan = ops::find_operation("attention_backward")
                          .plan(device, operands, {.options = {{"unordered", unordered}}});
    CHECK(std::cmp_less_equal(plan.temporary_bytes(), length * (unordered ? 32 + 512 : 32)));
  }
}

} // namespace
} // namespace kiln::test
