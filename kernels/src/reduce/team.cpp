// Members in one plane meet by shuffles, and the rest in rounds through shared memory. Every
// combination has a fixed place in that tree, so every run gives the same bits.
#include "kernels/src/reduce/team.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/plane.hpp>

#include <bit>

namespace kiln::detail {
namespace {

/// The most that a unit reads in one round. More would save a barrier, at a cost in registers.
constexpr std::size_t bytes_per_round = 256;

/// How many partial results a unit combines in one round.
int radix_for(const Fields& like) {
  std::size_t bytes = 0;
  for (const ir::Value& field : like) {
    bytes += std::max(size_of(field.type().dtype), size_of(u32));
  }
  return static_cast<int>(std::bit_floor(std::max<std::size_t>(bytes_per_round / bytes, 2)));
}

/// Partial results in shared memory, with an array for each field.
class Board {
public:
  Board(const Scope& s, const Fields& like, std::int64_t length) {
    for (const ir::Value& field : like) {
      arrays_.push_back(s.shared(field.type().dtype, length, {.name = "partials"}));
    }
  }

  void write(const Int& place, const Fields& partials) const {
    for (std::size_t i = 0; i < partials.size(); ++i) {
      arrays_[i][place] = Number(partials[i]);
    }
  }

  /// The `count` entries that are `step` apart from `first`.
  [[nodiscard]] std::vector<Fields> read(const Int& first, std::int64_t count,
                                         std::int64_t step) const {
    std::vector<Fields> entries(count);
    for (std::int64_t k = 0; k < count; ++k) {
      for (const Shared<Number>& array : arrays_) {
        entries[k].push_back(Number(array[first + k * step]).value());
      }
    }
    return entries;
  }

private:
  std::vector<Shared<Number>> arrays_;
};

/// Unsigned, since a signed division by a constant takes more instructions.
Int unit_number(const Scope& s) { return cast(s.unit_pos(Axis::X), u32); }

Int slot_of(const Scope& s, const Teamwork& teamwork) {
  const int group = teamwork.team * teamwork.pitch;
  const Int earlier_groups = s.cube_dim().x == group ? s.constant(0, u32) : unit_number(s) / group;
  return cast(earlier_groups * teamwork.pitch + unit_number(s) % teamwork.pitch, index_type);
}

Int member_of(const Scope& s, const Teamwork& teamwork) {
  const Int earlier = unit_number(s) / teamwork.pitch;
  const bool is_one_group = s.cube_dim().x == std::int64_t{teamwork.team} * teamwork.pitch;
  return cast(is_one_group ? earlier : earlier % teamwork.team, index_type);
}

} // namespace

Team::Team(Scope& s, const Teamwork& teamwork)
    : s_(s), size_(teamwork.team), pitch_(teamwork.pitch), slots_(s.cube_dim().x / teamwork.team),
      slot_(slot_of(s, teamwork)), member_(member_of(s, teamwork)) {}

int Team::gather_by_shuffles(RunningTotal& total) const {
  int covered = 1;
  if (std::has_single_bit(static_cast<unsigned>(pitch_))) {
    for (; covered < size_ && covered * pitch_ < s_.plane_size(); covered *= 2) {
      Fields partner;
      for (const ir::Value& field : total.get()) {
        partner.push_back(plane_shuffle_xor(Number(field), covered * pitch_).value());
      }
      total.add(partner);
    }
  }
  return covered;
}

void Team::gather(RunningTotal& total) const {
  const Fields& like = total.steps().identity();
  const int radix = radix_for(like);
  // The members that hold a partial result are the first `holders` of those `spacing` apart.
  int spacing = gather_by_shuffles(total);
  for (int holders = size_ / spacing; holders > 1; spacing = 1) {
    const Board board(s_, like, holders * slots_);
    s_.if_((member_ % spacing == 0) & (member_ < holders * spacing),
           [&] { board.write(member_ / spacing * slots_ + slot_, total.get()); });
    s_.barrier();
    const int count = std::min(holders, radix);
    holders /= count;
    s_.if_(member_ < holders, [&] {
      const Int first = holders == 1 ? slot_ : member_ * slots_ + slot_;
      total.set(total.steps().combine(board.read(first, count, holders * slots_)));
    });
  }
}

} // namespace kiln::detail
