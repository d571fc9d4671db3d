// The counts of uncoalesced accesses and of bank conflicts, against what the hardware's rules give.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

struct Counting : Fixture {
  Counting() : Fixture(Device::open("sim", {.simulator = {.count_accesses = true}})) {}

  /// Of one plane whose unit i reads vector `offset + i * step` of a tensor.
  [[nodiscard]] AccessCounts tensor_read(ir::Type type, int step, int offset = 0) const {
    const Kernel kernel{"read", [&](Scope& s, In<Number> x, Out<Number> y) {
                          const Number value = x[s.unit_pos() * step + offset];
                          y[s.unit_pos()] = value;
                        }};
    const Tensor x =
        stream.zeros(type.dtype, {std::int64_t{2048} * type.lanes}).vectorized(type.lanes);
    kernel.launch(stream, Grid(1, 32), x, stream.empty_like(x).vectorized(type.lanes));
    return take_access_counts(device).at(0);
  }

  /// The conflicts of one plane whose unit i reads vector `i / sharing * step` of shared memory.
  [[nodiscard]] std::int64_t conflicts(ir::Type type, int step, int sharing = 1) const {
    const Kernel kernel{"read", [&](Scope& s, Out<Number> y) {
                          const Shared staged =
                              s.shared(type.dtype, 2048, {.vector_size = type.lanes});
                          for (const Int i : s.range(s.unit_pos(), staged.len(), 32)) {
                            staged[i] = 0;
                          }
                          s.barrier();
                          y[s.unit_pos()] = staged[s.unit_pos() / sharing * step];
                        }};
    kernel.launch(stream, Grid(1, 32),
                  stream.empty(type.dtype, {std::int64_t{32} * type.lanes}).vectorized(type.lanes));
    const std::vector<AccessCounts> lines = take_access_counts(device);
    CHECK(lines.at(0).bank_conflicts == 0);
    return lines.at(1).bank_conflicts;
  }
};

TEST_CASE_FIXTURE(Counting, "an access is uncoalesced if it touches more sectors than it fills") {
  CHECK(tensor_read({f32}, 1).uncoalesced_accesses == 0);
  CHECK(tensor_read({f32}, 0).uncoalesced_accesses == 0);
  CHECK(tensor_read({f32}, -1, 31).uncoalesced_accesses == 0);
  CHECK(tensor_read({f32}, 1, 8).uncoalesced_accesses == 0);
  CHECK(tensor_read({u8}, 1).uncoalesced_accesses == 0);
  CHECK(tensor_read({f16, 8}, 1).uncoalesced_accesses == 0);
  CHECK(tensor_read({f32}, 1, 1).uncoalesced_accesses == 1);
  CHECK(tensor_read({f32}, 2).uncoalesced_accesses == 1);

  // A vector of 32 bytes takes two instructions, and each uses half of every sector.
  const AccessCounts wide = tensor_read({f32, 8}, 1);
  CHECK(wide.global_accesses == 2);
  CHECK(wide.uncoalesced_accesses == 2);
}

TEST_CASE_FIXTURE(Counting, "each further word that a bank must serve is one conflict") {
  CHECK(conflicts({f32}, 1) == 0);
  CHECK(conflicts({f32}, 0) == 0);
  CHECK(conflicts({f32}, 33) == 0);
  CHECK(conflicts({u8}, 1) == 0);
  CHECK(conflicts({f32, 4}, 1) == 0);
  CHECK(conflicts({f32}, 2) == 1);
  CHECK(conflicts({f32}, 32) == 31);
  CHECK(conflicts({f32}, 32, 8) == 3);
  CHECK(conflicts({f16}, 32) == 15);
  // Each half of the plane, and then each quarter, is served on its own.
  CHECK(conflicts({f64}, 2) == 2);
  CHECK(conflicts({f32, 4}, 8) == 4 * 7);
}

TEST_CASE_FIXTURE(Counting, "counts add up by kernel and line, until they are taken") {
  std::string fill;
  std::string drain;
  const Kernel kernel{"transpose", [&](Scope& s, In<Float> x, Out<Float> y, std::int64_t width) {
                        const View tile = s.shared(f32, {32, width});
                        const Int row = s.plane_pos();
                        const Int column = s.unit_pos_in_plane();
                        fill = next_line();
                        tile[{row, column}] = x[s.unit_pos()];
                        s.barrier();
                        drain = next_line();
                        y[s.unit_pos()] = tile[{column, row}];
                      }};
  const Tensor x = stream.zeros(f32, {1024});
  for (const std::int64_t width : {32, 33}) {
    kernel.launch(stream, Grid(1, 1024), x, stream.empty_like(x), width);
    kernel.launch(stream, Grid(1, 1024), x, stream.empty_like(x), width);
    const std::vector<AccessCounts> lines = take_access_counts(device);
    REQUIRE(lines.size() == 2);
    CHECK(to_string(lines[0].location) == fill);
    CHECK(to_string(lines[1].location) == drain);
    for (const AccessCounts& line : lines) {
      CHECK(line.kernel == "transpose");
      CHECK(line.global_accesses == 64);
      CHECK(line.uncoalesced_accesses == 0);
      CHECK(line.shared_accesses == 64);
    }
    CHECK(lines[0].bank_conflicts == 0);
    CHECK(lines[1].bank_conflicts == (width == 32 ? 64 * 31 : 0));
  }
  CHECK(take_access_counts(device).empty());
}

TEST_CASE("only a simulator that was asked to count has counts") {
  for (const char* device : {"sim", "dry"}) {
    check_error(ErrorKind::InvalidArgument, "open sim with SimulatorOptions::count_accesses",
                [&] { take_access_counts(Device::open(device)); });
  }
}

} // namespace
} // namespace kiln::test
