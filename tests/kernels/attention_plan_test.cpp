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
  CHECK(kernels.size() <= 6);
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

} // namespace
} // namespace kiln::test
