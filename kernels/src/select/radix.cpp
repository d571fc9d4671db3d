// A radix sort, from the lowest digit up. Each row is cut into batches. In a pass, one kernel
// counts each batch's digits, a running sum turns the counts into places, and a last kernel moves
// the elements there. No cube waits for another, and neighbours fill each other's sectors while
// those are in L2.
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

/// A kernel's parameter. The counts of a row lie as [digit, batch].
struct RadixPass {
  Bool is_descending;
  Int shift;
  Divisor batches;

  [[nodiscard]] Int digit_of(const Number& x) const {
    return cast(key_of(x, is_descending) >> shift, u32) & (digit_count - 1);
  }
};

/// A cube's share.
struct Batch {
  Batch(Scope& s, const RadixPass& pass, const Int& row_length)
      : row(s.cube_pos() / pass.batches), start(s.cube_pos() % pass.batches * batch_length),
        length(min(row_length - start, batch_length)),
        own_count{row, (s.unit_pos() * pass.batches.get()) + (s.cube_pos() % pass.batches)} {}

  Int row;
  Int start;
  Int length;
  /// The place of the unit's digit among the counts.
  Coords own_count;
};

void count_kernel(Scope& s, In<Number> x, const RadixPass& pass, Out<Int> counts) {
  constexpr int lanes = 4;
  const Batch batch(s, pass, x.shape(1));
  const auto place_of = [&](int i) {
    return (s.unit_pos() * lanes) + ((i / lanes * lanes * digit_count) + (i % lanes));
  };
  std::vector<Number> runs;
  for (int i = 0; i < elements_per_unit; i += lanes) {
    runs.push_back(View(x).read_vector({batch.row, batch.start + place_of(i)}, lanes,
                                       s.constant(0, x.dtype())));
  }
  const Shared<Int> bins = s.shared(u32, digit_count, {.name = "bins"});
  bins[s.unit_pos()] = 0;
  s.barrier();
  for (int i = 0; i < elements_per_unit; ++i) {
    s.if_(place_of(i) < batch.length,
          [&] { atomic_add(bins[pass.digit_of(lane(runs[i / lanes], i % lanes))], 1); });
  }
  s.barrier();
  View{counts}[batch.own_count] = bins[s.unit_pos()];
}

/// A bit for each of the plane's units that has the same digit.
Int peers_of(const Int& digit) {
  std::vector<Int> differing{digit & 0};
  for (int bit = 0; bit < digit_bits; ++bit) {
    const Bool is_set = (digit & (1 << bit)) != 0;
    const Int set = plane_ballot(is_set);
    differing.push_back(differing.back() | select(is_set, ~set, set));
  }
  return ~differing.back();
}

/// Gives each of a unit's digits its place in the sorted batch.
class BatchRanker {
public:
  explicit BatchRanker(Scope& s)
      : s_(s), planes_(digit_count / s.plane_size()),
        counts_(s.shared(u32, {planes_, digit_count}, {.name = "counts"})) {}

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
  [[nodiscard]] std::vector<Int> rank_in_plane(const std::vector<Int>& digits) const {
    for (int first = 0; first < digit_count; first += s_.plane_size()) {
      counts_[{s_.plane_pos(), first + s_.unit_pos_in_plane()}] = 0;
    }
    const Int own_bit = s_.constant(1, u32) << s_.unit_pos_in_plane();
    std::vector<Int> ranks;
    for (const Int& digit : digits) {
      const Coords at{s_.plane_pos(), digit};
      const Int peers = peers_of(digit);
      s_.plane_barrier();
      ranks.push_back(counts_[at] + popcount(peers & (own_bit - 1)));
      s_.plane_barrier();
      s_.if_(peers >> 1 < own_bit, [&] { counts_[at] = ranks.back() + 1; }); // The last of them.
    }
    return ranks;
  }

  Scope& s_;
  int planes_;
  /// How often each plane has met each digit.
  View<Int> counts_;
};

/// `ends` are the running sums of the counts.
void move_kernel(Scope& s, In<Number> x, const std::optional<In<Int>>& from, const RadixPass& pass,
                 In<Int> ends, Out<Number> values, Out<Int> indices) {
  s.set_residency(size_of(x.dtype()) < 8 && s.target().has(Feature::Tma) ? 3 : 1);
  const Batch batch(s, pass, x.shape(1));
  const Int first = (s.plane_pos() * (elements_per_unit * s.plane_size())) + s.unit_pos_in_plane();
  const auto place_of = [&](int i) { return first + (i * s.plane_size()); };
  const Int end = View(ends)[batch.own_count];
  std::vector<Number> own;
  std::vector<Int> digits;
  for (int i = 0; i < elements_per_unit; ++i) { // What pads a row's last batch stays at its end.
    own.emplace_back(View(x)[{batch.row, batch.start + min(place_of(i), batch.length - 1)}]);
    digits.push_back(
        select(place_of(i) < batch.length, pass.digit_of(own.back()), digit_count - 1));
  }
  const auto [places, start, count] = BatchRanker(s).rank(digits);

  // From a place in the sorted batch to that in the row, for each digit.
  const Shared<Int> offsets = s.shared(u32, digit_count, {.name = "offsets"});
  offsets[s.unit_pos()] = wrapping_subtract(end, min(start + count, cast(batch.length, u32)));
  const Shared<Number> sorted = s.shared(x.dtype(), batch_length, {.name = "sorted"});
  const Shared<Int> origins = s.shared(u32, batch_length, {.name = "origins"});
  for (int i = 0; i < elements_per_unit; ++i) {
    sorted[places[i]] = own[i];
    const Int position = batch.start + min(place_of(i), batch.length - 1);
    origins[places[i]] = from ? Int(View(*from)[{batch.row, position}]) : cast(position, u32);
  }
  s.barrier();
  for (const Int place : s.range(s.unit_pos(), batch.length, digit_count).unroll(8)) {
    const Number value = sorted[place];
    const Coords to{
        batch.row,
        cast(wrapping_add(Int(offsets[pass.digit_of(value)]), cast(place, u32)), index_type)};
    View{values}[to] = value;
    View{indices}[to] = cast(Int(origins[place]), indices.dtype());
  }
}

} // namespace

void launch_radix_sort(const Stream& stream, const Tensor& rows, Order order, int bits,
                       const ops::Ranked& out) {
  static const Kernel count{"sort_count", count_kernel, library_options({"x", "pass", "counts"})};
  static const Kernel move{"sort_move", move_kernel,
                           library_options({"x", "from", "pass", "ends", "values", "indices"})};
  const std::int64_t batches = ceil_div(rows.shape(1), batch_length);
  const Grid grid(rows.shape(0) * batches, digit_count);
  const Tensor counts = stream.empty(u32, {rows.shape(0), digit_count * batches});
  Candidates from{rows};
  for (int shift = 0; shift < bits; shift += digit_bits) {
    const Parameter<RadixPass>::Argument pass{order == Order::Descending, shift, batches};
    const ops::Ranked to = shift + digit_bits < bits ? ops::Ranked{stream.empty_like(rows),
                                                                   stream.empty(u32, rows.shape())}
                                                     : out;
    count.launch(stream, grid, from.values, pass, counts);
    ops::cumsum(stream, counts, counts, {.axis = 1});
    move.launch(stream, grid, from.values, from.indices, pass, counts, to.values, to.indices);
    from = {to.values, to.indices};
  }
}

} // namespace kiln::detail::selection
