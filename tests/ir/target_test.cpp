// The limits of each architecture, from CUDA's `cuda_occupancy.h` and its assembler.
#include <kiln/ir/target.hpp>

#include <doctest/doctest.h>

#include <initializer_list>

namespace kiln {
namespace {

TEST_CASE("each architecture has its own shared memory, resident units and clusters") {
  struct Limits {
    int architecture;
    std::int64_t carve_out_kib;
    int units;
    int cluster;
  };
  for (const Limits& limits : std::initializer_list<Limits>{{75, 64, 1024, 1},
                                                            {80, 164, 2048, 1},
                                                            {86, 100, 1536, 1},
                                                            {87, 164, 1536, 1},
                                                            {88, 100, 1536, 1},
                                                            {89, 100, 1536, 1},
                                                            {90, 228, 2048, 16},
                                                            {100, 228, 2048, 16},
                                                            {103, 228, 2048, 16},
                                                            {110, 228, 1536, 8},
                                                            {120, 100, 1536, 8},
                                                            {121, 100, 1536, 8}}) {
    CAPTURE(limits.architecture);
    const Target target = Target::named("sm_" + std::to_string(limits.architecture));
    const int reserved_kib = limits.architecture >= 80 ? 1 : 0;
    CHECK(target.max_shared_bytes == (limits.carve_out_kib - reserved_kib) * 1024);
    CHECK(target.max_units_per_multiprocessor == limits.units);
    CHECK(target.max_cubes_per_cluster == limits.cluster);
  }
}

} // namespace
} // namespace kiln
