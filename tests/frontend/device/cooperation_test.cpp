// How units work together: shared memory, barriers, and waiting for one another.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void reverse_in_cube(Scope& s, In<Number> x, Out<Number> y, std::int64_t length) {
  // A small array first, so that the large one starts at an offset that must be aligned.
  const Shared start = s.shared(u8, 3);
  const Shared staged = s.shared(x.dtype(), length, {.vector_size = x.vector_size()});
  s.if_(s.unit_pos() == 0, [&] { start[2] = cast(s.cube_pos(), u8); });
  for (const Int i : s.range(s.unit_pos(), length, s.cube_dim().x)) {
    staged[i] = x[s.cube_pos() * length + i];
  }
  s.barrier();
  for (const Int i : s.range(s.unit_pos(), length, s.cube_dim().x)) {
    y[cast(start[2], index_type) * length + i] = staged[length - 1 - i];
  }
}

void check_reversal(const Fixture& on, StorageType dtype, int lanes, std::int64_t length) {
  const std::int64_t per_cube = length * lanes;
  const Values x = tabulate(2 * per_cube, [&](auto i) { return converted(i % 1009, i64, dtype); });
  const Tensor y = on.stream.empty(dtype, {2 * per_cube});
  Kernel{"reverse", reverse_in_cube}.launch(
      on.stream, Grid(2, 96), on.upload(x, dtype).vectorized(lanes), y.vectorized(lanes), length);
  on.check(y, tabulate(y.size(), [&](auto i) {
             const std::int64_t vector = length - 1 - (i % per_cube / lanes);
             return x[(i / per_cube * per_cube) + (vector * lanes) + (i % lanes)];
           }));
}

TEST_CASE_FIXTURE(OnDevice, "after a barrier, units see what the others put in shared memory") {
  check_reversal(*this, boolean, 1, 100);
  check_reversal(*this, i8, 16, 100);
  check_reversal(*this, f16, 3, 100);
  check_reversal(*this, f32, 1, 100);
  check_reversal(*this, f64, 4, 100);
}

TEST_CASE_FIXTURE(OnDevice, "a cube can use all the shared memory, beyond 48 KiB") {
  check_reversal(*this, f32, 4, (device.target().max_shared_bytes / 16) - 1);
}

TEST_CASE_FIXTURE(OnDevice, "barriers in a loop keep the planes of a full cube in step") {
  constexpr int units = 1024;
  const Kernel kernel{"scan", [](Scope& s, Out<Int> y) {
                        const Int i = s.unit_pos();
                        const Shared sums = s.shared(index_type, s.cube_dim().x);
                        sums[i] = i;
                        for (const Int round : s.range(10)) {
                          const Int from = i - (1 << round);
                          s.barrier();
                          const Int other = s.guard(from >= 0, s.constant(0, index_type),
                                                    [&] { return sums[from]; });
                          s.barrier();
                          sums[i] += other;
                        }
                        y[i] = cast(sums[i], i32);
                      }};
  const Tensor y = stream.empty(i32, {units});
  kernel.launch(stream, Grid(1, units), y);
  check(y, tabulate(units, [](auto i) { return i * (i + 1) / 2; }));
}

TEST_CASE_FIXTURE(OnDevice, "atomic additions from many cubes are all counted" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"count", [](Scope& s, Out<Int> counts) {
                        const Shared local = s.shared(index_type, 1);
                        s.if_(s.unit_pos() == 0, [&] { local[0] = 0; });
                        s.barrier();
                        atomic_add(counts[atomic_add(local[0], 1) % 4], 1);
                      }};
  const Tensor counts = stream.zeros(u32, {4});
  kernel.launch(stream, Grid(300, 64), counts);
  check(counts, Values(4, 300 * 16));
}

// In the next two, the first to start waits for a later one, so it must block and resume.

TEST_CASE_FIXTURE(OnDevice, "a plane can wait for what a later plane produces" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{
      "planes", [](Scope& s, Out<Int> message, Out<Int> y) {
        const Shared sent = s.shared(i32, 1);
        const Int i = s.unit_pos_in_plane();
        s.if_(s.unit_pos() == 0, [&] { sent[0] = 0; });
        s.barrier();
        s.if_(s.plane_pos() == 0, [&] {
           s.while_([&] { return atomic_add(sent[0], 0, MemoryOrder::Acquire) < 32; }, [] {});
           y[i] = message[31 - i];
         }).else_([&] {
          message[i] = cast(i, i32);
          atomic_add(sent[0], 1, MemoryOrder::Release);
        });
      }};
  const Tensor y = stream.empty(i32, {32});
  kernel.launch(stream, Grid(1, 64), stream.zeros(i32, {32}), y);
  check(y, tabulate(32, [](auto i) { return 31 - i; }));
}

TEST_CASE_FIXTURE(OnDevice, "a unit can read plainly what it has waited for with atomics") {
  const Kernel kernel{"awaited", [](Scope& s, Out<Int> y) {
                        s.if_(s.unit_pos() == 0, [&] {
                          s.while_([&] { return atomic_load(y[0]) == 0; }, [] {});
                          y[1] = y[0] + 1;
                        });
                        s.if_(s.unit_pos() == 32, [&] { atomic_store(y[0], 5); });
                      }};
  const Tensor y = stream.zeros(i32, {2});
  kernel.launch(stream, Grid(1, 64), y);
  check(y, {5, 6});
}

TEST_CASE_FIXTURE(OnDevice, "the units of one plane can take a lock in turn") {
  const Kernel kernel{
      "lock", [](Scope& s, Out<Int> lock, Out<Int> y) {
        s.while_([&] { return atomic_exchange(lock[0], 1, MemoryOrder::Acquire) != 0; }, [] {});
        y[0] += 1;
        atomic_store(lock[0], 0, MemoryOrder::Release);
      }};
  const Tensor y = stream.zeros(i32, {1});
  kernel.launch(stream, Grid(2, 40), stream.zeros(i32, {1}), y);
  check(y, {80});
}

enum class Ordering : std::uint8_t { Fences, AcquireRelease };

/// Each cube waits for the next one's value, and passes on one more.
void relay(Scope& s, Out<Int> ready, Out<Int> values, Ordering ordering) {
  const bool has_fences = ordering == Ordering::Fences;
  const MemoryOrder acquire = has_fences ? MemoryOrder::Relaxed : MemoryOrder::Acquire;
  const MemoryOrder release = has_fences ? MemoryOrder::Relaxed : MemoryOrder::Release;
  const auto fence = [&] {
    if (has_fences) {
      s.fence();
    }
  };
  const Int cube = s.cube_pos();
  s.while_([&] { return atomic_load(ready[cube + 1], acquire) == 0; }, [] {});
  fence();
  values[cube] = values[cube + 1] + 1;
  fence();
  atomic_store(ready[cube], 1, release);
}

TEST_CASE_FIXTURE(OnDevice, "a cube can wait for what a later cube produces" *
                                doctest::test_suite("by architecture")) {
  for (const Ordering ordering : {Ordering::Fences, Ordering::AcquireRelease}) {
    const Tensor values = upload({0, 0, 0, 10}, i32);
    Kernel{"relay", relay}.launch(stream, Grid(3, 1), upload({0, 0, 0, 1}, u32), values, ordering);
    check(values, {13, 12, 11, 10});
  }
}

} // namespace
} // namespace kiln::test
