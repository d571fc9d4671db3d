// Exchanges, reductions and scans among the units of a plane, a cube or a team.
#include "language.hpp"

namespace kiln::python {
namespace {

using detail::Fields;
using ir::Op;

void bind_folds(nb::module_& module, const std::string& group, auto fold, auto inclusive_sum,
                auto exclusive_sum) {
  for (const auto& [name, op] : {std::pair{"_sum", Op::Add},
                                 {"_product", Op::Multiply},
                                 {"_min", Op::Min},
                                 {"_max", Op::Max}}) {
    module.def((group + name).c_str(),
               [=](nb::handle x) { return Value(fold(op, value_of(x).value(), here())); }, "x"_a);
  }
  for (const auto& [name, sum] :
       {std::pair{"_inclusive_sum", inclusive_sum}, {"_exclusive_sum", exclusive_sum}}) {
    module.def((group + name).c_str(),
               [=](nb::handle x) { return Value(sum(value_of(x).value(), here())); }, "x"_a);
  }
}

void bind_combinations(nb::module_& module, const std::string& group, auto reduce,
                       auto inclusive_scan, auto exclusive_scan) {
  for (const auto& [name, expand] :
       {std::pair{"_reduce", reduce}, {"_inclusive_scan", inclusive_scan}}) {
    module.def((group + name).c_str(),
               [=](nb::handle x, const nb::callable& combine) {
                 const Record record(x);
                 return record.with(expand(record.fields, record.combining(combine), here()));
               },
               "x"_a, "combine"_a);
  }
  module.def((group + "_exclusive_scan").c_str(),
             [=](nb::handle x, nb::handle identity, const nb::callable& combine) {
               const Record record(x);
               return record.with(exclusive_scan(record.fields, record.fields_of(identity),
                                                 record.combining(combine), here()));
             },
             "x"_a, "identity"_a, "combine"_a);
}

void bind_team(nb::module_& module) {
  nb::enum_<Unrolling>(module, "Unrolling", "A scan that is not unrolled takes fewer registers.")
      .value("FULL", Unrolling::Full)
      .value("NONE", Unrolling::None);
  using Self = const Team&;
  nb::class_<Team>(module, "Team",
                   "A unit's team, when the cube is divided into teams of one size.")
      .def(
          "__init__",
          [](Team* self, const Scope& s, int size, int pitch, bool spans_cluster) {
            new (self) Team(s, size, {pitch, spans_cluster}, here());
          },
          "s"_a, "size"_a, nb::kw_only(), "pitch"_a = 1, "spans_cluster"_a = false)
      .def_prop_ro("size", &Team::size)
      .def_prop_ro("per_cube", &Team::per_cube)
      .def_prop_ro("planes", &Team::planes)
      .def("member", [](Self self) { return self.member(); })
      .def("pos", [](Self self) { return self.pos(); })
      .def("plane", [](Self self) { return self.plane(); })
      .def("in_plane", &Team::in_plane)
      .def(
          "sum", [](Self self, const Value& x) { return self.sum(x, here()); }, "x"_a)
      .def(
          "min", [](Self self, const Value& x) { return self.min(x, here()); }, "x"_a)
      .def(
          "max", [](Self self, const Value& x) { return self.max(x, here()); }, "x"_a)
      .def(
          "reduce",
          [](Self self, nb::handle x, const nb::callable& combine) {
            const Record record(x);
            return record.with(self.reduce(record.fields, record.combining(combine), here()));
          },
          "x"_a, "combine"_a, "Only member 0 gets the result.")
      .def(
          "all_reduce",
          [](Self self, nb::handle x, const nb::callable& combine,
             const std::optional<nb::callable>& in_plane) {
            const Record record(x);
            const detail::Combine join = record.combining(combine);
            if (!in_plane) {
              return record.with(self.all_reduce(record.fields, join, here()));
            }
            const auto stage = [&](Team part, const Fields& own) {
              return record.fields_of(call_back(*in_plane, std::move(part), record.with(own)));
            };
            return record.with(self.all_reduce(record.fields, join, stage, here()));
          },
          "x"_a, "combine"_a, "in_plane"_a = nb::none(),
          "`in_plane(team, x)` does each stage within a plane.")
      .def(
          "scan",
          [](Self self, nb::handle x, nb::handle identity, const nb::callable& combine,
             Unrolling unrolling) {
            const Record record(x);
            const auto [before, total] = self.scan<Fields>(
                record.fields, {record.fields_of(identity), record.combining(combine)}, unrolling,
                here());
            return nb::make_tuple(record.with(before), record.with(total));
          },
          "x"_a, "identity"_a, "combine"_a, "unrolling"_a = Unrolling::Full,
          "The total of the earlier members, and of them all.");
}

/// A `PlaneTotals` of records, with the Python objects that its monoid points to.
class RecordTotals {
public:
  RecordTotals(const Team& team, nb::object identity, nb::callable combine, int slots)
      : identity_(std::move(identity)), combine_(std::move(combine)), record_(identity_),
        totals_(team, {record_.fields, joining()}, slots) {}
  RecordTotals(const RecordTotals&) = delete;
  RecordTotals& operator=(const RecordTotals&) = delete;
  ~RecordTotals() = default;

  void post(const Int& slot, nb::handle total) const {
    const Attribution attribution(current_scope().builder(), here());
    totals_.post(slot, record_.fields_of(total));
  }
  [[nodiscard]] nb::tuple scan(const Int& slot, Unrolling unrolling) const {
    const Attribution attribution(current_scope().builder(), here());
    return pair_of(totals_.scan(slot, unrolling));
  }
  [[nodiscard]] nb::tuple exchange(nb::handle total, Unrolling unrolling) const {
    const Attribution attribution(current_scope().builder(), here());
    return pair_of(totals_.exchange(record_.fields_of(total), unrolling));
  }

private:
  [[nodiscard]] detail::Combine joining() const {
    return [join = record_.combining(combine_)](const Fields& earlier, const Fields& later) {
      const Attribution own_lines(current_scope().builder(), {});
      return join(earlier, later);
    };
  }
  [[nodiscard]] nb::tuple pair_of(const Scanned<Fields>& scanned) const {
    return nb::make_tuple(record_.with(scanned.before), record_.with(scanned.total));
  }

  nb::object identity_;
  nb::callable combine_;
  Record record_;
  PlaneTotals<Fields> totals_;
};

void bind_plane_totals(nb::module_& module) {
  const auto unrolling = "unrolling"_a = Unrolling::Full;
  nb::class_<RecordTotals>(module, "PlaneTotals", "The half of a team's scan that crosses planes.")
      .def(
          "__init__",
          [](RecordTotals* self, const Team& team, nb::object identity, nb::callable combine,
             int slots) {
            const Attribution attribution(current_scope().builder(), here());
            new (self) RecordTotals(team, std::move(identity), std::move(combine), slots);
          },
          "team"_a, "identity"_a, "combine"_a, "slots"_a = 1)
      .def(
          "post",
          [](const RecordTotals& self, nb::handle slot, nb::handle total) {
            self.post(from<Int>(slot), total);
          },
          "slot"_a, "total"_a, "Stores the value of each plane's first member.")
      .def(
          "scan",
          [](const RecordTotals& self, nb::handle slot, Unrolling how) {
            return self.scan(from<Int>(slot), how);
          },
          "slot"_a, unrolling,
          "The total of the earlier planes, and of them all. A barrier must follow the posts.")
      .def("exchange", &RecordTotals::exchange, "total"_a, unrolling,
           "Posts to slot 0 and scans it, with the barriers that this needs.");
}

} // namespace

Record::Record(nb::handle given) : like(given) {
  for (const nb::handle leaf : from_package("_slots", "leaves")(given)) {
    fields.push_back(value_of(leaf).value());
  }
}

nb::any Record::with(const Fields& others) const {
  return nb::borrow<nb::any>(from_package("_slots", "rebuilt")(
      like, nb::iter(nb::cast(std::vector<Value>(others.begin(), others.end())))));
}

Fields Record::fields_of(nb::handle other) const {
  Fields own = Record(other).fields;
  if (own.size() != fields.size()) {
    refuse(other, fmt::format("{} values, like the others", fields.size()));
  }
  return own;
}

detail::Combine Record::combining(nb::handle function) const {
  return [this, function](const Fields& earlier, const Fields& later) {
    const nb::object joined = call_back(function, with(earlier), with(later));
    Fields own = Record(joined).fields;
    if (own.size() != fields.size()) {
      refuse(joined, fmt::format("a function that gives {} values", fields.size()));
    }
    return own;
  };
}

void bind_collectives(nb::module_& module) {
  using namespace detail;
  bind_folds(module, "plane", expand_plane_fold, expand_plane_inclusive_sum,
             expand_plane_exclusive_sum);
  bind_folds(module, "cube", expand_cube_fold, expand_cube_inclusive_sum,
             expand_cube_exclusive_sum);
  bind_combinations(module, "plane", expand_plane_reduce, expand_plane_inclusive_scan,
                    expand_plane_exclusive_scan);
  bind_combinations(module, "cube", expand_cube_reduce, expand_cube_inclusive_scan,
                    expand_cube_exclusive_scan);
  for (const auto& [name, op] : {std::pair{"plane_shuffle", Op::Shuffle},
                                 {"plane_broadcast", Op::Shuffle},
                                 {"plane_shuffle_xor", Op::ShuffleXor},
                                 {"plane_shuffle_up", Op::ShuffleUp},
                                 {"plane_shuffle_down", Op::ShuffleDown}}) {
    module.def(name, [op](nb::handle x, Index amount) {
      const Record record(x);
      return record.with(expand_shuffle(op, record.fields, amount));
    });
  }
  module.def("plane_ballot", [](Bool test) { return plane_ballot(test, here()); }, "condition"_a);
  module.def("plane_all", [](Bool test) { return plane_all(test, here()); }, "condition"_a);
  module.def("plane_any", [](Bool test) { return plane_any(test, here()); }, "condition"_a);
  bind_team(module);
  bind_plane_totals(module);
}

} // namespace kiln::python
