// Tensors, arrays and views as a kernel sees them, and the atomics.
#include "language.hpp"

namespace kiln::python {
namespace {

using detail::Element;
using ir::Op;
using Array = detail::Array<Number>;
using Buffer = detail::Buffer<Number>;
using FixedArray = detail::FixedArray<Number>;

/// `x.shape`, which gives an extent both when called and when subscripted.
struct Axes {
  std::function<Value(int)> extent;
  /// Reading a tensor's rank makes a variant for each, so it waits until it is needed.
  std::function<int()> rank;
};

void bind_axes(nb::module_& module) {
  const auto extent = [](const Axes& self, int axis) { return self.extent(axis); };
  nb::class_<Axes>(module, "Axes",
                   "The extents of a tensor or a view: `x.shape[0]` or `x.shape(0)`.")
      .def("__call__", extent, "axis"_a)
      .def("__getitem__", extent)
      .def("__len__", [](const Axes& self) { return self.rank(); })
      .def("__iter__", [](const Axes& self) {
        nb::list extents;
        for (int axis = 0; axis < self.rank(); ++axis) {
          extents.append(self.extent(axis));
        }
        return nb::typed<nb::iterator, Value>(nb::iter(extents));
      });
}

AnyOperand stored_in(nb::handle memory, nb::handle value) {
  return from<AnyOperand>(nb::isinstance<WeakValue>(value)
                              ? adapted(value, nb::cast<StorageType>(memory.attr("dtype")))
                              : nb::borrow(value));
}

void bind_enums(nb::module_& module) {
  nb::enum_<Axis>(module, "Axis", "A direction in a grid or a cube.")
      .value("X", Axis::X)
      .value("Y", Axis::Y)
      .value("Z", Axis::Z)
      .value("ALL", Axis::All);
  nb::enum_<CacheHint>(module, "CacheHint", "How an access should treat the caches.")
      .value("DEFAULT", CacheHint::Default)
      .value("STREAMING", CacheHint::Streaming)
      .value("L2_ONLY", CacheHint::L2Only)
      .value("NO_ALLOCATE", CacheHint::NoAllocate)
      .value("KEEP", CacheHint::Keep);
  nb::enum_<MemoryOrder>(module, "MemoryOrder", "How an atomic orders the accesses around it.")
      .value("RELAXED", MemoryOrder::Relaxed)
      .value("ACQUIRE", MemoryOrder::Acquire)
      .value("RELEASE", MemoryOrder::Release)
      .value("ACQUIRE_RELEASE", MemoryOrder::AcquireRelease);
  nb::enum_<MemoryScope>(module, "MemoryScope", "The units among which an atomic or a fence holds.")
      .value("CUBE", MemoryScope::Cube)
      .value("CLUSTER", MemoryScope::Cluster)
      .value("DEVICE", MemoryScope::Device)
      .value("SYSTEM", MemoryScope::System);
}

template <class Class> void bind_subscripts(Class& type) {
  using Self = const typename Class::Type&;
  type.def_prop_ro("dtype", [](Self self) { return StorageType(self.dtype()); })
      .def_prop_ro("vector_size", [](Self self) { return self.vector_size(); })
      .def("__getitem__",
           [](nb::handle self, nb::handle index) { return Value(element_of(self, index).load()); })
      .def(
          "__setitem__",
          [](nb::handle self, nb::handle index, nb::handle value) {
            element_of(self, index).store(stored_in(self, value));
          },
          nb::sig("def __setitem__(self, index: object, value: Value | float, /) -> None"))
      .def("at", element_of, "index"_a, "The place of an element, for what copies to or from it.")
      .def(
          "load",
          [](nb::handle self, nb::handle index, CacheHint hint) {
            return Value(element_of(self, index).load(hint));
          },
          "index"_a, "hint"_a = CacheHint::Default)
      .def(
          "store",
          [](nb::handle self, nb::handle index, nb::handle value, CacheHint hint) {
            element_of(self, index).store(stored_in(self, value), hint);
          },
          "index"_a, "value"_a, "hint"_a = CacheHint::Default)
      // Python would else iterate through subscripts for ever.
      .def("__iter__", [](nb::handle /*self*/) {
        raise_type_error(
            "Python cannot iterate over a device's memory; loop over s.range(x.len())");
      });
}

void bind_arrays(nb::module_& module) {
  const nb::class_<Element> place(module, "Place", "One element of a tensor or an array.");
  nb::class_<Array> array(
      module, "Array",
      "Memory. `x[i]` counts vectors, and `x[row, column]` goes through its strides.");
  bind_subscripts(array);
  array
      .def(
          "load_vector",
          [](const Array& self, Index first, int lanes) {
            return Value(Element(self.value(), first).load_vector(lanes));
          },
          "first"_a, "lanes"_a)
      .def(
          "store_vector",
          [](const Array& self, Index first, AnyOperand value) {
            Element(self.value(), first).store_vector(value);
          },
          "first"_a, "value"_a);
  using Self = const Buffer&;
  nb::class_<Buffer, Array>(module, "Buffer", "A tensor parameter.")
      .def_prop_ro("rank", [](Self self) { return self.rank(here()); })
      .def(
          "len", [](Self self) { return self.len(here()); }, "Its vectors.")
      .def("buffer_len", [](Self self) { return self.buffer_len(here()); })
      .def("buffer_start", [](Self self) { return self.buffer_start(here()); })
      .def_prop_ro("shape",
                   [](Self self) {
                     return Axes{[self](int axis) { return Value(self.shape(axis, here())); },
                                 [self] { return self.rank(here()); }};
                   })
      .def("stride", [](Self self, int axis) { return self.stride(axis, here()); }, "axis"_a);
  const nb::class_<In<Number>, Buffer> in(module, "In", "A tensor that the kernel reads.");
  const nb::class_<Out<Number>, Buffer> out(module, "Out", "A tensor that it may write too.");
  nb::class_<FixedArray, Array>(module, "FixedArray").def("len", &FixedArray::len);
  nb::class_<Shared<Number>, FixedArray>(module, "Shared", "An array that a cube's units share.")
      .def("of_cube", &Shared<Number>::of_cube, "cube"_a);
  const nb::class_<Local<Number>, FixedArray> local(module, "Local", "An array of each unit.");
}

void bind_view(nb::module_& module) {
  using Own = View<Number>;
  using Self = const Own&;
  const auto hint = "hint"_a = CacheHint::Default;
  nb::class_<Own> view(module, "View", "Memory that is subscripted by coordinates.");
  bind_subscripts(view);
  view.def(
          "__init__", [](Own* self, nb::handle memory) { new (self) Own(view_of(memory)); },
          "memory"_a)
      .def_prop_ro("rank", &Own::rank)
      .def_prop_ro("shape",
                   [](Self self) {
                     return Axes{[self](int axis) { return Value(self.shape(axis, here())); },
                                 [self] { return self.rank(); }};
                   })
      .def("len", [](Self self) { return self.len(here()); })
      .def(
          "coords_of",
          [](Self self, Index position) { return nb::tuple(nb::cast(self.coords_of(position))); },
          "position"_a)
      .def("contains", &Own::contains, "at"_a)
      .def("read_or", &Own::read_or, "at"_a, "fallback"_a, hint)
      .def("write_if_inside", &Own::write_if_inside, "at"_a, "value"_a, hint)
      .def("read_vector", &Own::read_vector, "at"_a, "lanes"_a, "fallback"_a, hint)
      .def("write_vector", &Own::write_vector, "at"_a, "value"_a, hint)
      .def("tile", &Own::tile, "origin"_a, "shape"_a)
      .def("slice", &Own::slice, "start"_a, "stop"_a)
      .def(
          "permute",
          [](Self self, const std::vector<int>& axes) { return self.permute(axes, here()); },
          "axes"_a)
      .def("reshape", &Own::reshape, "shape"_a)
      .def("of_cube", &Own::of_cube, "cube"_a)
      .def(
          "strided",
          [](Self self, const Coords& shape, const Coords& strides) {
            return self.through(Layout::strided(shape, strides));
          },
          "shape"_a, "strides"_a)
      .def(
          "through",
          [](Self self, const Coords& shape, const nb::callable& function) {
            return self.through({shape, [function](const std::vector<Int>& at) {
                                   return from<Coords>(call_back(function, *nb::cast(at)));
                                 }});
          },
          "shape"_a, "function"_a, "A view whose coordinates `function` maps to this one's.");
}

void bind_atomics(nb::module_& module) {
  const auto order = "order"_a = MemoryOrder::Relaxed;
  const auto scope = "scope"_a = MemoryScope::Device;
  for (const auto& [name, op] : {std::pair{"atomic_add", Op::AtomicAdd},
                                 {"atomic_min", Op::AtomicMin},
                                 {"atomic_max", Op::AtomicMax},
                                 {"atomic_and", Op::AtomicAnd},
                                 {"atomic_or", Op::AtomicOr},
                                 {"atomic_xor", Op::AtomicXor},
                                 {"atomic_increment", Op::AtomicIncrement},
                                 {"atomic_decrement", Op::AtomicDecrement},
                                 {"atomic_exchange", Op::AtomicExchange},
                                 {"atomic_store", Op::AtomicStore}}) {
    module.def(
        name,
        [op](nb::handle memory, nb::handle index, nb::handle value, MemoryOrder how,
             MemoryScope among) -> std::optional<Value> {
          if (is_tile(value) && op >= Op::AtomicAdd && op <= Op::AtomicXor) {
            detail::update_atomically(op, from<detail::TileMemory>(memory),
                                      from<detail::TilePlace>(index), tile_of(value), here());
            return std::nullopt;
          }
          const ir::Value old =
              element_of(memory, index).atomic(op, {stored_in(memory, value)}, how, among);
          return op == Op::AtomicStore ? std::nullopt : std::optional(Value(old));
        },
        "memory"_a, "index"_a, "value"_a, order, scope);
  }
  const auto at = [](nb::handle memory, nb::handle index) {
    return Place<Number>(element_of(memory, index));
  };
  module.def(
      "atomic_load",
      [at](nb::handle memory, nb::handle index, MemoryOrder how, MemoryScope among) {
        return atomic_load(at(memory, index), how, among);
      },
      "memory"_a, "index"_a, order, scope);
  module.def(
      "atomic_subtract",
      [at](nb::handle memory, nb::handle index, AnyOperand value, MemoryOrder how,
           MemoryScope among) { return atomic_subtract(at(memory, index), value, how, among); },
      "memory"_a, "index"_a, "value"_a, order, scope);
  module.def(
      "atomic_compare_exchange",
      [at](nb::handle memory, nb::handle index, AnyOperand expected, AnyOperand desired,
           MemoryOrder how, MemoryScope among) {
        return atomic_compare_exchange(at(memory, index), expected, desired, how, among);
      },
      "memory"_a, "index"_a, "expected"_a, "desired"_a, order, scope);
}

} // namespace

Coords From<Coords>::convert(nb::handle given) {
  return is_list(given) ? Coords(std::span<const Index>(from<List<Index>>(given)))
                        : Coords{from<Index>(given)};
}

Coords2d From<Coords2d>::convert(nb::handle given) {
  const auto at = from<List<Index>>(given);
  if (at.size() != 2) {
    throw Error(ErrorKind::InvalidKernel, "give a row and a column", here());
  }
  return {at[0], at[1]};
}

View<Number> view_of(nb::handle memory) {
  if (nb::isinstance<Buffer>(memory)) {
    return {nb::cast<const Buffer&>(memory), here()};
  }
  if (nb::isinstance<FixedArray>(memory)) {
    return {nb::cast<const FixedArray&>(memory), here()};
  }
  if (!nb::isinstance<View<Number>>(memory)) {
    refuse(memory, "a tensor parameter, an array or a view");
  }
  return nb::cast<View<Number>>(memory);
}

Element element_of(nb::handle memory, nb::handle index) {
  if (nb::isinstance<Array>(memory) && !is_list(index)) {
    return {nb::cast<const Array&>(memory).value(), from<Index>(index)};
  }
  return view_of(memory).mapping().element(from<Coords>(index));
}

void bind_memory(nb::module_& module) {
  bind_enums(module);
  bind_axes(module);
  bind_arrays(module);
  bind_view(module);
  bind_atomics(module);
}

} // namespace kiln::python
