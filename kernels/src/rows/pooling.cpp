// Summaries meet by shuffles in a squad, through shared memory in a cube, and through each other's
// shared memory in a cluster.
#include "kernels/src/rows/pooling.hpp"

namespace kiln::detail::rows {
namespace {

template <class Function> Summary each_field(const Summary& summary, const Function& function) {
  Summary result;
  for (const Float& field : summary) {
    result.push_back(function(field).template as<Float>());
  }
  return result;
}

/// Gives the whole squad the summary of its first `seats` members.
Summary merge_seats(const Team& team, const Formula& formula, Summary summary, int seats) {
  for (int mask = 1; mask < seats; mask *= 2) {
    const auto partners = [&](const Float& field) { return team.from_partner(field, mask); };
    summary = formula.merge(summary, each_field(summary, partners));
  }
  // Partners merged in opposite orders, which may round differently.
  return each_field(summary, [&](const Float& field) { return team.from_seat(field, 0); });
}

/// Shared memory in which each of a row's `parts` posts its summary.
class Board {
public:
  Board(const Scope& s, const Team& team, const Summary& like, int parts, const std::string& name)
      : team_(team), parts_(parts) {
    for (const Float& field : like) {
      fields_.push_back(s.shared(field.dtype(), {parts, team.per_cube},
                                 {.vector_size = field.vector_size(), .name = name}));
    }
  }

  /// To this cube's board, or to that of another in the cluster.
  void post(const Int& part, const Summary& summary, const std::optional<Int>& cube = {}) const {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      (cube ? fields_[i].of_cube(*cube) : fields_[i])[{part, team_.pos}] = summary[i];
    }
  }

  /// All the parts' summaries as one. Each squad works it out for itself.
  [[nodiscard]] Summary merged(const Formula& formula) const {
    const int seats = std::min(team_.seats, parts_);
    Summary summary = read(modulo(team_.seat, seats));
    for (int first = seats; first < parts_; first += seats) {
      summary = formula.merge(summary, read(team_.seat + first));
    }
    return merge_seats(team_, formula, std::move(summary), seats);
  }

private:
  [[nodiscard]] Summary read(const Int& part) const {
    Summary summary;
    for (const View<Float>& field : fields_) {
      summary.emplace_back(field[{part, team_.pos}]);
    }
    return summary;
  }

  const Team& team_;
  int parts_;
  std::vector<View<Float>> fields_;
};

Summary pool_squads(const Scope& s, const Team& team, const Formula& formula,
                    const Summary& of_squad) {
  const Board board(s, team, of_squad, team.squads, "by_squad");
  s.if_(team.seat == 0, [&] { board.post(team.squad, of_squad); });
  s.barrier();
  return board.merged(formula);
}

/// Each cube writes to all the others and reads only its own, so any of them may then end.
Summary pool_cubes(const Scope& s, const Team& team, const Formula& formula,
                   const Summary& of_team) {
  const int cubes = static_cast<int>(s.cluster_dim().x);
  const Board board(s, team, of_team, cubes, "by_cube");
  for (int first = 0; first < cubes; first += team.tiling.units) {
    const Int other = first + team.member;
    s.if_(other < cubes, [&] { board.post(s.cube_pos_in_cluster(Axis::X), of_team, other); });
  }
  s.cluster_barrier();
  return board.merged(formula);
}

} // namespace

Summary pool(const Scope& s, const Team& team, const Formula& formula, Summary summary) {
  summary = merge_seats(team, formula, std::move(summary), team.seats);
  if (team.squads > 1) {
    summary = pool_squads(s, team, formula, summary);
  }
  return s.cluster_dim().x > 1 ? pool_cubes(s, team, formula, summary) : summary;
}

void RunningSummary::add(const Summary& more) {
  const Summary merged = formula_.merge(get(), more);
  for (std::size_t i = 0; i < merged.size(); ++i) {
    fields_[i] = merged[i];
  }
}

} // namespace kiln::detail::rows
