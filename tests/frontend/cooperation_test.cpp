// How units work together: shared memory, barriers, shuffles, atomics and fences.
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <numeric>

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

void shuffle_kernel(Scope& s, In<Number> x, Out<Number> y) {
  const Int i = s.unit_pos();
  const Number own = x[i];
  int row = 0;
  for (const Number& result :
       {plane_shuffle(own, 3), plane_shuffle(own, i * 7), plane_shuffle_xor(own, 5),
        plane_shuffle_up(own, 2), plane_shuffle_down(own, 35), plane_shuffle_down(own, i % 4)}) {
    y[i + s.cube_dim().count() * row++] = result;
  }
}

void check_shuffles(const Fixture& on, StorageType dtype, int lanes, int units) {
  INFO(units, " units, ", lanes, " lanes");
  // The top byte varies too, so that both halves of a wide value must travel.
  const Values x = tabulate(std::int64_t{units} * lanes, [&](std::uint64_t i) {
    return dtype == boolean ? i % 3 % 2 : decode(i * 0x0101010101010101, dtype);
  });
  Values expected;
  for (int row = 0; row < 6; ++row) {
    for (int unit = 0; unit < units; ++unit) {
      const int own = unit % 32;
      const int first = unit - own;
      const int asked =
          std::array{3, unit * 7 % 32, own ^ 5, own - 2, own + 3, own + (own % 4)}[row];
      const int source = asked >= 0 && asked < std::min(32, units - first) ? first + asked : unit;
      for (int k = 0; k < lanes; ++k) {
        expected.push_back(x[(source * lanes) + k]);
      }
    }
  }
  const Tensor y = on.stream.empty(dtype, {std::ssize(expected)});
  Kernel{"shuffles", shuffle_kernel}.launch(
      on.stream, Grid(1, units), on.upload(x, dtype).vectorized(lanes), y.vectorized(lanes));
  on.check(y, expected);
}

TEST_CASE_FIXTURE(OnDevice, "shuffles move every dtype within a plane") {
  for (const StorageType dtype : all_dtypes) {
    check_shuffles(*this, dtype, 1, 64);
  }
  check_shuffles(*this, f16, 3, 32);
}

TEST_CASE_FIXTURE(OnDevice, "a shuffle from beyond a short plane gives the unit's own value") {
  check_shuffles(*this, i32, 1, 45);
  check_shuffles(*this, f64, 2, 45);
}

void check_plane_sum(const Fixture& on, StorageType dtype, Dim3 units) {
  const Kernel kernel{"plane_sum", [](Scope& s, In<Number> x, Out<Number> y) {
                        y[s.unit_pos()] = plane_sum(x[s.unit_pos()]);
                      }};
  const std::int64_t count = units.count();
  const Values x = tabulate(count, [](auto i) { return (i % 5) + (i / 32); });
  const Tensor y = on.stream.empty(dtype, {count});
  kernel.launch(on.stream, Grid(1, units), on.upload(x, dtype), y);
  on.check(y, tabulate(count, [&](auto i) {
             const std::int64_t first = i - (i % 32);
             return std::accumulate(x.begin() + first, x.begin() + std::min(first + 32, count),
                                    Real{0});
           }));
}

TEST_CASE_FIXTURE(OnDevice, "plane_sum gives each unit the total of its plane") {
  for (const StorageType dtype :
       std::array<StorageType, 8>{i8, u16, i32, u64, f16, bf16, f32, f64}) {
    check_plane_sum(*this, dtype, 64);
  }
  check_plane_sum(*this, f32, {8, 4, 2});
}

TEST_CASE_FIXTURE(OnDevice, "plane_sum counts only the units that a short plane has") {
  check_plane_sum(*this, i32, 45);
  check_plane_sum(*this, f64, {5, 9});
  check_plane_sum(*this, f32, 1);
}

enum class Memory : std::uint8_t { Tensor, Shared };

/// Each unit applies every atomic to `cells`, and notes the old values that it gets.
template <class Cells> void apply_atomics(Scope& s, const Cells& cells, const Out<Number>& olds) {
  const Int i = s.unit_pos();
  const std::int64_t units = s.cube_dim().x;
  const Number own = cast(i + 1, cells.dtype());
  olds[i] = atomic_add(cells[0], 1);
  olds[i + units] = atomic_exchange(cells[1], own, MemoryOrder::AcquireRelease);
  atomic_store(cells[i + 5], own);
  atomic_store(cells[i + 5], atomic_load(cells[i + 5]) * 2, MemoryOrder::Release);
  olds[i + 2 * units] = atomic_load(cells[i + 5], MemoryOrder::Acquire);
  if (kind_of(cells.dtype()) == Kind::Int) {
    const Number around_zero = cast(i - 10, cells.dtype());
    atomic_min(cells[2], around_zero, MemoryOrder::Acquire);
    atomic_max(cells[3], around_zero, MemoryOrder::Release);
    olds[i + 3 * units] = atomic_compare_exchange(cells[4], 0, own);
  }
}

void atomics_kernel(Scope& s, Out<Number> cells, Out<Number> olds, Memory memory) {
  if (memory == Memory::Tensor) {
    return apply_atomics(s, cells, olds);
  }
  const Shared local = s.shared(cells.dtype(), s.cube_dim().x + 5);
  s.if_(s.unit_pos() < 5, [&] { local[s.unit_pos()] = cells[s.unit_pos()]; });
  s.barrier();
  apply_atomics(s, local, olds);
  s.barrier();
  s.if_(s.unit_pos() < 5, [&] { cells[s.unit_pos()] = local[s.unit_pos()]; });
}

Values sorted(Values values) {
  std::ranges::sort(values);
  return values;
}

void check_atomics(const Fixture& on, StorageType dtype, Memory memory) {
  INFO(name(dtype), memory == Memory::Shared ? " in shared memory" : " in a tensor");
  constexpr std::int64_t units = 70;
  Values initial{0, 0, 5, 5, 0};
  initial.resize(units + 5);
  const Tensor cells = on.upload(initial, dtype);
  const Tensor olds = on.stream.zeros(dtype, {4, units});
  Kernel{"atomics", atomics_kernel}.launch(on.stream, Grid(1, units), cells, olds, memory);
  const Values after = on.download(cells);
  const auto row = [&](int k) { return on.download(olds.slice(0, k, k + 1)); };

  CHECK(after[0] == units);
  CHECK(sorted(row(0)) == iota(units));
  Values exchanged = row(1);
  exchanged.push_back(after[1]);
  CHECK(sorted(exchanged) == iota(units + 1));
  CHECK(row(2) == tabulate(units, [](auto i) { return 2 * (i + 1); }));
  if (kind_of(dtype) == Kind::Int) {
    CHECK(after[2] == (has_sign(dtype) ? -10 : 0));
    CHECK(after[3] == (has_sign(dtype) ? units - 11 : highest(dtype)));
    // Only the winner found 0; the others found the winner's value.
    CHECK(row(3) == tabulate(units, [&](auto i) { return i + 1 == after[4] ? 0 : after[4]; }));
    CHECK(after[4] > 0);
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomics take turns, and give the old value") {
  for (const StorageType dtype : std::array<StorageType, 6>{i32, u32, i64, u64, f32, f64}) {
    check_atomics(*this, dtype, Memory::Tensor);
    check_atomics(*this, dtype, Memory::Shared);
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomic additions from many cubes are all counted") {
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

TEST_CASE_FIXTURE(OnDevice, "a plane can wait for what a later plane produces") {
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

TEST_CASE_FIXTURE(OnDevice, "a cube can wait for what a later cube produces") {
  for (const Ordering ordering : {Ordering::Fences, Ordering::AcquireRelease}) {
    const Tensor values = upload({0, 0, 0, 10}, i32);
    Kernel{"relay", relay}.launch(stream, Grid(3, 1), upload({0, 0, 0, 1}, u32), values, ordering);
    check(values, {13, 12, 11, 10});
  }
}

} // namespace
} // namespace kiln::test
