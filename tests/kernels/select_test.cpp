// Selection and indexing from C++. tests/python has their many cases.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDevice, "sort, topk and sample agree on the best of each row") {
  const Tensor x = upload({2, 9, 9, -1, 4, 3, 8, 3}, f32).reshape({2, 4});
  const ops::Ranked sorted = ops::sort(stream, x);
  check(sorted.values, {-1, 2, 9, 9, 3, 3, 4, 8});
  check(sorted.indices, {3, 0, 1, 2, 1, 3, 0, 2});
  ops::sort(stream, x, sorted, {.descending = true});
  check(sorted.indices, {1, 2, 0, 3, 2, 0, 1, 3});
  const ops::Ranked best = ops::topk(stream, x, {.k = 1});
  check(best.values, {9, 8});
  ops::topk(stream, x.flip(0), best, {.k = 1});
  check(best.indices, {2, 1});
  const Tensor tokens = ops::sample(stream, x, {.temperature = 0});
  check(tokens, {1, 2});
  ops::sample(stream, x.flip(1), tokens, {.top_p = 0.1});
  check(tokens, {1, 1});
}

TEST_CASE_FIXTURE(OnDevice,
                  "each operation with indices gives a new result, or writes to a given one") {
  const Tensor x = upload({10, 20, 30}, i16);
  const Tensor indices = upload({-1, 0, 2}, i8);
  const Tensor out = stream.empty_like(x);
  check(ops::take(stream, x, indices), {30, 10, 30});
  ops::take(stream, x.flip(0), indices, out);
  check(out, {10, 30, 10});
  check(ops::gather(stream, x.flip(0), indices), {10, 30, 10});
  ops::gather(stream, x, indices, out);
  check(out, {30, 10, 30});
  check(ops::scatter(stream, x, indices, x), {20, 20, 30});
  ops::scatter(stream, out, indices, x, out);
  check(out, {20, 10, 30});
  check(ops::index_add(stream, x, indices, x), {30, 20, 70});
  ops::index_add(stream, out, indices, x, out);
  check(out, {40, 10, 70});
  const Tensor joined = ops::concatenate(stream, {x, out});
  check(joined, {10, 20, 30, 40, 10, 70});
  ops::concatenate(stream, {out, x}, joined);
  check(joined, {40, 10, 70, 10, 20, 30});
}

TEST_CASE_FIXTURE(OnDevice, "a random fill advances its state") {
  const Tensor state = upload({5, 0}, i64);
  const Tensor x = stream.empty(f32, {1001});
  ops::uniform(stream, x, {.state = state});
  CHECK(std::ranges::all_of(download(x), [](Real value) { return value >= 0 && value < 1; }));
  ops::normal(stream, x, {.state = state});
  CHECK(std::abs(std::ranges::count_if(download(x), [](Real value) { return value < 0; }) - 500) <
        80);
  check(state, {5, 2});
}

} // namespace
} // namespace kiln::test
