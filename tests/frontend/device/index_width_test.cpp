// An index means a 64-bit integer, though a launch with small tensors lowers most to 32 bits.
#include "tests/support/fixtures.hpp"

#include <limits>

namespace kiln::test {
namespace {

constexpr std::int64_t past_32_bits = (std::int64_t{1} << 32) + 2;

struct WithIndices : OnDevice {
  /// What four units compute from their positions, which the host cannot fold.
  [[nodiscard]] Tensor computed(const std::function<Int(Scope&, const Int&)>& compute) const {
    const Tensor y = stream.zeros(i64, {4});
    const Kernel kernel{"indices", [&](Scope& s, Out<Int> out) {
                          const Int i = s.unit_pos();
                          const Int result = compute(s, i);
                          out[i] = cast(result, i64);
                        }};
    kernel.launch(stream, Grid(1, 4), y);
    return y;
  }

  void check_fault(const std::function<void()>& work) const {
    check_error(ErrorKind::KernelFault, "out of bounds: index 4294967298", [&] {
      work();
      stream.synchronize();
    });
  }
};

TEST_CASE_FIXTURE(WithIndices, "a 64-bit pick that is cast to an index stays out of range") {
  const Tensor x = upload({5, 6, 7}, i32);
  const Tensor at = upload({past_32_bits}, i64);
  const Tensor y = stream.zeros(i32, {1});
  const Kernel plain{"pick", [](Scope&, In<Int> from, In<Int> picks, Out<Int> to) {
                       to[0] = from[cast(picks[0], index_type)];
                     }};
  const Kernel viewed{"pick", [](Scope&, In<Int> from, In<Int> picks, Out<Int> to) {
                        to[0] = View(from)[{cast(picks[0], index_type)}];
                      }};
  check_fault([&] { plain.launch(stream, Grid(1, 1), x, at, y); });
  check_fault([&] { viewed.launch(stream, Grid(1, 1), x, at, y); });
  check(y, {0});
}

TEST_CASE_FIXTURE(WithIndices, "a pick that has failed one check fails the next too") {
  const Kernel kernel{"move", [](Scope&, In<Int> x, In<Int> picks, Out<Int> y) {
                        const Int pick = cast(picks[0], index_type);
                        const Int old = View(x)[{pick}];
                        View(y)[{pick}] = old + 50;
                      }};
  const Tensor y = upload({7, 7, 7}, i32);
  check_fault([&] {
    kernel.launch(stream, Grid(1, 1), upload({1, 2, 3}, i32), upload({past_32_bits}, i64), y);
  });
  check(y, {7, 7, 7});
}

TEST_CASE_FIXTURE(WithIndices, "a cast to an index keeps all 64 bits") {
  const Kernel kernel{"cast", [](Scope& s, Out<Int> y, Number limit) {
                        y[0] = cast(cast(limit, index_type), i64);
                        y[1] = cast(cast(limit, index_type) > s.unit_pos(), i64);
                      }};
  const Tensor y = stream.zeros(i64, {2});
  kernel.launch(stream, Grid(1, 1), y, std::numeric_limits<std::int64_t>::max());
  check(y, {highest(i64), 1});
  kernel.launch(stream, Grid(1, 1), y, 4000000000U);
  check(y, {4000000000, 1});
  kernel.launch(stream, Grid(1, 1), y, -1e10F);
  check(y, {-1e10L, 0});
}

TEST_CASE_FIXTURE(WithIndices, "a position times a thousand does not wrap") {
  const Kernel kernel{"progress", [](Scope& s, Out<Int> y) {
                        const Int i = y.len() - 1 - s.unit_pos();
                        y[i] = cast(i * 1000 / y.len(), i16);
                      }};
  const Tensor y = stream.empty(i16, {3000000});
  kernel.launch(stream, Grid(1, 2), y);
  check(y.slice(0, 2999998, 3000000), {999, 999});
}

TEST_CASE_FIXTURE(WithIndices, "each operation on indices gives its 64-bit result") {
  constexpr Real big = 0x1p30;
  const auto large = [](const Int& i) { return (i + 1) * (1 << 30); };
  check(computed([&](Scope&, const Int& i) { return large(i) - 1; }),
        {big - 1, (2 * big) - 1, (3 * big) - 1, (4 * big) - 1});
  check(computed([&](Scope&, const Int& i) { return large(i) % 7; }), {1, 2, 3, 4});
  check(computed([&](Scope&, const Int& i) { return large(i) >> 29; }), {2, 4, 6, 8});
  check(computed([&](Scope&, const Int& i) { return min(large(i), 5); }), {5, 5, 5, 5});
  check(computed([](Scope&, const Int& i) { return (i + 1) << 33; }),
        {0x1p33, 0x2p33, 0x3p33, 0x4p33});
  check(computed([](Scope&, const Int& i) { return -(i + std::numeric_limits<int>::min()); }),
        {0x1p31, 0x1p31 - 1, 0x1p31 - 2, 0x1p31 - 3});
  check(computed([](Scope& s, const Int&) { return s.constant(1 << 30, index_type) * 8; }),
        Values(4, 0x1p33));
  check(computed(
            [](Scope& s, const Int&) { return cast(s.constant(past_32_bits, i64), index_type); }),
        Values(4, past_32_bits));
  check(computed([&](Scope&, const Int& i) { return lane(join({i, large(i)}) * 2, 1); }),
        {2 * big, 4 * big, 6 * big, 8 * big});
}

TEST_CASE_FIXTURE(WithIndices, "an index keeps its 64 bits wherever it is held") {
  constexpr int big = 1 << 30;
  check(computed([](Scope& s, const Int& i) {
          // Each variable is wide only through the one after it, on the lap before.
          auto chain = vars(6, i);
          for ([[maybe_unused]] const Int lap : s.range(6)) {
            for (int k = 0; k < 5; ++k) {
              chain[k] = chain[k + 1].get();
            }
            chain[5] = i * big;
          }
          return chain[0].get();
        }),
        {0, 0x1p30, 0x2p30, 0x3p30});
  check(computed([](Scope& s, const Int& i) { return s.guard(i > 1, i, [&] { return i * big; }); }),
        {0, 1, 0x2p30, 0x3p30});
  check(computed([](Scope& s, const Int& i) {
          const Local<Int> own = s.local(index_type, 4);
          own[i] = i * big;
          return Int(own[i]);
        }),
        {0, 0x1p30, 0x2p30, 0x3p30});
  check(computed([](Scope& s, const Int&) {
          const Shared<Int> total = s.shared(index_type, 1);
          s.if_(s.unit_pos() == 0, [&] { total[0] = 0; });
          s.barrier();
          atomic_add(total[0], big);
          s.barrier();
          return Int(total[0]);
        }),
        Values(4, 0x4p30));
  check(computed([](Scope&, const Int& i) { return cube_sum(i + big); }), Values(4, 0x4p30 + 6));
}

TEST_CASE_FIXTURE(WithIndices, "a loop's counter steps past 32 bits") {
  check(computed([](Scope& s, const Int& i) {
          Var laps = s.constant(0, i32);
          for ([[maybe_unused]] const Int k :
               s.range(i, std::numeric_limits<int>::max(), 1 << 30)) {
            laps += 1;
          }
          return laps.get();
        }),
        Values(4, 2));
}

TEST_CASE_FIXTURE(OnDevice, "a user's function in a library operation has 64-bit indices too") {
  const auto scaled = [](const Int& x) { return cast(cast(x, index_type) * 1000, i64); };
  const Tensor x = upload({3000000, -5000000}, i32);
  check(ops::map(stream, scaled, {x}), {3e9L, -5e9L});
  check(ops::reduce(stream, ReduceOp::Sum, {.inputs = {x}, .read = scaled}), {-2e9L});
}

struct PickedElements {
  In<Float> table;
  In<Int> picks;
};

struct PickingArgs : TensorArgsOf<PickedElements> {
  Int expand_shape_input(Scope& /*s*/, const State& state, int /*axis*/) const override {
    return state.input.picks.len();
  }
  Number expand_read_input(Scope& /*s*/, const State& state, const Int& at) const override {
    return state.input.table[cast(state.input.picks[at], index_type)];
  }
};

TEST_CASE_FIXTURE(WithIndices, "a 64-bit pick in a reduction's hook stays out of range") {
  const Tensor table = upload({5, 6, 7}, f32);
  const Tensor total = stream.zeros(f32, {1});
  const auto sum = [&](const Values& picks) {
    ops::reduce(stream, ReduceOp::Sum, PickingArgs{}, {table, upload(picks, i64)}, total);
  };
  sum({2, 0});
  check(total, {12});
  check_fault([&] { sum({past_32_bits, 0}); });
}

TEST_CASE_FIXTURE(OnDry, "indices that are proved to fit stay in 32 bits") {
  const Kernel kernel{"usual", [](Scope& s, In<Float> x, Out<Float> y, Out<Float> z) {
                        const Int row = s.cube_pos() * 16 + s.unit_pos() / 16;
                        const Int column = s.unit_pos() % 16;
                        View(y)[{row, column, 1}] = View(x).read_or({column + 1, row - 1, 2}, 0);
                        for (const Int i :
                             s.range(s.absolute_pos(), z.len(), s.cube_count() * 256)) {
                          z[i] = cast(i / z.len(), f32);
                        }
                      }};
  for (const int lanes : {1, 4}) {
    const Tensor x = stream.empty(f32, {64, 64, 16}).vectorized(lanes);
    const CompiledKernel compiled =
        kernel.compile(device, Grid(4, 256), x, x, stream.empty(f32, {64}));
    CHECK_FALSE(contains(compiled.optimized_ir(), "i64"));
  }
}

} // namespace
} // namespace kiln::test
