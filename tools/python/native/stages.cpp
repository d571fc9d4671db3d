// Rings of stages in shared memory, and the sums that their tiles are multiplied into. Each member
// is the C++ one without its `expand_` and its scope.
#include "language.hpp"

#include <kiln/tensor_cores.hpp>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

namespace kiln::python {
namespace {

using ScopeRef = const Scope&;
using ConfigRef = const StageMemoryConfig&;

/// Stands for a `StageMemory`'s template argument.
enum class Tiling : std::uint8_t { Strided, Contiguous };

auto with_layout(Tiling tiling, const auto& use) {
  return tiling == Tiling::Strided ? use(StridedTiling{}) : use(ContiguousTiling{});
}

struct AnyStageMemory {
  std::variant<StageMemory<StridedTiling>, StageMemory<ContiguousTiling>> own;
};

std::optional<std::string> rule_of(const std::optional<InvalidConfigError>& refusal) {
  return refusal ? std::optional<std::string>(refusal->what()) : std::nullopt;
}

void bind_stage_config(nb::module_& module) {
  using Config = StageMemoryConfig;
  nb::class_<Config>(module, "StageMemoryConfig", "A ring of stages for one matrix.")
      .def(
          "__init__",
          [](Config* self, AnyDType dtype, int rows, int columns, int tile_rows, int tile_columns,
             MatrixOrder order, Swizzle swizzle, int stages, int padding, int vector_size) {
            new (self) Config{dtype.value, rows,    columns, tile_rows, tile_columns,
                              order,       swizzle, stages,  padding,   vector_size};
          },
          "dtype"_a, "rows"_a, "columns"_a, "tile_rows"_a, "tile_columns"_a, nb::kw_only(),
          "order"_a = MatrixOrder::RowMajor, "swizzle"_a = Swizzle::Bytes128, "stages"_a = 1,
          "padding"_a = 0, "vector_size"_a = 0)
      .def_prop_ro("bytes", &Config::bytes, "The size of a `StageMemory`'s whole ring.");
}

void bind_stage_memory(nb::module_& module) {
  nb::enum_<Tiling>(module, "Tiling", "Where the tiles of a stage lie.")
      .value("STRIDED", Tiling::Strided)
      .value("CONTIGUOUS", Tiling::Contiguous);
  using Self = const AnyStageMemory&;
  const auto tiling = "tiling"_a = Tiling::Strided;
  nb::class_<AnyStageMemory>(module, "StageMemory", "The shared memory of a ring of stages.")
      .def(
          "__init__",
          [](AnyStageMemory* self, ScopeRef s, ConfigRef config, Tiling how,
             const std::string& name) {
            with_layout(how, [&]<class Layout>(Layout /*layout*/) {
              new (self) AnyStageMemory{StageMemory<Layout>(s, config, name, here())};
            });
          },
          "s"_a, "config"_a, tiling, "name"_a = "")
      .def_static(
          "check",
          [](ConfigRef config, Tiling how) {
            return with_layout(how, [&](auto layout) { return rule_of(layout.check(config)); });
          },
          "config"_a, tiling, "The rule that it breaks, if any. This needs no kernel.")
      .def("memory",
           [](Self self) { return std::visit([](auto& own) { return own.memory(); }, self.own); })
      .def(
          "get_tile",
          [](Self self, Index stage, const Coords2d& at) {
            return std::visit(
                [&](auto& own) { return own.expand_get_tile(current_scope(), stage, at); },
                self.own);
          },
          "stage"_a, "position"_a = nb::make_tuple(0, 0), "The position counts tiles.");
}

void bind_bias(nb::module_& module) {
  using Stage = const BiasStageMemory&;
  nb::class_<BiasStageMemory>(module, "BiasStageMemory", "One row that all of a tile's rows share.")
      .def(
          "__init__",
          [](BiasStageMemory* self, ScopeRef s, ConfigRef config, const std::string& name) {
            new (self) BiasStageMemory(s, config, name, here());
          },
          "s"_a, "config"_a, "name"_a = "")
      .def_static(
          "check", [](ConfigRef config) { return rule_of(BiasTilingLayout::check(config)); },
          "config"_a, "The rule that it breaks, if any. This needs no kernel.")
      .def("memory", [](Stage self) { return self.memory(); })
      .def(
          "get_tile",
          [](Stage self, const Coords2d& at) {
            return BiasTilingLayout::expand_get_tile(current_scope(), self, at, self.config());
          },
          "position"_a);
  nb::class_<BiasReader>(module, "BiasReader", "Starts to load a `BiasStageMemory`'s row.")
      .def(
          "__init__",
          [](BiasReader* self, Scope& s, Stage stage, const In<Number>& bias, Index first,
             nb::handle row_start, std::optional<std::tuple<nb::handle, nb::handle, int>> team) {
            BiasReaderOptions options;
            if (!row_start.is_none()) {
              options.row_start.emplace(from<Int>(row_start));
            }
            if (team) {
              const auto& [tile, unit, units] = *team;
              options.team.emplace(BiasTeam{from<Int>(tile), from<Int>(unit), units});
            }
            new (self) BiasReader(s, stage, bias, first, options);
          },
          "s"_a, "stage"_a, "bias"_a, "first"_a, nb::kw_only(), "row_start"_a = nb::none(),
          "team"_a = nb::none(), "A team is (tile, unit, units).")
      .def(
          "store", [](const BiasReader& self) { self.expand_store(current_scope(), here()); },
          "Other units see the row after a barrier.");
}

/// Empty for None.
TileSum::RunFunction<Number> finishing(const std::optional<nb::callable>& finish) {
  if (!finish) {
    return {};
  }
  return [&finish](const Number& run, const Int& row, const Int& column) {
    return value_of(call_back(*finish, run, row, column));
  };
}

void bind_tile_sum(nb::module_& module) {
  nb::enum_<TileTeam>(module, "TileTeam", "The units that hold a `TileSum`.")
      .value("PLANE", TileTeam::Plane)
      .value("WARPGROUP", TileTeam::Warpgroup);
  using Self = const TileSum&;
  using Matrix = const StridedTile&;
  using Fragments = std::vector<Value>;
  using Finish = const std::optional<nb::callable>&;
  nb::class_<TileSum>(module, "TileSum", "A matrix in registers. It starts with no values.")
      .def(
          "__init__",
          [](TileSum* self, ScopeRef s, TileTeam team, AnyDType dtype, int rows, int columns) {
            new (self) TileSum(s, team, dtype.value, rows, columns, here());
          },
          "s"_a, "team"_a, "dtype"_a, "rows"_a, "columns"_a)
      .def("clear", [](Self self) { self.expand_clear(current_scope(), here()); })
      .def(
          "multiply",
          [](Self self, Matrix a, Matrix b, Condition adds) {
            self.expand_multiply(current_scope(), a, b, adds, here());
          },
          "a"_a, "b"_a, "adds"_a = true, "Adds a [rows, k] times b [columns, k] transposed.")
      .def(
          "multiply",
          [](Self self, const Fragments& a, Matrix b, Condition adds) {
            self.expand_multiply(current_scope(), a, b, adds, here());
          },
          "a"_a, "b"_a, "adds"_a = true, "The same, with the fragments of a.")
      .def(
          "multiply",
          [](Self self, const Fragments& a, const Fragments& b) {
            self.expand_multiply(current_scope(), {a, b}, here());
          },
          "a"_a, "b"_a, "Adds the product of what `load_factors` gave.")
      .def(
          "load_factors",
          [](Self self, Matrix a, Matrix b) {
            const TileFragments own = self.expand_load_factors(current_scope(), a, b, here());
            return std::pair{own.a, own.b};
          },
          "a"_a, "b"_a, "A plane's fragments of two tiles, whose k is 32 bytes.")
      .def(
          "wait",
          [](Self self, int pending) { self.expand_wait(current_scope(), pending, here()); },
          "pending"_a = 0)
      .def(
          "add", [](Self self, Self other) { self.expand_add(current_scope(), other, here()); },
          "other"_a)
      .def(
          "for_each",
          [](Self self, const nb::callable& visit, int lanes, Finish finish) {
            self.expand_for_each(
                current_scope(), lanes, finishing(finish),
                [&](const auto&... run) { call_back(visit, run...); }, here());
          },
          "visit"_a, "lanes"_a = 2, "finish"_a = nb::none(),
          "Calls `visit(run, row, column)` for each run, after `finish` has had its pairs.")
      .def(
          "store",
          [](Self self, Matrix to, int first_column, Finish finish) {
            self.expand_store(current_scope(), to, first_column, finishing(finish), here());
          },
          "to"_a, "first_column"_a = 0, "finish"_a = nb::none());
}

} // namespace

void bind_stages(nb::module_& module) {
  bind_stage_config(module);
  bind_stage_memory(module);
  bind_bias(module);
  bind_tile_sum(module);
}

} // namespace kiln::python
