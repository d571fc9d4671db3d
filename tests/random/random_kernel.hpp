// Random well-typed kernels, which have no faults and whose results no schedule changes.
#pragma once

#include "ir/src/function.hpp"

#include <cstddef>

namespace kiln::test {

using Bytes = std::vector<std::byte>;

/// No loop has more laps.
inline constexpr int max_laps = 3;

enum class Math : std::uint8_t {
  Exact, ///< Only the operations on which all devices agree bit for bit.
  Any,
};

/// Which values a kernel writes out. It is otherwise the same for both.
enum class Watch : std::uint8_t {
  Results,    ///< Most of those that nothing uses, which leaves the passes their work.
  Everything, ///< To find the first that goes wrong.
};

/// A contiguous tensor argument, with what it holds before the launch.
struct RandomTensor {
  ir::Type type;
  Bytes bytes{};
};

/// A value that each unit writes out on each lap of the loops around it.
struct Probe {
  ir::Op op;
  /// The probes of its operands, if they have any.
  std::vector<std::size_t> operands{};
  std::size_t tensor = 0;
  /// A row of the tensor has a vector for each unit. The innermost loop's laps are neighbours.
  std::int64_t first_row = 0;
  /// For each of those loops from the outermost, how many probes come before it.
  std::vector<std::size_t> loops{};
};

struct RandomKernel {
  /// As the Builder left it.
  detail::Function function{};
  Dim3 cubes{};
  /// Each in the order of the parameters.
  std::vector<RandomTensor> tensors{};
  std::vector<Scalar> scalars{};
  std::vector<Probe> probes{};

  [[nodiscard]] std::int64_t units() const {
    return cubes.count() * function.header.cube_dim.count();
  }
};

/// A strict kernel named "random_SEED".
RandomKernel generate(std::uint64_t seed, const Target& target, Math math,
                      Watch watch = Watch::Results);

} // namespace kiln::test
