// The instructions under the tiles: copies, barriers, fragments and warpgroups.
#include "borrower.hpp"
#include "language.hpp"

#include <kiln/tensor_cores.hpp>

#include <nanobind/stl/tuple.h>

namespace kiln::python {

template <> struct From<detail::AnyPlace> {
  static constexpr auto name = nb::detail::const_name("Place");
  static detail::AnyPlace convert(nb::handle given) {
    if (!nb::isinstance<detail::Element>(given)) {
      refuse(given, "a place, such as array.at(i)");
    }
    return Place<Number>(nb::cast<detail::Element>(given));
  }
};

namespace {

using Buffer = detail::Buffer<Number>;
using detail::AnyPlace;
using ScopeRef = const Scope&;

void bind_barriers(nb::module_& module) {
  using Self = const Mbarrier&;
  nb::class_<Mbarrier>(module, "Mbarrier", "A counter of arrivals and bytes in shared memory.")
      .def("arrive", [](Self self) { self.arrive(here()); })
      .def(
          "arrive_expecting",
          [](Self self, Index bytes) {
            bytes.value() == nullptr
                ? self.arrive_expecting(bytes.literal().as<std::int64_t>(), here())
                : self.arrive_expecting(Int(*bytes.value()), here());
          },
          "bytes"_a)
      .def("wait", &Mbarrier::wait, "phase"_a)
      .def("of_cube", &Mbarrier::of_cube, "cube"_a);
  nb::class_<Mbarriers>(module, "Mbarriers", "Some mbarriers. Pass a barrier before using them.")
      .def(
          "__init__",
          [](Mbarriers* self, ScopeRef s, int count, int arrivals, const std::string& name) {
            new (self) Mbarriers(s, count, arrivals, name, here());
          },
          "s"_a, "count"_a, "arrivals"_a, "name"_a = "")
      .def("__getitem__", &Mbarriers::operator[]);
  module.def("named_barrier", named_barrier, "s"_a, "number"_a, "units"_a);
  module.def("named_arrive", named_arrive, "s"_a, "number"_a, "units"_a);
  for (const auto& [name, statement] : {std::pair{"await_previous_launch", &await_previous_launch},
                                        {"allow_next_launch", &allow_next_launch},
                                        {"commit_copies", &commit_copies},
                                        {"commit_stores", &commit_stores},
                                        {"proxy_fence", &proxy_fence},
                                        {"wgmma_commit", &wgmma_commit}}) {
    module.def(name, [statement](ScopeRef s) { statement(s, here()); }, "s"_a);
  }
}

void bind_copies(nb::module_& module) {
  const auto hint = "hint"_a = CacheHint::Default;
  const auto swizzle = "swizzle"_a = Swizzle::None;
  module.def("copy_async", copy_async<Number>, "to"_a, "tensor"_a, "index"_a, "reads"_a = true,
             hint);
  module.def(
      "wait_for_copies", [](ScopeRef s, int pending) { wait_for_copies(s, pending, here()); },
      "s"_a, "pending"_a = 0);
  module.def("bulk_load", bulk_load<Number>, "to"_a, "tensor"_a, "index"_a, "count"_a, "done"_a,
             hint);
  module.def("bulk_store", bulk_store<Number>, "tensor"_a, "index"_a, "source"_a, "count"_a, hint);
  nb::enum_<StoreProgress>(module, "StoreProgress")
      .value("WRITTEN", StoreProgress::Written)
      .value("READ", StoreProgress::Read);
  module.def(
      "wait_for_stores",
      [](ScopeRef s, StoreProgress until, int pending) {
        wait_for_stores(s, until, pending, here());
      },
      "s"_a, "until"_a, "pending"_a = 0);

  using Corner = const List<Index>&;
  using Map = const TensorMap&;
  nb::class_<TensorMap>(module, "TensorMap",
                        "A tensor, and the shape of the boxes that TMA copies.")
      .def(
          "__init__",
          [](TensorMap* self, const Buffer& tensor, const std::vector<std::int64_t>& box,
             Swizzle own) { new (self) TensorMap(tensor, box, own, here()); },
          "tensor"_a, "box"_a, swizzle)
      .def_static(
          "remainder",
          [](const Buffer& tensor, const std::vector<std::int64_t>& box, Swizzle own) {
            return TensorMap::remainder(tensor, box, own, here());
          },
          "tensor"_a, "box"_a, swizzle,
          "A map that loads only the rows which the last box has inside.")
      .def_prop_ro("box_bytes", &TensorMap::box_bytes)
      .def(
          "load",
          [](Map self, const AnyPlace& to, Corner at, const Mbarrier& done, CacheHint how) {
            self.load(to, at, done, how);
          },
          "to"_a, "corner"_a, "done"_a, hint)
      .def(
          "multicast",
          [](Map self, const AnyPlace& to, Corner at, const Mbarrier& done, Index cubes,
             CacheHint how) { self.multicast(to, at, done, cubes, how); },
          "to"_a, "corner"_a, "done"_a, "cubes"_a, hint)
      .def(
          "store",
          [](Map self, const AnyPlace& source, Corner at, CacheHint how) {
            self.store(source, at, how);
          },
          "source"_a, "corner"_a, hint)
      .def(
          "add",
          [](Map self, const AnyPlace& source, Corner at, CacheHint how) {
            self.add(source, at, how);
          },
          "source"_a, "corner"_a, hint);
  for (const auto& [name, allows] :
       {std::pair{"allows_tma_load", &allows_tma_load}, {"allows_tma_store", &allows_tma_store}}) {
    module.def(name, [allows](const TensorObject& x) { return allows(x.tensor); }, "tensor"_a);
  }
}

void bind_windows(nb::module_& module) {
  using std::int64_t;
  using Corner = const List<Index>&;
  const auto hint = "hint"_a = CacheHint::Default;
  nb::class_<WindowAxis>(module, "WindowAxis", "How a filter slides along one axis.")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t, int64_t>(), "filter"_a = 1, "stride"_a = 1,
           "dilation"_a = 1, "padding_before"_a = 0, "padding_after"_a = 0);
  nb::class_<Im2colMap>(module, "Im2colMap", "A tensor, and a window whose taps TMA copies.")
      .def(
          "__init__",
          [](Im2colMap* self, const Buffer& tensor, const std::vector<WindowAxis>& window,
             int64_t pixels, int64_t channels,
             Swizzle own) { new (self) Im2colMap(tensor, window, pixels, channels, own, here()); },
          "tensor"_a, "window"_a, "pixels"_a, "channels"_a, "swizzle"_a = Swizzle::None)
      .def_prop_ro("box_bytes", &Im2colMap::box_bytes)
      .def(
          "load",
          [](const Im2colMap& self, const AnyPlace& to, Corner first, Corner tap,
             const Mbarrier& done, CacheHint how) { self.load(to, first, tap, done, how); },
          "to"_a, "first"_a, "tap"_a, "done"_a, hint)
      .def(
          "multicast",
          [](const Im2colMap& self, const AnyPlace& to, Corner first, Corner tap,
             const Mbarrier& done, Index cubes,
             CacheHint how) { self.multicast(to, first, tap, done, cubes, how); },
          "to"_a, "first"_a, "tap"_a, "done"_a, "cubes"_a, hint);
  module.def(
      "allows_im2col", [](const std::vector<WindowAxis>& window) { return allows_im2col(window); },
      "window"_a);
}

void bind_strided_tile(nb::module_& module) {
  using Self = const StridedTile&;
  using At = const Coords2d&;
  const auto order = "order"_a = MatrixOrder::RowMajor;
  const auto swizzle = "swizzle"_a = Swizzle::Bytes128;
  nb::class_<WgmmaFactor>(module, "WgmmaFactor", "32 bytes along k of a matrix in shared memory.")
      .def(
          "__init__",
          [](WgmmaFactor* self, const AnyPlace& first, int rows, MatrixOrder lines, Swizzle own,
             std::int64_t panel_stride_bytes) {
            new (self) WgmmaFactor(first, {rows, lines, own, panel_stride_bytes});
          },
          "first"_a, "rows"_a = 64, order, swizzle, "panel_stride_bytes"_a = 0);
  nb::class_<StridedTile>(module, "StridedTile", "A matrix in shared memory, with a swizzle.")
      .def(
          "__init__",
          [](StridedTile* self, const Shared<Number>& memory, Index start, int rows, int columns,
             MatrixOrder lines, Swizzle own, std::int64_t panel_stride,
             std::optional<int> line_stride) {
            new (self)
                StridedTile(memory, start, {rows, columns, lines, own, panel_stride, line_stride});
          },
          "memory"_a, "start"_a, "rows"_a, "columns"_a, order, swizzle, "panel_stride"_a = 0,
          "line_stride"_a = nb::none())
      .def_prop_ro(
          "shape",
          [](Self self) { return nb::make_tuple(self.format().rows, self.format().columns); })
      .def_prop_ro("dtype", &StridedTile::dtype)
      .def_prop_ro("vector_size", &StridedTile::vector_size)
      .def_prop_ro("panel_width", &StridedTile::panel_width)
      .def_prop_ro("T", &StridedTile::transposed)
      .def("memory", [](Self self) { return self.memory(); })
      .def(
          "at", [](Self self, At at) { return self[at].element(); }, "element"_a)
      .def("__getitem__", [](Self self, At at) { return Value(self[at].element().load()); })
      .def("__setitem__",
           [](Self self, At at, AnyOperand value) { self[at].element().store(value); })
      .def("part", &StridedTile::part, "position"_a, "rows"_a, "columns"_a)
      .def(
          "panel", [](Self self, Index index) { return self.panel(index).element(); }, "index"_a)
      .def("factor", [](Self self) { return self.factor(here()); });
}

void bind_products(nb::module_& module) {
  const auto order = "order"_a = MatrixOrder::RowMajor;
  module.def(
      "mma",
      [](const Value& a, const Value& b, const Value& sum) { return mma(a, b, sum, here()); },
      "a"_a, "b"_a, "sum"_a);
  module.def(
      "load_matrices",
      [](const AnyPlace& row, int count, MatrixOrder own) {
        return load_matrices(Place<Number>(row), count, own);
      },
      "row"_a, "count"_a, order);
  module.def("store_matrices", store_matrices, "row"_a, "blocks"_a, order);

  using Sums = const std::vector<Local<Number>>&;
  module.def(
      "wgmma",
      [](const Local<Number>& sum, nb::handle a, const WgmmaFactor& b, Condition adds) {
        wgmma(sum,
              nb::isinstance<WgmmaFactor>(a) ? nb::cast<WgmmaFactor>(a) : WgmmaFactor(value_of(a)),
              b, adds, here());
      },
      "sum"_a, "a"_a, "b"_a, "adds"_a = true);
  module.def(
      "wgmma_fence",
      [](ScopeRef s, Sums sums) { wgmma_fence(s, {sums.begin(), sums.end()}, here()); }, "s"_a,
      "sums"_a);
  module.def(
      "wgmma_wait",
      [](ScopeRef s, Sums sums, int pending) {
        wgmma_wait(s, {sums.begin(), sums.end()}, pending, here());
      },
      "s"_a, "sums"_a, "pending"_a = 0);
  module.def(
      "split_roles",
      [](ScopeRef s, const std::vector<std::tuple<int, int, nb::callable>>& given) {
        std::vector<WarpgroupRole> roles;
        roles.reserve(given.size());
        for (const auto& [warpgroups, registers, body] : given) {
          roles.push_back(
              {warpgroups, registers, [&body](const Int& own) { call_back(body, own); }});
        }
        split_roles(s, roles, here());
      },
      "s"_a, "roles"_a, "Each role is (warpgroups, registers, function of the warpgroup).");
}

} // namespace

void bind_hardware(nb::module_& module) {
  nb::enum_<MatrixOrder>(module, "MatrixOrder")
      .value("ROW_MAJOR", MatrixOrder::RowMajor)
      .value("COLUMN_MAJOR", MatrixOrder::ColumnMajor);
  nb::enum_<Swizzle>(module, "Swizzle")
      .value("NONE", Swizzle::None)
      .value("BYTES_32", Swizzle::Bytes32)
      .value("BYTES_64", Swizzle::Bytes64)
      .value("BYTES_128", Swizzle::Bytes128);
  bind_barriers(module);
  bind_copies(module);
  bind_windows(module);
  bind_strided_tile(module);
  bind_products(module);
  bind_stages(module);
}

} // namespace kiln::python
