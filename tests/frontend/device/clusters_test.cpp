// Clusters: their positions, their barrier, and each other's shared memory.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void cluster_positions(Scope& s, Out<Int> y) {
  const Shared own = s.shared(index_type, 1);
  own[0] = s.cube_pos();
  s.cluster_barrier();
  std::vector<Int> facts{own.of_cube(1)[0], own.of_cube(s.cube_pos_in_cluster())[0]};
  for (const Axis axis : {Axis::X, Axis::Y, Axis::Z, Axis::All}) {
    facts.push_back(s.cluster_pos(axis));
    facts.push_back(s.cube_pos_in_cluster(axis));
  }
  y[s.cube_pos()] = cast(join(facts), i32);
  s.cluster_barrier();
}

TEST_CASE_FIXTURE(OnDevice, "clusters and their cubes count with x fastest") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  Values expected;
  for (int cube = 0; cube < 48; ++cube) {
    const int x = cube % 4;
    const int y = cube / 4 % 3;
    const int z = cube / 12;
    const int first = cube - (x % 2) - (z % 2 * 12);
    for (const int fact : {first + 1, cube, x / 2, x % 2, y, 0, z / 2, z % 2,
                           (x / 2) + (2 * (y + (3 * (z / 2)))), (x % 2) + (z % 2 * 2)}) {
      expected.push_back(fact);
    }
  }
  const Tensor y = stream.empty(i32, {480});
  Kernel{"cluster_positions", cluster_positions}.launch(stream, Grid({4, 3, 4}, 1, {2, 1, 2}),
                                                        y.vectorized(10));
  check(y, expected);
}

/// Each cube writes its vectors to the next cube, and then reads what the cube after that holds.
void pass_around(Scope& s, In<Number> x, Out<Number> y) {
  const Shared staged = s.shared(x.dtype(), s.cube_dim().x, {.vector_size = x.vector_size()});
  const auto ahead = [&](int cubes) {
    return staged.of_cube((s.cube_pos_in_cluster() + cubes) % s.cluster_dim().x);
  };
  s.cluster_barrier();
  ahead(1)[s.unit_pos()] = x[s.absolute_pos()];
  s.cluster_barrier();
  y[s.absolute_pos()] = ahead(2)[s.unit_pos()];
  s.cluster_barrier();
}

TEST_CASE_FIXTURE(OnDevice,
                  "a cube reads and writes the shared memory of the others in its cluster") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  for (const ir::Type type :
       std::initializer_list<ir::Type>{{boolean}, {i8}, {f16, 3}, {f32, 4}, {f64, 4}}) {
    const std::int64_t per_cube = std::int64_t{40} * type.lanes;
    const Values x =
        tabulate(8 * per_cube, [&](auto i) { return converted(i % 251, i64, type.dtype); });
    const Tensor y = stream.empty(type.dtype, {8 * per_cube});
    Kernel{"pass_around", pass_around}.launch(stream, Grid(8, 40, 4),
                                              upload(x, type.dtype).vectorized(type.lanes),
                                              y.vectorized(type.lanes));
    check(y, tabulate(y.size(), [&](auto i) {
            return x[i + (i / per_cube % 4 == 3 ? -3 * per_cube : per_cube)];
          }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a view of shared memory keeps its layout in another cube") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  const Kernel kernel{"swap_tiles", [](Scope& s, Out<Int> y) {
                        const View tile = s.shared(index_type, {2, 2});
                        const Coords own{s.unit_pos(Axis::Y), s.unit_pos(Axis::X)};
                        tile[own] = s.absolute_pos();
                        s.cluster_barrier();
                        y[s.absolute_pos()] =
                            cast(tile.permute({1, 0}).of_cube(1 - s.cube_pos())[own], i32);
                        s.cluster_barrier();
                      }};
  const Tensor y = stream.empty(i32, {8});
  kernel.launch(stream, Grid(2, {2, 2}, 2), y);
  check(y, {4, 6, 5, 7, 0, 2, 1, 3});
}

/// Each cube of a cluster holds 8 of the bins.
void spread_histogram(Scope& s, Out<Int> y) {
  const Shared bins = s.shared(u32, 8);
  const Int i = s.unit_pos();
  s.if_(i < 8, [&] { bins[i] = 0; });
  s.cluster_barrier();
  const Int bin = i * i % 64;
  atomic_add(bins.of_cube(bin / 8)[bin % 8], 1, MemoryOrder::Relaxed, MemoryScope::Cluster);
  s.cluster_barrier();
  s.if_(i < 8, [&] { y[s.cube_pos() * 8 + i] = bins[i]; });
}

TEST_CASE_FIXTURE(OnDevice, "the cubes of a cluster count into one histogram in shared memory") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  Values expected(128);
  for (std::size_t i = 0; i < 100; ++i) {
    expected[i * i % 64] += 8;
    expected[64 + (i * i % 64)] += 8;
  }
  const Tensor y = stream.empty(u32, {128});
  Kernel{"spread_histogram", spread_histogram}.launch(stream, Grid(16, 100, 8), y);
  check(y, expected);
}

TEST_CASE_FIXTURE(OnDevice, "an impossible cluster is refused before the launch") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  const Kernel kernel{"idle", [](Scope&) {}};
  check_error(ErrorKind::InvalidLaunch, "make no whole clusters of 2x1x1",
              [&] { kernel.launch(stream, Grid(5, 1, 2)); });
  check_error(ErrorKind::InvalidLaunch, "clusters of 32x1x1 cubes",
              [&] { kernel.launch(stream, Grid(32, 1, 32)); });
}

} // namespace
} // namespace kiln::test
