// Asynchronous copies, the barriers for some of a cube's units, and launches that start early.
#include "tests/support/fixtures.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/barriers.hpp>

namespace kiln::test {
namespace {

/// Reverses each 32 vectors, with the next 32 on their way.
void reverse_ahead(Scope& s, In<Number> x, Out<Number> y) {
  const Shared ring = s.shared(x.dtype(), 64, {.vector_size = x.vector_size()});
  const Int unit = s.unit_pos();
  const auto fetch = [&](const Int& i) {
    copy_async(ring[i % 64], x, i, i < x.len());
    commit_copies(s);
  };
  fetch(unit);
  for (const Int i : s.range(unit, y.len(), 32)) {
    fetch(i + 32);
    wait_for_copies(s, 1);
    s.barrier();
    y[i] = ring[(i % 64) ^ 31];
    s.barrier();
  }
  wait_for_copies(s);
}

TEST_CASE_FIXTURE(OnDevice,
                  "asynchronous copies land group by group, with zeros where nothing is read") {
  if (lacks(Feature::AsyncCopies)) {
    return;
  }
  const Kernel kernel{"reverse_ahead", reverse_ahead};
  for (const std::int64_t lanes : {2, 4, 8}) {
    const Tensor y = stream.empty(f16, {128 * lanes}).vectorized(static_cast<int>(lanes));
    kernel.launch(stream, Grid(1, 32), upload(iota(100 * lanes), f16).vectorized(y.vector_size()),
                  y);
    check(y, tabulate(y.size(), [&](auto i) {
            const std::int64_t from = (i / lanes) ^ 31;
            return from < 100 ? (from * lanes) + (i % lanes) : 0;
          }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a checked asynchronous copy reports either subscript") {
  if (lacks(Feature::AsyncCopies)) {
    return;
  }
  const Kernel kernel{"stray_copy",
                      [](Scope& s, In<Int> x, Int to, Int from) {
                        copy_async(s.shared(i32, 4, {.name = "ring"})[to], x, from);
                        commit_copies(s);
                        wait_for_copies(s);
                      },
                      {.parameter_names = {"x", "to", "from"}}};
  const auto copy = [&](int to, int from) {
    kernel.launch(stream, Grid(1, 1), stream.zeros(i32, {8}), to, from);
    stream.synchronize();
  };
  check_error(ErrorKind::KernelFault, R"(index 4 of shared<i32> "ring" is not in [0, 4))",
              [&] { copy(4, 0); });
  check_error(ErrorKind::KernelFault, R"(index 8 of in<i32> "x" is not in [0, 8))",
              [&] { copy(0, 8); });
  CHECK_NOTHROW(copy(3, 7));
}

constexpr int relayed_rounds = 7;

/// One plane passes numbers to the other through a ring of two stages.
void relay_by_mbarrier(Scope& s, In<Int> x, Out<Int> y) {
  const Shared ring = s.shared(i32, 64);
  const Mbarriers full(s, 2, 32);
  const Mbarriers empty(s, 2, 32);
  const Int unit = s.unit_pos_in_plane();
  s.barrier();
  for (const Int round : s.range(relayed_rounds)) {
    const Int stage = round % 2;
    s.if_(s.plane_pos() == 0, [&] {
       empty[stage].wait(round / 2 - 1);
       ring[stage * 32 + unit] = x[round * 32 + unit];
       full[stage].arrive();
     }).else_([&] {
      full[stage].wait(round / 2);
      y[round * 32 + unit] = ring[stage * 32 + 31 - unit];
      empty[stage].arrive();
    });
  }
}

/// The same through one stage, while a third plane takes no part.
void relay_by_name(Scope& s, In<Int> x, Out<Int> y) {
  const Shared stage = s.shared(i32, 32);
  const Int unit = s.unit_pos_in_plane();
  for (const Int round : s.range(relayed_rounds)) {
    s.if_(s.plane_pos() == 0, [&] {
      stage[unit] = x[round * 32 + unit];
      named_arrive(s, 1, 64);
      named_barrier(s, 15, 64);
    });
    s.if_(s.plane_pos() == 1, [&] {
      named_barrier(s, 1, 64);
      y[round * 32 + unit] = stage[31 - unit];
      named_arrive(s, 15, 64);
    });
  }
}

struct WithRelay : OnDevice {
  void check_relay(decltype(relay_by_name)& relay, int units) const {
    const Tensor y = stream.empty(i32, {relayed_rounds, 32});
    Kernel{"relay", relay}.launch(stream, Grid(1, units), upload(iota(y.size()), i32), y);
    check(y, tabulate(y.size(), [](auto i) { return i ^ 31; }));
  }
};

TEST_CASE_FIXTURE(WithRelay, "mbarriers pace a ring through many phases") {
  if (!lacks(Feature::Tma)) {
    check_relay(relay_by_mbarrier, 64);
  }
}

TEST_CASE_FIXTURE(WithRelay, "named barriers join only the planes that come to them") {
  check_relay(relay_by_name, 96);
}

TEST_CASE_FIXTURE(OnDevice, "a cube arrives on the mbarrier of another") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Kernel kernel{"greet", [](Scope& s, Out<Int> y) {
                        const Mbarriers greeted(s, 1, 4);
                        s.cluster_barrier();
                        s.if_(s.unit_pos() < 4, [&] { greeted[0].of_cube(s.unit_pos()).arrive(); });
                        greeted[0].wait(0);
                        y[s.absolute_pos()] = 1;
                        s.cluster_barrier();
                      }};
  const Tensor y = stream.zeros(i32, {256});
  kernel.launch(stream, Grid(8, 32, 4), y);
  check(y, Values(256, 1));
}

TEST_CASE_FIXTURE(OnDevice, "a launch that starts early can wait for the one before" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"rotate", [](Scope& s, In<Int> x, Out<Int> y) {
                        allow_next_launch(s);
                        await_previous_launch(s);
                        y[s.absolute_pos()] = x[(s.absolute_pos() + 100) % x.len()] + 1;
                      }};
  const std::int64_t size = is_gpu() ? 1 << 20 : 512;
  Tensor x = upload(iota(size), i32);
  Tensor y = stream.empty_like(x);
  for (int round = 0; round < 20; ++round) {
    kernel.launch(stream, Grid::covering(size), x, y);
    std::swap(x, y);
  }
  check(x, tabulate(size, [&](auto i) { return ((i + 2000) % size) + 20; }));
}

} // namespace
} // namespace kiln::test
