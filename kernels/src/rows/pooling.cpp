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

/// The summary of two disjoint parts, of any scales.
Summary merge_any(const Formula& formula, const Summary& a, const Summary& b) {
  if (formula.at_scale == nullptr) {
    return formula.merge(a, b);
  }
  const Float scale = min(a.back(), b.back());
  return formula.merge(formula.at_scale(a, scale), formula.at_scale(b, scale));
}

/// This member's summary at the least scale of `seats` members. Mostly all of them have 1.
Summary at_common_scale(const Scope& s, const Team& team, const Formula& formula,
                        const Summary& own, int seats) {
  std::deque<Var<Float>> fields(own.begin(), own.end());
  s.if_(plane_any(lane_any(own.back() != 1)), [&] {
    Var scale = own.back();
    for (int mask = 1; mask < seats; mask *= 2) {
      scale = min(scale, team.from_partner(scale, mask).as<Float>());
    }
    for (std::size_t i = 0; const Float& field : formula.at_scale(own, scale)) {
      fields[i++] = field;
    }
  });
  return {fields.begin(), fields.end()};
}

/// Gives the whole squad the summary of its first `seats` members.
Summary merge_seats(const Scope& s, const Team& team, const Formula& formula, Summary summary,
                    int seats) {
  if (formula.at_scale != nullptr && seats > 1) {
    summary = at_common_scale(s, team, formula, summary, seats);
  }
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
      : s_(s), team_(team), parts_(parts) {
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
      summary = merge_any(formula, summary, read(team_.seat + first));
    }
    return merge_seats(s_, team_, formula, std::move(summary), seats);
  }

private:
  [[nodiscard]] Summary read(const Int& part) const {
    Summary summary;
    for (const View<Float>& field : fields_) {
      summary.emplace_back(field[{part, team_.pos}]);
    }
    return summary;
  }

  const Scope& s_;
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

Fields fields_of(const Summary& summary) {
  Fields fields;
  for (const Float& field : summary) {
    fields.push_back(field.value());
  }
  return fields;
}

Summary summary_of(const Fields& fields) { return {fields.begin(), fields.end()}; }

} // namespace

Summary pool(const Scope& s, const Team& team, const Formula& formula, Summary summary) {
  summary = merge_seats(s, team, formula, std::move(summary), team.seats);
  if (team.squads > 1) {
    summary = pool_squads(s, team, formula, summary);
  }
  return s.cluster_dim().x > 1 ? pool_cubes(s, team, formula, summary) : summary;
}

RunningSummary::RunningSummary(const Scope& s, const Formula& formula, const Summary& nothing,
                               int levels)
    : cascade_(
          s, fields_of(nothing),
          [&formula](const Fields& a, const Fields& b) {
            return fields_of(merge_any(formula, summary_of(a), summary_of(b)));
          },
          levels) {}

void RunningSummary::add(const Summary& more) { cascade_.add(fields_of(more)); }

Summary RunningSummary::finish() {
  cascade_.collapse();
  return summary_of(cascade_.get());
}

} // namespace kiln::detail::rows
