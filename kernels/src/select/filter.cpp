// Keeps the greatest k of each chunk of a row. A cube holds its chunk's keys in registers, so a row
// is read once, and no keys are much slower than others.
#include "kernels/src/select/routines.hpp"

namespace kiln::detail::selection {
namespace {

constexpr int filter_units = 512;
/// In each round, a unit takes this many consecutive elements.
constexpr int run_length = 8;
constexpr int round_length = filter_units * run_length;
constexpr int most_rounds = 4;

/// A u32 counts the keys above the threshold in its lower half, and the ties in its upper half.
constexpr int tie_shift = 16;

/// A bit for each of a run's keys.
struct Marks {
  Int above;
  Int ties;

  [[nodiscard]] Int count_among(const Int& bits) const {
    return popcount(above & bits) + (popcount(ties & bits) << tie_shift);
  }
};

Marks marks_of(Scope& s, const Int& run, const Threshold& threshold) {
  const Int bits = s.constant({1, 2, 4, 8, 16, 32, 64, 128}, u32);
  const Int above = lane_sum(select(run > threshold.high, bits, 0));
  return {above, lane_sum(select(run >= threshold.low, bits, 0)) - above};
}

/// Lists the places in the chunk of the keys that the threshold keeps, in order.
void list_winners(Scope& s, const std::vector<Int>& keys, const Threshold& threshold,
                  const Shared<Int>& winners) {
  std::vector<Marks> marks;
  std::vector<Int> counts;
  for (const Int& run : keys) {
    marks.push_back(marks_of(s, run, threshold));
    counts.push_back(marks.back().count_among(s.constant(~0U, u32)));
  }
  const Monoid<Int> sum{s.constant(0, u32, static_cast<int>(keys.size())),
                        [](const Int& a, const Int& b) { return a + b; }};
  const Scanned<Int> scanned = Team(s, filter_units).scan(join(counts), sum);
  Var earlier_rounds = Int(s.constant(0, u32));
  for (int round = 0; const Marks& own : marks) {
    const Int first = earlier_rounds + lane(scanned.before, round);
    Var left = own.above | select((first >> tie_shift) < threshold.ties, own.ties, 0);
    s.while_([&] { return left != 0; },
             [&] {
               const Int i = trailing_zeros(left);
               const Int bit = s.constant(1, u32) << i;
               const Int before = first + own.count_among(bit - 1);
               const Int ties = before >> tie_shift;
               s.if_(((own.above & bit) != 0) | (ties < threshold.ties), [&] {
                 winners[before - (ties << tie_shift) + min(ties, threshold.ties)] =
                     cast((round * round_length) + (s.unit_pos() * run_length), u16) + cast(i, u16);
               });
               left ^= bit;
             });
    earlier_rounds += lane(scanned.total, round++);
  }
}

void filter_kernel(Scope& s, In<Number> x, const std::optional<In<Int>>& from, const Int& k,
                   const Divisor& chunks, Out<Number> values, Out<Int> indices, int rounds) {
  const Int row = s.cube_pos() / chunks;
  const Int chunk = s.cube_pos() % chunks;
  const Int start = chunk * (rounds * round_length);
  const Int left = x.shape(1) - start;
  const Int lanes = s.constant({0, 1, 2, 3, 4, 5, 6, 7}, i32);
  const auto first_of = [&](int round) {
    return (round * round_length) + (s.unit_pos() * run_length);
  };
  std::vector<Number> runs; // All the loads start before any is waited for.
  runs.reserve(rounds);
  for (int round = 0; round < rounds; ++round) {
    runs.push_back(
        View(x).read_vector({row, start + first_of(round)}, run_length, s.constant(0, x.dtype())));
  }
  std::vector<Int> keys;
  keys.reserve(rounds);
  for (int round = 0; const Number& run : runs) {
    // The padding has the least key and comes last, so it loses each tie.
    keys.push_back(select(lanes < cast(left - first_of(round++), i32), key_of(run), 0));
  }
  const Int count = min(k, left);
  const Threshold threshold = find_threshold(
      s, keys.front().dtype(), s.constant(key_bits(x.dtype()), i32), count, [&](const auto& visit) {
        for (int i = 0; i < rounds * run_length; ++i) {
          visit(lane(keys[i / run_length], i % run_length));
        }
      });
  const Shared<Int> winners = s.shared(u16, most_network_length, {.name = "winners"});
  list_winners(s, keys, threshold, winners);
  s.barrier();
  for (const Int rank : s.range(s.unit_pos(), count, filter_units)) {
    const Int position = start + cast(Int(winners[rank]), index_type);
    const Coords to{row, (chunk * k) + rank};
    View{values}[to] = View(x)[{row, position}];
    View{indices}[to] = from ? Int(View(*from)[{row, position}]) : cast(position, u32);
  }
}

/// A longer chunk leaves fewer candidates, and a shorter one shares few rows among more cubes.
int rounds_for(const Target& target, const Tensor& x, std::int64_t k) {
  const bool is_small =
      x.size() < std::int64_t{target.multiprocessors} * most_rounds * round_length;
  if (x.shape(1) <= round_length) {
    return 1;
  }
  return x.shape(1) <= std::int64_t{2} * round_length || (is_small && 2 * k <= round_length)
             ? 2
             : most_rounds;
}

} // namespace

Candidates launch_filter(const Stream& stream, const Candidates& rows, std::int64_t k) {
  static const Kernel kernel{
      "topk_filter", filter_kernel,
      library_options({"x", "from", "k", "chunks", "values", "indices", "rounds"})};
  const Tensor& x = rows.values;
  const int rounds = rounds_for(stream.device().target(), x, k);
  const std::int64_t length = std::int64_t{rounds} * round_length;
  const std::int64_t chunks = ceil_div(x.shape(1), length);
  const Dims shape{x.shape(0),
                   ((chunks - 1) * k) + std::min(k, x.shape(1) - ((chunks - 1) * length))};
  const Tensor values = stream.empty(x.dtype(), shape);
  const Tensor indices = stream.empty(u32, shape);
  kernel.launch(stream, Grid(x.shape(0) * chunks, filter_units), x, rows.indices, as_index(k),
                chunks, values, indices, rounds);
  return {values, indices};
}

} // namespace kiln::detail::selection
