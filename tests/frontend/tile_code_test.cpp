// What tile kernels become for an H100.
#include "docs/examples/tile_attention.hpp"
#include "docs/examples/tile_matmul.hpp"
#include "docs/examples/tile_softmax.hpp"
#include "tests/frontend/tile_kernels.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/log.hpp"

#include <kiln/testing.hpp>

namespace kiln::test {
namespace {

TEST_CASE(
    "the lessons on tiles neither spill nor get a note, and each role reports its registers") {
  const Device device = Device::open("dry:sm_90a");
  const Stream stream = device.stream();
  const Tensor matrix = stream.empty(bf16, {4096, 4096});
  const Tensor heads = stream.empty(bf16, {32, 8192, 128});
  tile_softmax::softmax(stream, matrix, stream.empty_like(matrix));
  tile_matmul::matmul(stream, matrix, matrix, stream.empty_like(matrix));
  tile_attention::attention(stream, heads, heads, heads, stream.empty_like(heads));
  REQUIRE(device.kernels().size() == 3);
  for (const CompiledKernel& kernel : device.kernels()) {
    CAPTURE(kernel.name());
    CHECK(testing::fits(kernel, {}));
    const std::vector<RoleStats> roles = kernel.roles();
    REQUIRE(roles.size() == (kernel.name() == "tile_softmax" ? 0 : 2));
    if (!roles.empty()) {
      CHECK(roles[0].registers > 128); // Its accumulators alone take that many.
      CHECK(roles[0].registers <= roles[0].budget);
      CHECK(roles[1].registers <= 40);
      CHECK(roles[0].spill_bytes + roles[1].spill_bytes == 0);
    }
  }
}

TEST_CASE_FIXTURE(OnDry, "other kernels on tiles neither spill nor get a note") {
  const Tensor matrix = stream.empty(bf16, {4096, 4096});
  const Tensor heads = stream.empty(bf16, {32, 8192, 128});
  Kernel{"norm", residual_norm}.launch(stream, Grid(4096), matrix, stream.empty_like(matrix),
                                       matrix.select(0, 0), stream.empty(e4m3, {4096, 4096}),
                                       stream.empty(f32, {4096}), 4096);
  Kernel{"mlp", gated_mlp}.launch(stream, Grid(132), matrix, matrix, matrix,
                                  stream.empty_like(matrix));
  Kernel{"linear", linear_attention}.launch(stream, Grid(32), heads, heads, heads,
                                            stream.empty_like(heads), 128);
  REQUIRE(device.kernels().size() == 3);
  for (const CompiledKernel& kernel : device.kernels()) {
    CAPTURE(kernel.name());
    CHECK(testing::fits(kernel, {}));
    CHECK(contains(kernel.ir(), "tma_load") == (kernel.name() != "norm"));
  }
}

TEST_CASE_FIXTURE(OnDry, "a note that speaks of registers does not hide their count") {
  const Kernel kernel{"late_read", [](Scope& s, In<Float> x, Out<Float> y) {
                        const SharedTile a = share(load(x, {{0, 0}, {64, 64}}));
                        const Accumulator state(s, f32, {64, 64});
                        for (const Int i : s.range(x.shape(0))) {
                          const Accumulator scores = dot_async(a, a);
                          const Accumulator sum = dot_async(a, cast(state, f16));
                          state.add_dot_async(a, a);
                          sum.add_dot(cast(scores, f16), a);
                          store(y, {i * 64, 0}, sum);
                        }
                      }};
  const KernelStats stats =
      kernel.compile(device, Grid(1), stream.empty(f16, {64, 64}), stream.empty(f32, {64, 64}))
          .stats();
  CHECK(contains(stats.notes, " registers"));
  CHECK(stats.registers > 64);
}

TEST_CASE_FIXTURE(OnDry, "the log says how a pipeline fetches, and why not by TMA") {
  const Kernel kernel{"linear", linear_attention};
  const auto log_of = [&](const Tensor& x) {
    return logged(
        [&] { kernel.launch(stream, Grid(1), x, x, x, stream.empty_like(x), x.shape(2)); });
  };
  CHECK(contains(log_of(stream.empty(f16, {1, 99, 64})),
                 "kernel \"linear\" has 128 units, and fetches into 3, 3, 3 stages by TMA\n"));
  CHECK(contains(log_of(stream.empty(f16, {1, 99, 72})),
                 "without TMA, since the feed made at tile_kernels.hpp:"));
  CHECK(contains(log_of(stream.empty(f16, {1, 99, 65}).slice(2, 0, 64)),
                 "has a tensor that TMA cannot take"));
}

TEST_CASE_FIXTURE(OnDry, "an accumulator is added through TMA, unless the kernel could tell") {
  const Tensor x = stream.empty(f16, {200, 16});
  const Tensor y = stream.empty(f32, {64, 64});
  const Kernel signalling{"signalling",
                          [](Scope& s, In<Float> from, Out<Float> to, Out<Int> count) {
                            add_products(s, from, to);
                            atomic_add(count[0], 1);
                          }};
  CHECK(contains(Kernel{"adding", add_products}.compile(device, Grid(1), x, y).ir(), "tma_add"));
  CHECK(
      !contains(signalling.compile(device, Grid(1), x, y, stream.empty(i32, {1})).ir(), "tma_add"));
}

TEST_CASE_FIXTURE(OnDry, "a store has barriers only if other tiles use its memory") {
  const Kernel kernel{
      "copy", [](Scope& /*s*/, In<Float> x, Out<Float> y) { store(y, {0}, load(x, {{0}, {64}})); }};
  const Tensor x = stream.empty(f32, {64});
  CHECK(!contains(kernel.compile(device, Grid(1), x, stream.empty_like(x)).ir(), "barrier"));
  CHECK(contains(kernel.compile(device, Grid(1), x, x).ir(), "barrier"));
}

} // namespace
} // namespace kiln::test
