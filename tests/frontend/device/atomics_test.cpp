// Every atomic, in a tensor, in shared memory and in another cube's.
#include "tests/support/fixtures.hpp"

#include <algorithm>

namespace kiln::test {
namespace {

constexpr std::int64_t contenders = 70;

/// What each unit of one cube does to the cells. It notes what it gets in `olds[{row, unit}]`.
using Contention = std::function<void(Scope&, const View<Number>& cells, const View<Number>& olds)>;

/// What came of it in one memory.
struct Contested {
  std::string memory;
  Values cells;
  std::vector<Values> olds;
};

/// Row 0 of `cells` is used in place, and the others go through shared memory.
void contend(Scope& s, const View<Number>& cells, const View<Number>& olds, std::int64_t count,
             const Contention& contention) {
  const bool has_cluster = s.cluster_dim().count() > 1;
  const auto meet = [&] { has_cluster ? s.cluster_barrier() : s.barrier(); };
  const Shared staged = s.shared(cells.dtype(), count, {.vector_size = cells.vector_size()});
  const Int row = s.cube_pos() + 1;
  for (const Int i : s.range(s.unit_pos(), count, contenders)) {
    staged[i] = cells[{row, i}];
  }
  meet();
  s.if_(s.cube_pos() == 0, [&] {
    const auto notes = [&](int memory) {
      return olds.slice(memory, memory + 1).reshape({olds.shape(1), contenders});
    };
    contention(s, cells.reshape(count), notes(0));
    contention(s, staged, notes(1));
    if (has_cluster) {
      contention(s, staged.of_cube(1), notes(2));
    }
  });
  meet();
  for (const Int i : s.range(s.unit_pos(), count, contenders)) {
    cells[{row, i}] = staged[i];
  }
}

std::vector<Contested> in_each_memory(const Fixture& on, const Values& initial, ir::Type type,
                                      std::int64_t rows, const Contention& contention) {
  const std::int64_t cubes = on.device.target().has(Feature::Clusters) ? 2 : 1;
  const std::int64_t count = std::ssize(initial);
  const Tensor cells =
      on.upload(tabulate((cubes + 1) * count, [&](auto i) { return initial[i % count]; }),
                type.dtype)
          .reshape({cubes + 1, count});
  const Tensor olds = on.stream.zeros(type.dtype, {cubes + 1, rows, contenders * type.lanes});
  const Kernel kernel{"atomics",
                      [&](Scope& s, Out<Number> all_cells, Out<Number> all_olds) {
                        contend(s, all_cells, all_olds, count / type.lanes, contention);
                      },
                      {.checked = false}};
  kernel.launch(on.stream, Grid(cubes, contenders, cubes), cells.vectorized(type.lanes),
                olds.vectorized(type.lanes));
  std::vector<Contested> outcomes;
  for (std::int64_t memory = 0; memory <= cubes; ++memory) {
    Contested outcome{.memory = to_string(type) + std::array{" in a tensor", " in shared memory",
                                                             " in another cube"}[memory],
                      .cells = on.download(cells.slice(0, memory, memory + 1)),
                      .olds = {}};
    for (std::int64_t row = 0; row < rows; ++row) {
      outcome.olds.push_back(on.download(olds.slice(0, memory, memory + 1).slice(1, row, row + 1)));
    }
    outcomes.push_back(outcome);
  }
  return outcomes;
}

Values sorted(Values values) {
  std::ranges::sort(values);
  return values;
}

Values part_of(const Values& values, std::int64_t start, std::int64_t stop) {
  return {values.begin() + start, values.begin() + stop};
}

void apply_atomics(Scope& s, const View<Number>& cells, const View<Number>& olds) {
  const Int i = s.unit_pos();
  const Number own = cast(i + 1, cells.dtype());
  olds[{0, i}] = atomic_add(cells[0], 1);
  olds[{1, i}] = atomic_subtract(cells[1], 1);
  olds[{2, i}] = atomic_exchange(cells[2], own);
  olds[{3, i}] = atomic_compare_exchange(cells[3], 0, own);
  atomic_min(cells[4], cast(i - 10, cells.dtype()));
  atomic_max(cells[5], cast(i - 10, cells.dtype()));
  atomic_store(cells[i + 10], own);
  olds[{4, i}] = atomic_max(cells[i + 10], atomic_load(cells[i + 10]) * 2);
  olds[{5, i}] = atomic_min(cells[i + 10], 1);
  if (kind_of(cells.dtype()) == Kind::Int) {
    const Number bit = cast(1 << i % 11, cells.dtype());
    atomic_or(cells[6], bit);
    atomic_and(cells[7], ~bit);
    atomic_xor(cells[8], own);
    atomic_add(cells[9], 1);
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomics take turns, and give the old value" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType dtype : all_dtypes) {
    if (size_of(dtype) == 1) {
      continue;
    }
    Values initial{0, contenders, 0, 0, 5, 5, 0x1000, 0x1f0f, 0x100, highest(dtype)};
    initial.resize(contenders + 10);
    for (const auto& [memory, cells, olds] :
         in_each_memory(*this, initial, {dtype}, 6, apply_atomics)) {
      const std::string where = memory;
      INFO(where);
      CHECK(part_of(cells, 0, 2) == Values{contenders, 0});
      CHECK(sorted(olds[0]) == iota(contenders));
      CHECK(sorted(olds[1]) == part_of(iota(contenders + 1), 1, contenders + 1));
      Values exchanged = olds[2];
      exchanged.push_back(cells[2]);
      CHECK(sorted(exchanged) == iota(contenders + 1));
      // Only the winner found 0; the others found the winner's value.
      const Real winner = cells[3];
      CHECK(winner > 0);
      CHECK(olds[3] == tabulate(contenders, [&](auto i) { return i + 1 == winner ? 0 : winner; }));
      CHECK(part_of(cells, 4, 6) ==
            (has_sign(dtype) ? Values{-10, contenders - 11} : Values{0, highest(dtype)}));
      CHECK(olds[4] == tabulate(contenders, [](auto i) { return i + 1; }));
      CHECK(olds[5] == tabulate(contenders, [](auto i) { return 2 * (i + 1); }));
      CHECK(part_of(cells, 10, contenders + 10) == Values(contenders, 1));
      if (kind_of(dtype) == Kind::Int) { // The xor of 1 to 70 is 71.
        CHECK(part_of(cells, 6, 10) ==
              Values{0x17ff, 0x1800, 0x100 + 71, lowest(dtype) + contenders - 1});
      }
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomic min and max of floats order the zeros, and pass over NaN" *
                                doctest::test_suite("by architecture")) {
  const Values initial{-1, -0.0L, -0.0L, not_a_number, 2, -infinity, 0, 1, not_a_number, -2};
  const Values offered{-0.0L, -1, 0, -3, not_a_number, -5, -0.0L, -infinity, 3, not_a_number};
  const Values expected{-0.0L, -0.0L, 0, -3, 2, -5, -0.0L, -infinity, 3, -2};
  const auto offer = [&](Scope& s, const View<Number>& cells, const View<Number>& /*olds*/) {
    for (int i = 0; i < std::ssize(offered); ++i) {
      const Number value = s.constant(static_cast<double>(offered[i]), cells.dtype());
      i < 6 ? atomic_max(cells[i], value) : atomic_min(cells[i], value);
    }
  };
  for (const StorageType dtype : {f16, bf16, f32, f64}) {
    for (const Contested& outcome : in_each_memory(*this, initial, {dtype}, 1, offer)) {
      INFO(outcome.memory);
      check(upload(outcome.cells, f64), expected);
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomic increment and decrement go round their limit" *
                                doctest::test_suite("by architecture")) {
  const auto count = [](Scope& s, const View<Number>& cells, const View<Number>& olds) {
    olds[{0, s.unit_pos()}] = atomic_increment(cells[0], 15);
    olds[{1, s.unit_pos()}] = atomic_decrement(cells[1], 15);
  };
  for (const Contested& outcome : in_each_memory(*this, {0, 0}, {u32}, 2, count)) {
    INFO(outcome.memory);
    CHECK(outcome.cells == Values{contenders % 16, 16 - (contenders % 16)});
    CHECK(sorted(outcome.olds[0]) == sorted(tabulate(contenders, [](auto i) { return i % 16; })));
    CHECK(sorted(outcome.olds[1]) == sorted(tabulate(contenders, [](auto i) { return -i & 15; })));
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomic_add is atomic for each lane of a vector" *
                                doctest::test_suite("by architecture")) {
  for (const ir::Type type : std::initializer_list<ir::Type>{{f16, 2},
                                                             {f16, 3},
                                                             {f16, 8},
                                                             {bf16, 2},
                                                             {bf16, 4},
                                                             {f32, 2},
                                                             {f32, 4},
                                                             {f64, 2},
                                                             {u16, 2},
                                                             {i32, 4}}) {
    const auto add = [&](Scope& s, const View<Number>& cells, const View<Number>& olds) {
      std::vector<Number> steps;
      steps.reserve(type.lanes);
      for (int k = 0; k < type.lanes; ++k) {
        steps.push_back(s.constant(1 << k, type.dtype));
      }
      olds[{0, s.unit_pos()}] = atomic_add(cells[1], join(steps));
      atomic_add(cells[0], 2);
    };
    const std::int64_t lanes = type.lanes;
    for (const Contested& outcome : in_each_memory(*this, Values(2 * lanes), type, 1, add)) {
      INFO(outcome.memory);
      CHECK(outcome.cells ==
            tabulate(2 * lanes, [&](auto k) { return contenders << (k < lanes ? 1 : k - lanes); }));
      for (std::int64_t k = 0; k < lanes; ++k) {
        CHECK(sorted(tabulate(contenders, [&](auto i) {
                return outcome.olds[0][(i * lanes) + k];
              })) == tabulate(contenders, [&](auto i) { return i << k; }));
      }
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomics take every order at every scope" *
                                doctest::test_suite("by architecture")) {
  using enum MemoryOrder;
  std::vector<std::pair<MemoryOrder, MemoryScope>> ways;
  for (const MemoryScope scope :
       {MemoryScope::Cube, MemoryScope::Cluster, MemoryScope::Device, MemoryScope::System}) {
    for (const MemoryOrder order : {Relaxed, Acquire, Release, AcquireRelease}) {
      if (scope != MemoryScope::Cluster || device.target().has(Feature::Clusters)) {
        ways.emplace_back(order, scope);
      }
    }
  }
  const auto apply = [&](Scope& s, const View<Number>& cells, const View<Number>& olds) {
    const Int i = s.unit_pos();
    int round = 0;
    for (const auto& [order, scope] : ways) {
      atomic_add(cells[0], 1, order, scope);
      atomic_max(cells[1], cast(i + round, cells.dtype()), order, scope);
      atomic_compare_exchange(cells[i + 2], round, round + 1, order, scope);
      const Number own = atomic_load(cells[i + 2], order == Acquire ? Acquire : Relaxed, scope);
      atomic_store(cells[i + 2], own + 1, order == Release ? Release : Relaxed, scope);
      round += 2;
    }
    olds[{0, i}] = atomic_exchange(cells[i + 2], 0, AcquireRelease, MemoryScope::System);
  };
  const auto rounds = static_cast<Real>(ways.size());
  for (const StorageType dtype : std::array<StorageType, 2>{u32, f16}) {
    for (const Contested& outcome :
         in_each_memory(*this, Values(contenders + 2), {dtype}, 1, apply)) {
      INFO(outcome.memory);
      CHECK(part_of(outcome.cells, 0, 2) ==
            Values{contenders * rounds, contenders - 1 + (2 * (rounds - 1))});
      CHECK(outcome.olds[0] == Values(contenders, 2 * rounds));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "atomic sums of f32 keep subnormals, and the sign of a zero" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"tiny", [](Scope& s, In<Float> x, Out<Float> y) {
                        atomic_add(y[s.unit_pos()], x[s.unit_pos()]);
                      }};
  const Tensor x = upload({0x1p-149, 0, 0, -0.0, -0x1p-126, 0x1p-101, 1, 0x1p-140}, f32);
  for (const int lanes : {1, 4}) {
    const Tensor y = upload({0, 0x1p-140, -0.0, -0.0, 0x7p-127, -0x1p-127, 2, -0x1p-139}, f32);
    kernel.launch(stream, Grid(3, 8 / lanes), x.vectorized(lanes), y.vectorized(lanes));
    check(y, {0x3p-149, 0x1p-140, 0, -0.0, 0x1p-127, 0x3p-101, 5, 0x1p-140});
  }
}

} // namespace
} // namespace kiln::test
