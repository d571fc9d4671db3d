// Tiles, their products, and pipelines.
#include "language.hpp"

#include <nanobind/stl/function.h>

namespace kiln::python {

using detail::TileMemory;
using detail::TileOperand;
using detail::TilePlace;

template <> struct From<detail::Factor> {
  static constexpr auto name = nb::detail::const_name("SharedTile | Tile | Accumulator");
  static detail::Factor convert(nb::handle given) {
    return nb::isinstance<SharedTile>(given)
               ? detail::Factor(nb::cast<const SharedTile&>(given), here())
               : detail::Factor(tile_of(given), here());
  }
};

/// Each is a tuple of coordinates, or what `feed.at` or `gathered` gave.
template <> struct From<Corners> {
  static constexpr auto name = nb::detail::const_name("collections.abc.Sequence[object]");
  static Corners convert(nb::handle given) {
    if (!is_list(given)) {
      refuse(given, "a tuple with a corner for each feed");
    }
    Corners corners;
    for (const nb::handle one : given) {
      corners.push_back(nb::isinstance<Corner>(one) ? nb::cast<Corner>(one)
                                                    : Corner(from<Coords>(one)));
    }
    return corners;
  }
};

namespace {

using detail::Factor;
using Buffer = detail::Buffer<Number>;
using ScopeRef = const Scope&;

nb::tuple extents_of(TileShape shape) {
  return shape.rank == 1 ? nb::make_tuple(shape.columns)
                         : nb::make_tuple(shape.rows, shape.columns);
}

/// A reduction or a scan of a tile, or of a tuple of them together.
auto combining(auto expand) {
  return [expand](nb::handle tiles, int axis, const nb::callable& combine) {
    const auto packed = [&](const auto& all) {
      return nb::borrow<nb::any>(from_package("_slots", "rebuilt")(tiles, nb::iter(nb::cast(all))));
    };
    const auto join = [&](const detail::Fields& earlier, const detail::Fields& later) {
      const auto values = [&](const detail::Fields& own) {
        return packed(std::vector<Value>(own.begin(), own.end()));
      };
      const nb::object joined = call_back(combine, values(earlier), values(later));
      detail::Fields fields = Record(joined).fields;
      if (fields.size() != earlier.size()) {
        refuse(joined, "a function that gives a value for each tile");
      }
      return fields;
    };
    return packed(
        expand(from<List<TileOperand>>(from_package("_slots", "leaves")(tiles)), axis, join));
  };
}

template <class Class> void bind_tile_methods(Class& type) {
  using Self = const typename Class::Type&;
  bind_operators(type);
  for (const auto& [name, along] : {std::pair{"sum", &Tile::sum},
                                    {"min", &Tile::min},
                                    {"max", &Tile::max},
                                    {"cumsum", &Tile::cumsum}}) {
    type.def(
        name, [along](Self self, int axis) { return (self.get(here()).*along)(axis, here()); },
        "axis"_a);
  }
  type.def_prop_ro("shape", [](Self self) { return extents_of(self.shape()); })
      .def_prop_ro("dtype", [](Self self) { return self.dtype(); })
      .def_prop_ro("T", [](Self self) { return self.get(here()).transposed(here()); })
      .def(
          "item", [](Self self) { return self.get(here()).item(here()); },
          "The element of a tile that has only one.");
}

void bind_tile(nb::module_& module) {
  nb::class_<Tile> tile(module, "Tile",
                        "A matrix or a row that a team of units holds in registers.");
  bind_tile_methods(tile);
  nb::class_<SharedTile>(module, "SharedTile", "A tile in shared memory, as a product takes it.")
      .def_prop_ro("shape", [](const SharedTile& self) { return extents_of(self.shape()); })
      .def_prop_ro("dtype", &SharedTile::dtype)
      .def_prop_ro("T", &SharedTile::transposed)
      .def(
          "load",
          [](const SharedTile& self, nb::handle like) {
            return like.is_none() ? load(self, here()) : load_like(tile_of(like), self, here());
          },
          "like"_a = nb::none(), "A copy in registers.")
      .def(
          "load_row",
          [](const SharedTile& self, nb::handle like, int row) {
            return load_row(tile_of(like), self, row, here());
          },
          "like"_a, "row"_a, "One row, in the layout of each row of `like`.")
      .def("memory", [](const SharedTile& self) { return self.memory(here()); });
  module.def("share", [](nb::handle x) { return share(tile_of(x), here()); }, "tile"_a);
  module.def(
      "full",
      [](ScopeRef s, TileShape shape, Scalar value, AnyDType dtype) {
        return full(s, shape, value, dtype.value, here());
      },
      "s"_a, "shape"_a, "value"_a, "dtype"_a);
  module.def(
      "full_like",
      [](nb::handle like, AnyOperand value) { return full_like(tile_of(like), value); }, "like"_a,
      "value"_a);
  module.def(
      "row_indices", [](ScopeRef s, std::int64_t count) { return row_indices(s, count, here()); },
      "s"_a, "count"_a);
  module.def(
      "column_indices",
      [](ScopeRef s, std::int64_t count) { return column_indices(s, count, here()); }, "s"_a,
      "count"_a);
  module.def(
      "convert",
      [](nb::handle x, nb::handle like) { return convert(tile_of(x), tile_of(like), here()); },
      "x"_a, "like"_a);
  module.def("reduce", combining(detail::reduce_tiles), "tiles"_a, "axis"_a, "combine"_a);
  module.def("scan", combining(detail::scan_tiles), "tiles"_a, "axis"_a, "combine"_a);
  const auto on_elements = [](nb::handle function, const detail::Fields& elements) {
    return call_back(function, *nb::cast(std::vector<Value>(elements.begin(), elements.end())));
  };
  module.def(
      "map_elements",
      [=](const nb::callable& function, const nb::args& tiles) {
        return detail::map_elements(from<List<TileOperand>>(tiles), [&](const detail::Fields& all) {
          return value_of(on_elements(function, all)).value();
        });
      },
      "function"_a, "tiles"_a, "The tile of `function(*elements)`, which is unit-level code.");
  module.def(
      "for_each",
      [=](const nb::callable& function, const nb::args& tiles) {
        detail::visit_elements(from<List<TileOperand>>(tiles),
                               [&](const detail::Fields& all) { on_elements(function, all); });
      },
      "function"_a, "tiles"_a, "Has one unit run `function(*elements)` for each position.");
  module.def(
      "with_team",
      [](const Team& team, const nb::callable& body) {
        with_team(team, [&] { call_back(body); }, here());
      },
      "team"_a, "body"_a);
}

void bind_runs(nb::module_& module) {
  const auto tiles_of = [](const nb::args& given) {
    std::vector<Tile> tiles;
    for (const nb::handle one : given) {
      tiles.push_back(tile_of(one));
    }
    return tiles;
  };
  const auto on_runs = [](nb::handle function, std::span<const Value> runs, const Int& row,
                          const Int& column) {
    return call_back(function, nb::tuple(nb::cast(std::vector(runs.begin(), runs.end()))), row,
                     column);
  };
  module.def(
      "map_runs",
      [=](const nb::callable& function, const nb::args& tiles) {
        return map_runs(
            tiles_of(tiles),
            [&](const auto&... all) { return value_of(on_runs(function, all...)); }, here());
      },
      "function"_a, "tiles"_a,
      "The tile of `function(runs, row, column)`, with a run of each tile.");
  module.def(
      "for_each_run",
      [=](const nb::callable& function, const nb::args& tiles) {
        for_each_run(
            tiles_of(tiles), [&](const auto&... all) { on_runs(function, all...); }, here());
      },
      "function"_a, "tiles"_a, "Has one unit run `function(runs, row, column)` for each run.");
}

void bind_tile_memory(nb::module_& module) {
  nb::class_<Box>(module, "Box", "A part of a tensor, which may hang over any edge.")
      .def(nb::init<Coords, TileShape, Coords>(), "corner"_a, "shape"_a, "ends"_a = nb::tuple());
  module.def(
      "load",
      [](const TileMemory& from, const Box& box, AnyOperand fill) { return load(from, box, fill); },
      "memory"_a, "box"_a, "fill"_a = 0);
  module.def(
      "load_like",
      [](nb::handle like, const TileMemory& from, const TilePlace& place, AnyOperand fill) {
        return load_like(tile_of(like), from, place, fill);
      },
      "like"_a, "memory"_a, "place"_a, "fill"_a = 0);
  module.def("gather", gather, "memory"_a, "box"_a, "rows"_a, "fill"_a = 0);
  module.def(
      "store",
      [](const TileMemory& to, const TilePlace& place, nb::handle tile) {
        store(to, place, tile_of(tile), here());
      },
      "memory"_a, "place"_a, "tile"_a);
  module.def(
      "store_final",
      [](const TileMemory& to, const TilePlace& place, nb::handle tile, Condition is_streamed) {
        store_final(to, place, tile_of(tile), is_streamed);
      },
      "memory"_a, "place"_a, "tile"_a, "is_streamed"_a = false);
}

void bind_accumulator(nb::module_& module) {
  using Self = const Accumulator&;
  nb::enum_<DotInstruction>(module, "DotInstruction",
                            "A product's instructions, the fastest first.")
      .value("WGMMA", DotInstruction::Wgmma)
      .value("MMA", DotInstruction::Mma)
      .value("FMA", DotInstruction::Fma);
  const auto tf32 = "tf32"_a = false;
  const auto fastest = "fastest"_a = DotInstruction::Wgmma;
  nb::class_<Accumulator> sum(module, "Accumulator",
                              "A tile variable that the tensor cores add to.");
  bind_tile_methods(sum);
  for (const char* name : {"add", "sub", "mul", "truediv"}) {
    sum.def(
        fmt::format("__i{}__", name).c_str(),
        [plain = fmt::format("__{}__", name)](nb::handle self, nb::handle other) {
          nb::cast<Self>(self).set(from<TileOperand>(self.attr(plain.c_str())(other)));
          return nb::borrow(self);
        },
        signature(fmt::format("def __i{}__(self, other: object, /) -> Accumulator", name)));
  }
  sum.def(
         "__init__",
         [](Accumulator* self, ScopeRef s, AnyDType dtype, TileShape shape, bool cuts,
            DotInstruction first) {
           new (self) Accumulator(s, dtype.value, shape, {cuts, first}, here());
         },
         "s"_a, "dtype"_a, "shape"_a, nb::kw_only(), tf32, fastest)
      .def(
          "__init__",
          [](Accumulator* self, const Tile& initial, bool cuts, DotInstruction first) {
            new (self) Accumulator(initial, {cuts, first}, here());
          },
          "initial"_a, nb::kw_only(), tf32, fastest)
      .def("add_dot", &Accumulator::add_dot, "a"_a, "b"_a,
           "Adds a [m, k] times b [n, k] transposed.")
      .def("add_dot_async", &Accumulator::add_dot_async, "a"_a, "b"_a)
      .def("get", [](Self self) { return self.get(here()); })
      .def("set", &Accumulator::set, "value"_a)
      .def(
          "per_row", [](Self self, Scalar value) { return self.per_row(value, here()); },
          "value"_a);
  module.def(
      "dot",
      [](const Factor& a, const Factor& b, bool cuts, DotInstruction first) {
        return dot(a, b, {cuts, first});
      },
      "a"_a, "b"_a, nb::kw_only(), tf32, fastest);
  module.def(
      "dot_async",
      [](const Factor& a, const Factor& b, bool cuts, DotInstruction first) {
        return dot_async(a, b, {cuts, first});
      },
      "a"_a, "b"_a, nb::kw_only(), tf32, fastest);
  module.def(
      "has_tensor_cores",
      [](const Target& target, AnyDType factors, bool cuts, DotInstruction first) {
        return has_tensor_cores(target, factors.value, {cuts, first});
      },
      "target"_a, "factors"_a, nb::kw_only(), tf32, fastest);
  module.def("sum_dtype", [](AnyDType factors) { return sum_dtype(factors.value); }, "factors"_a);
}

void bind_pipeline(nb::module_& module) {
  nb::class_<Corner>(module, "Corner", "Where a feed's next box starts.")
      .def_static(
          "gathered",
          [](const nb::callable& locate) {
            return Corner::gathered([locate](const Int& row, const Int& column) {
              const nb::object found = call_back(locate, row, column);
              return GuardedOffset{from<Int>(nb::object(found[0])),
                                   from<Bool>(nb::object(found[1]))};
            });
          },
          "locate"_a, "`locate(row, column)` gives a subscript, and whether that is inside.");
  nb::class_<Feed>(module, "Feed", "A tensor that a pipeline fetches boxes of one shape from.")
      .def(
          "__init__",
          [](Feed* self, const kiln::In<Number>& tensor, TileShape shape, std::optional<int> stages,
             bool is_shared, bool skips, CacheHint hint, const std::vector<WindowAxis>& window) {
            new (self) Feed(tensor, shape, {stages, is_shared, skips, hint, window}, here());
          },
          "tensor"_a, "shape"_a, nb::kw_only(), "stages"_a = nb::none(),
          "is_shared_in_cluster"_a = false, "skips_outer_rows"_a = false,
          "hint"_a = CacheHint::Default, "window"_a = nb::tuple())
      .def("at", &Feed::at, "corner"_a, "ends"_a = nb::tuple(), "A corner that names this feed.");

  // The class `kiln.Pipeline` makes loops of these.
  using Self = const Pipeline&;
  const auto consuming = [](nb::handle body) {
    return [body](const Int& counter, const auto&... tiles) {
      call_python(body, counter, nb::make_tuple(tiles...));
    };
  };
  nb::class_<Pipeline>(module, "_Pipeline")
      .def("__init__", [](Pipeline* self, ScopeRef s, const std::vector<Feed>& feeds,
                          int stages) { new (self) Pipeline(s, {stages}, feeds); })
      .def("steps",
           [consuming](Self self, const Range& steps, const nb::callable& fetch,
                       const nb::callable& body) {
             self.for_each(
                 steps, [&](const Int& i) { return from<Corners>(call_back(fetch, i)); },
                 consuming(body), here());
           })
      .def("step",
           [consuming](Self self, const Corners& corners, const nb::callable& body) {
             self.fetch(corners, consuming(body), here());
           })
      .def("tiles", [](Self self, const detail::Buffer<Number>& tensor, TileShape shape,
                       const nb::callable& body) {
        self.for_each_tile(
            tensor, shape,
            [&](const std::vector<Int>& batch, const Int& row, const Int& column) {
              call_python(body, batch, row, column);
            },
            here());
      });
}

} // namespace

bool is_tile(nb::handle given) {
  return nb::isinstance<Tile>(given) || nb::isinstance<Accumulator>(given);
}

Tile tile_of(nb::handle given) {
  if (!is_tile(given)) {
    refuse(given, "a tile");
  }
  return nb::isinstance<Tile>(given) ? nb::cast<Tile>(given)
                                     : nb::cast<const Accumulator&>(given).get(here());
}

TileShape From<TileShape>::convert(nb::handle given) {
  const Dims extents = from<Dims>(given);
  if (extents.size() == 2) {
    return {{extents[0], extents[1]}, here()};
  }
  return extents.size() == 1 ? TileShape({extents[0]}, here()) : TileShape({}, here());
}

TileOperand From<TileOperand>::convert(nb::handle given) {
  return is_tile(given) ? TileOperand(tile_of(given), here())
                        : TileOperand(from<AnyOperand>(given), here());
}

TileMemory From<TileMemory>::convert(nb::handle given) {
  return nb::isinstance<Buffer>(given) ? TileMemory(nb::cast<const Buffer&>(given))
                                       : TileMemory(view_of(given));
}

TilePlace From<TilePlace>::convert(nb::handle given) {
  return nb::isinstance<Box>(given) ? TilePlace(nb::cast<const Box&>(given))
                                    : TilePlace(from<Coords>(given));
}

void bind_tiles(nb::module_& module) {
  bind_tile(module);
  bind_runs(module);
  bind_tile_memory(module);
  bind_accumulator(module);
  bind_pipeline(module);
}

} // namespace kiln::python
