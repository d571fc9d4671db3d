// A radix sort, from the lowest digit up. Each row is cut into segments. In a pass, one kernel
// counts each segment's digits, a running sum turns the counts into places, and a last kernel moves
// the elements there. No cube waits for another.
#include "kernels/src/select/routines.hpp"

#include <kiln/kernels/cumsum.hpp>

namespace kiln::detail::selection {
namespace {

constexpr int digit_bits = 8;
/// A cube has a unit for each.
constexpr int digit_count = 1 << digit_bits;
/// A cube sorts a batch in shared memory first, so that it writes runs of about this many elements.
constexpr int elements_per_unit = 16;
constexpr int batch_length = digit_count * elements_per_unit;
/// Enough for the last wave of cubes to matter little.
constexpr std::int64_t segments_per_multiprocessor = 24;

/// A kernel's parameter. The counts of a row lie as [digit, segment].
struct RadixPass {
  Bool is_descending;
  Int shift;
  Divisor segments;
  Int segment_length;

  [[nodiscard]] Int digit_of(const Number& x) const {
    return cast(key_of(x, is_descending) >> shift, u32) & (digit_count - 1);
  }
};

/// A cube's share.
struct Segment {
  Segment(Scope& s, const RadixPass& pass, const Int& length)
      : row(s.cube_pos() / pass.segments), number(s.cube_pos() % pass.segments),
        start(number * pass.segment_length), stop(start + min(pass.segment_length, length - start)),
        own_count{row, (s.unit_pos() * pass.segments.get()) + number} {}

  Int row;
  Int number;
  Int start;
  Int stop;
  /// The place of the unit's digit among the counts.
  Coords own_count;
};

void count_kernel(Scope& s, In<Number> x, const RadixPass& pass, Out<Int> counts) {
  constexpr int lanes = 4;
  const Segment segment(s, pass, x.shape(1));
  const Shared<Int> bins = s.shared(u32, digit_count, {.name = "bins"});
  bins[s.unit_pos()] = 0;
  s.barrier();
  for (const Int batch : s.range(segment.start, segment.stop, batch_length).unroll(1)) {
    const auto start_of = [&](int i) { return batch + (i * digit_count) + (s.unit_pos() * lanes); };
    std::vector<Number> runs;
    for (int i = 0; i < elements_per_unit; i += lanes) {
      runs.push_back(
          View(x).read_vector({segment.row, start_of(i)}, lanes, s.constant(0, x.dtype())));
    }
    for (int i = 0; i < elements_per_unit; ++i) {
      s.if_(start_of(i - (i % lanes)) + (i % lanes) < segment.stop,
            [&] { atomic_add(bins[pass.digit_of(lane(runs[i / lanes], i % lanes))], 1); });
    }
  }
  s.barrier();
  View{counts}[segment.own_count] = bins[s.unit_pos()];
}

/// Gives each of a unit's digits its place in the sorted batch.
class BatchRanker {
public:
  explicit BatchRanker(Scope& s)
      : s_(s), planes_(digit_count / s.plane_size()),
        counts_(s.shared(u32, {planes_, digit_count}, {.name = "counts"})),
        peers_(s.shared(u32, {planes_, digit_count}, {.name = "peers"})) {
    clear(peers_);
  }

  struct Ranks {
    std::vector<Int> places;
    /// Where the unit's own digit starts in the batch, and how often it occurs.
    Int start;
    Int count;
  };

  /// A plane has consecutive elements of the batch, and its units take them in turn.
  [[nodiscard]] Ranks rank(const std::vector<Int>& digits) const {
    const std::vector<Int> in_plane = rank_in_plane(digits);
    s_.barrier();
    std::vector starts{Int(s_.constant(0, u32))};
    for (int plane = 0; plane < planes_; ++plane) {
      starts.push_back(starts.back() + counts_[{plane, s_.unit_pos()}]);
    }
    Ranks ranks{{}, cube_exclusive_sum(starts.back()), starts.back()};
    for (int plane = 0; plane < planes_; ++plane) {
      counts_[{plane, s_.unit_pos()}] = ranks.start + starts[plane];
    }
    s_.barrier();
    for (std::size_t i = 0; i < digits.size(); ++i) {
      ranks.places.push_back(in_plane[i] + counts_[{s_.plane_pos(), digits[i]}]);
    }
    return ranks;
  }

private:
  void clear(const View<Int>& table) const {
    for (int first = 0; first < digit_count; first += s_.plane_size()) {
      table[{s_.plane_pos(), first + s_.unit_pos_in_plane()}] = 0;
    }
  }

  [[nodiscard]] std::vector<Int> rank_in_plane(const std::vector<Int>& digits) const {
    s_.plane_barrier();
    clear(counts_);
    const Int own_bit = s_.constant(1, u32) << s_.unit_pos_in_plane();
    std::vector<Int> ranks;
    for (const Int& digit : digits) {
      const Coords at{s_.plane_pos(), digit};
      s_.plane_barrier();
      atomic_or(peers_[at], own_bit);
      s_.plane_barrier();
      const Int peers = peers_[at];
      ranks.push_back(counts_[at] + popcount(peers & (own_bit - 1)));
      s_.plane_barrier();
      s_.if_(peers >> 1 < own_bit, [&] { // The last of them.
        counts_[at] = ranks.back() + 1;
        peers_[at] = 0;
      });
    }
    return ranks;
  }

  Scope& s_;
  int planes_;
  /// For each plane and digit: how often it has occurred, and a bit for each unit that has it now.
  View<Int> counts_;
  View<Int> peers_;
};

/// `ends` are the running sums of `counts`.
void move_kernel(Scope& s, In<Number> x, const std::optional<In<Int>>& from, const RadixPass& pass,
                 In<Int> counts, In<Int> ends, Out<Number> values, Out<Int> indices) {
  s.set_residency(size_of(x.dtype()) < 8 && s.target().has(Feature::Tma) ? 3 : 1);
  const Segment segment(s, pass, x.shape(1));
  const BatchRanker ranker(s);
  const Shared<Number> sorted = s.shared(x.dtype(), batch_length, {.name = "sorted"});
  const Shared<Int> sorted_from = s.shared(u32, batch_length, {.name = "sorted_from"});
  // From a place in the batch to that in the row, for each digit.
  const Shared<Int> offsets = s.shared(u32, digit_count, {.name = "offsets"});
  Var next = Int(View(ends)[segment.own_count]) - View(counts)[segment.own_count];
  const auto position_in = [&](const Int& batch, int i) {
    return batch + (s.plane_pos() * (elements_per_unit * s.plane_size())) + s.unit_pos_in_plane() +
           (i * s.plane_size());
  };
  auto own = vars(elements_per_unit, s.constant(0, x.dtype()));
  auto own_from = vars(elements_per_unit, Int(s.constant(0, u32)));
  const auto load = [&](const Int& batch) {
    for (int i = 0; i < elements_per_unit; ++i) {
      const Int position = position_in(batch, i);
      s.if_(position < segment.stop, [&] {
        own[i] = View(x)[{segment.row, position}];
        own_from[i] = from ? Int(View(*from)[{segment.row, position}]) : cast(position, u32);
      });
    }
  };
  load(segment.start);
  for (const Int batch : s.range(segment.start, segment.stop, batch_length).unroll(1)) {
    std::vector<Int> digits;
    digits.reserve(elements_per_unit);
    for (int i = 0; i < elements_per_unit;
         ++i) { // What pads the row's last batch stays at its end.
      digits.push_back(
          select(position_in(batch, i) < segment.stop, pass.digit_of(own[i]), digit_count - 1));
    }
    const auto [places, start, count] = ranker.rank(digits);
    offsets[s.unit_pos()] = wrapping_subtract(next, start);
    next += count;
    for (int i = 0; i < elements_per_unit; ++i) {
      sorted[places[i]] = own[i];
      sorted_from[places[i]] = own_from[i];
    }
    load(batch + batch_length); // It arrives while this batch is written.
    s.barrier();
    for (const Int place :
         s.range(s.unit_pos(), min(segment.stop - batch, batch_length), digit_count).unroll(4)) {
      const Number value = sorted[place];
      const Int offset = offsets[pass.digit_of(value)];
      const Coords to{segment.row, cast(wrapping_add(offset, cast(place, u32)), index_type)};
      View{values}[to] = value;
      View{indices}[to] = cast(Int(sorted_from[place]), indices.dtype());
    }
  }
}

} // namespace

void launch_radix_sort(const Stream& stream, const Tensor& rows, Order order, int bits,
                       const ops::Ranked& out) {
  static const Kernel count{"sort_count", count_kernel, library_options({"x", "pass", "counts"})};
  static const Kernel move{
      "sort_move", move_kernel,
      library_options({"x", "from", "pass", "counts", "ends", "values", "indices"})};
  const std::int64_t wanted = ceil_div(
      segments_per_multiprocessor * stream.device().target().multiprocessors, rows.shape(0));
  const std::int64_t segment_length = round_up(ceil_div(rows.shape(1), wanted), batch_length);
  const std::int64_t segments = ceil_div(rows.shape(1), segment_length);
  const Grid grid(rows.shape(0) * segments, digit_count);
  const Tensor counts = stream.empty(u32, {rows.shape(0), digit_count * segments});
  const Tensor ends = stream.empty_like(counts);
  Candidates from{rows};
  for (int shift = 0; shift < bits; shift += digit_bits) {
    const Parameter<RadixPass>::Argument pass{order == Order::Descending, shift, segments,
                                              as_index(segment_length)};
    const ops::Ranked to = shift + digit_bits < bits ? ops::Ranked{stream.empty_like(rows),
                                                                   stream.empty(u32, rows.shape())}
                                                     : out;
    count.launch(stream, grid, from.values, pass, counts);
    ops::cumsum(stream, counts, ends, {.axis = 1});
    move.launch(stream, grid, from.values, from.indices, pass, counts, ends, to.values, to.indices);
    from = {to.values, to.indices};
  }
}

} // namespace kiln::detail::selection
