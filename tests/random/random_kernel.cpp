// Chooses a random kernel's header and grid.
#include "tests/random/random_kernel.hpp"

#include "tests/random/statements.hpp"

namespace kiln::test {

RandomKernel generate(std::uint64_t seed, const Target& target, Math math, Watch watch) {
  Dice dice(seed);
  const detail::FunctionHeader header{
      .name = "random_" + std::to_string(seed),
      .target = target,
      .cube_dim = dice.pick<Dim3>({32, 64, 64, 45, 7, {8, 4, 2}, {5, 9}}),
      .cluster_dim = dice.one_in(3) && target.has(Feature::Clusters) ? 2 : 1,
      .index_dtype = dice.pick<StorageType>({i32, i64}),
      .strict = true,
      .checked = dice.one_in(2)};
  Writer writer(dice, header, 2, watch);
  Expressions expressions(dice, writer, math, header.checked ? i64 : header.index_dtype);
  Statements(dice, writer, expressions).write_kernel();
  return std::move(writer).finish();
}

} // namespace kiln::test
