// The stage of a bias, its reader and its layout.
#include "tests/support/fixtures.hpp"

#include <kiln/kernels/bias_tiling_layout.hpp>

namespace kiln::test {
namespace {

static_assert(std::is_empty_v<BiasTilingLayout> && std::copyable<BiasTilingLayout> &&
              TilingValidation<BiasTilingLayout>);

constexpr int tile_rows = 4;

StageMemoryConfig bias_config(int columns, int tile_columns, int vector_size) {
  return {.dtype = f32,
          .rows = 2 * tile_rows,
          .columns = columns,
          .tile_rows = tile_rows,
          .tile_columns = tile_columns,
          .vector_size = vector_size};
}

/// Writes every row of one tile.
void copy_tile(Scope& s, const StridedTile& tile, const Out<Number>& y) {
  const int vectors = tile.format().columns / tile.vector_size();
  for (const Int i : s.range(s.unit_pos(), y.len(), s.cube_dim().x)) {
    y[i] = tile[{i / vectors, i % vectors * tile.vector_size()}];
  }
}

void read_tile(Scope& s, In<Number> bias, Out<Number> y, Int first, Int down, Int across) {
  const StageMemoryConfig config = bias_config(48, 24, y.vector_size());
  const BiasStageMemory stage(s, config, "bias");
  BiasReader(s, stage, bias, first).expand_store(s);
  s.barrier();
  const StridedTile tile = BiasTilingLayout::expand_get_tile(s, stage, {down, across}, config);
  CHECK(tile.format().order == MatrixOrder::RowMajor);
  CHECK(tile.format().line_stride == 0);
  copy_tile(s, tile, y);
}

TEST_CASE_FIXTURE(OnDevice,
                  "every row of a bias tile has its columns, cast, with zeros past the end") {
  const Kernel kernel{"read_tile", read_tile};
  const Tensor bias = upload(tabulate(44, [](auto i) { return i + 1; }), f16);
  for (const auto& [loaded, staged] : {std::pair{1, 1}, {1, 3}, {2, 4}, {4, 8}}) {
    const Tensor y = stream.empty(f32, {tile_rows, 24}).vectorized(staged);
    for (const int across : {0, 1}) {
      kernel.launch(stream, Grid(1, 32), bias.vectorized(loaded), y, 8 / loaded, 1 - across,
                    across);
      check(y, tabulate(y.size(), [&](auto i) {
              const auto column = 8 + (24 * across) + (i % 24);
              return column < 44 ? column + 1 : 0;
            }));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice,
                  "teams fill their own bias tiles, from their own rows of a strided view") {
  const Kernel kernel{"teams", [](Scope& s, In<Float> bias, Out<Number> y) {
                        const StageMemoryConfig config = bias_config(16, 8, 2);
                        const BiasStageMemory stage(s, config);
                        const Int team = s.unit_pos() / 3;
                        const BiasReader reader(s, stage, bias, 0,
                                                {.row_start = team * bias.stride(0),
                                                 .team = BiasTeam{team, s.unit_pos() % 3, 3}});
                        reader.expand_store(s);
                        s.barrier();
                        const StridedTile second =
                            BiasTilingLayout::expand_get_tile(s, stage, {0, 1}, config);
                        copy_tile(s, second.part({1, 1}, 2, 4), y);
                      }};
  const Tensor bias = upload(tabulate(16, [](auto i) { return i; }), f32).reshape({8, 2});
  const Tensor y = stream.empty(f32, {2, 4}).vectorized(2);
  kernel.launch(stream, Grid(1, 6), bias.transpose(), y);
  check(y, {9, 11, 13, 15, 9, 11, 13, 15});
}

TEST_CASE("the bias layout names the rule that a configuration breaks") {
  const auto rule = [](const StageMemoryConfig& config) -> std::string {
    const std::optional<InvalidConfigError> error = BiasTilingLayout::check(config);
    return error ? error->what() : "";
  };
  CHECK(rule(bias_config(16, 8, 8)).empty());
  CHECK(rule(bias_config(4, 4, 0)).empty());
  CHECK(
      contains(rule(bias_config(4, 4, 8)), "vector size of 8 exceeds the bias stage's 4 columns"));
  CHECK(contains(rule(bias_config(12, 6, 4)), "4 does not divide a bias tile's 6 columns"));
  CHECK(contains(rule(bias_config(64, 32, 32)), "from 1 to 16, not 32"));
  CHECK(contains(rule(bias_config(12, 8, 4)), "cannot be cut into whole tiles"));
  StageMemoryConfig ring = bias_config(16, 8, 4);
  ring.stages = 2;
  CHECK(contains(rule(ring), "a bias has 1 stage, not 2"));
}

TEST_CASE_FIXTURE(OnDry, "a bias stage refuses what does not suit it, where that is written") {
  const auto refuses = [&](ErrorKind kind, const std::string& part, auto body) {
    const Kernel kernel{"misuse", [&](Scope& s, In<Number> x) { body(s, x); }};
    check_error(kind, part,
                [&] { kernel.launch(stream, Grid(1, 32), stream.empty(f16, {16}).vectorized(4)); });
  };
  const StageMemoryConfig config = bias_config(16, 8, 2);
  const auto tile_of = [&](Scope& s, const Coords2d& position, const StageMemoryConfig& given) {
    return BiasTilingLayout::expand_get_tile(s, BiasStageMemory(s, config), position, given);
  };
  using enum ErrorKind;
  refuses(InvalidArgument, "exceeds",
          [](Scope& s, auto&) { BiasStageMemory(s, bias_config(4, 4, 8)); });
  refuses(InvalidKernel, "vectors of 2 from a tensor's of 4",
          [&](Scope& s, auto& x) { BiasReader(s, BiasStageMemory(s, config), x, 0); });
  refuses(InvalidKernel, "the coordinate 2 is outside",
          [&](Scope& s, auto&) { tile_of(s, {0, 2}, config); });
  refuses(InvalidKernel, "pass its own configuration",
          [&](Scope& s, auto&) { tile_of(s, {0, 0}, bias_config(16, 8, 4)); });
  refuses(InvalidKernel, "has no panels",
          [&](Scope& s, auto&) { static_cast<void>(tile_of(s, {0, 0}, config).panel(0)); });
}

} // namespace
} // namespace kiln::test
