// In a lap, each graph is replayed once, so a change in the device's clock or load meets them all
// alike. After each round of laps, those that are too far behind leave.
#include "runtime/src/tune/race.hpp"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace kiln::detail {
namespace {

struct Round {
  int laps;
  /// How much slower than the leader a graph's best lap may then be, for it to stay.
  double margin;
};

constexpr std::array<Round, 3> rounds{{{3, 0.10}, {6, 0.025}, {14, 0.025}}};

/// A round of long graphs has fewer laps, which they need less. But a GPU that meets its power
/// limit slows down sharply for a while, so one lap proves nothing.
constexpr double round_seconds = 0.06;
constexpr int fewest_laps = 3;

/// The first graph gives way only to one that is faster in most laps.
constexpr double least_share_of_laps = 0.7;

/// By graph, the time of each lap that it ran.
using Laps = std::vector<std::vector<double>>;

/// All are queued before any is read, so that the device never waits for the host.
void run_laps(const Stream& stream, std::span<const Graph> graphs,
              const std::vector<std::size_t>& field, int count, Laps& laps) {
  std::vector<std::size_t> order;
  for (int lap = 0; lap < count; ++lap) {
    // Every other lap runs backwards, so that no graph always finds the cache as one rival left it.
    order.insert(order.end(), field.begin(), field.end());
    if (lap % 2 == 1) {
      std::reverse(order.end() - std::ssize(field), order.end());
    }
  }
  stream.replay(graphs[field.back()]); // The host gets ahead meanwhile.
  std::vector<Event> events{stream.record()};
  for (const std::size_t graph : order) {
    stream.replay(graphs[graph]);
    events.push_back(stream.record());
  }
  for (std::size_t i = 0; i < order.size(); ++i) {
    laps[order[i]].push_back(events[i + 1].time_since(events[i]).count());
  }
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

bool beats(const std::vector<double>& challenger, const std::vector<double>& holder,
           double least_gain) {
  double won = 0;
  for (const auto [ours, theirs] : llvm::zip_equal(challenger, holder)) {
    won += ours < theirs ? 1 : 0;
  }
  return median_of(challenger) < (1 - least_gain) * median_of(holder) &&
         won >= least_share_of_laps * static_cast<double>(holder.size());
}

} // namespace

RaceResult race(const Stream& stream, std::span<const Graph> graphs, double least_gain,
                const std::function<void(std::size_t)>& announce) {
  std::vector<std::size_t> field(graphs.size());
  std::iota(field.begin(), field.end(), 0);
  Laps laps(graphs.size());
  run_laps(stream, graphs, field, 1, laps); // A graph's first replay also uploads it.
  std::vector<double> seconds;
  for (std::vector<double>& first : laps) {
    seconds.push_back(std::exchange(first, {}).front());
  }

  std::size_t leader = 0;
  for (const Round& round : rounds) {
    announce(field.size());
    double lap_seconds = 0;
    for (const std::size_t graph : field) {
      lap_seconds += seconds[graph];
    }
    const double count = std::clamp<double>(round_seconds / lap_seconds, fewest_laps, round.laps);
    run_laps(stream, graphs, field, static_cast<int>(count), laps);
    for (const std::size_t graph : field) {
      seconds[graph] = median_of(laps[graph]);
    }
    leader = std::ranges::min(field, {}, [&](std::size_t graph) { return seconds[graph]; });
    std::erase_if(field, [&](std::size_t graph) {
      // The first graph stays while it might yet hold its place.
      const double head_start = graph == 0 ? least_gain : 0;
      return (1 - head_start) * std::ranges::min(laps[graph]) >
             (1 + round.margin) * seconds[leader];
    });
    if (field.size() == 1) {
      break;
    }
  }
  const bool first_holds = field.front() == 0 && !beats(laps[leader], laps[0], least_gain);
  return {.seconds = seconds, .finalists = field, .winner = first_holds ? 0 : leader};
}

} // namespace kiln::detail
