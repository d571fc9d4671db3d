// Times graphs against each other, closely enough to tell half a percent.
#pragma once

#include <kiln/runtime/stream.hpp>

namespace kiln::detail {

struct RaceResult {
  /// By graph: the median time of a replay.
  std::vector<double> seconds;
  /// The graphs that were never left behind, in order.
  std::vector<std::size_t> finalists;
  /// The first graph, unless another is faster by the least gain and by more than noise.
  std::size_t winner = 0;
};

/// `announce` is told how many graphs start each round.
RaceResult race(const Stream& stream, std::span<const Graph> graphs, double least_gain,
                const std::function<void(std::size_t)>& announce);

} // namespace kiln::detail
