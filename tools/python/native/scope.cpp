// A kernel's first parameter, and the blocks and variables that Python's control flow is built on.
#include "language.hpp"

#include <nanobind/stl/pair.h>

namespace kiln::python {
namespace {

thread_local Scope* entered_scope = nullptr;

using ScopeRef = const Scope&;
using Array = detail::Array<Number>;

/// A `Var` or a `TileVar`.
class Variable {
public:
  explicit Variable(nb::handle initial) {
    if (is_tile(initial)) {
      tile_.emplace(tile_of(initial), here());
      dtype_ = nb::cast<StorageType>(initial.attr("dtype"));
    } else {
      const Value value = value_of(initial);
      value_.emplace(value, here());
      dtype_ = value.dtype();
    }
  }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): it has one of the two.
  [[nodiscard]] nb::object get() const {
    return tile_ ? nb::cast(tile_->get(here())) : nb::cast(value_->get(here()));
  }
  void set(nb::handle value) {
    if (tile_) {
      tile_->set(from<detail::TileOperand>(adapted(value, dtype_)));
    } else {
      *value_ = from<AnyOperand>(adapted(value, dtype_));
    }
  }
  // NOLINTEND(bugprone-unchecked-optional-access)

private:
  std::optional<Var<Number>> value_;
  std::optional<TileVar> tile_;
  StorageType dtype_{};
};

/// An array with one length, or a view with a shape.
template <class Kind>
nb::object declare_array(ScopeRef s, ir::Op op, AnyDType dtype, nb::handle shape, int vector_size,
                         const std::string& name) {
  const Dims extents = from<Dims>(shape);
  const std::int64_t length = Tensor::placeholder(u8, extents).size();
  const ArrayOptions options{vector_size, name};
  const ir::Value array = op == ir::Op::Shared
                              ? s.shared(dtype.value, length, options, here()).value()
                              : s.local(dtype.value, length, options, here()).value();
  return is_list(shape) ? nb::cast(View<Number>(
                              detail::Mapping(array, {extents.begin(), extents.end()}, here())))
                        : nb::cast(Kind(array, length));
}

nb::object inline_ptx(ScopeRef s, const std::string& text, const std::vector<nb::handle>& operands,
                      nb::handle dtype, int vector_size, const std::string& needs, bool pure,
                      nb::handle portable) {
  InlinePtx code{.text = text, .vector_size = vector_size, .needs = needs, .pure = pure};
  for (const nb::handle operand : operands) {
    code.operands.push_back(nb::isinstance<Array>(operand)
                                ? PtxOperand(nb::cast<const Array&>(operand))
                                : PtxOperand(value_of(operand)));
  }
  if (dtype.is_none()) {
    portable.is_none() ? s.ptx(code, here()) : s.ptx(code, [&] { call_back(portable); }, here());
    return nb::none();
  }
  const StorageType own = from<AnyDType>(dtype).value;
  return nb::cast(portable.is_none()
                      ? s.ptx(own, code, here())
                      : s.ptx(own, code, [&] { return value_of(call_back(portable)); }, here()));
}

void bind_positions(nb::class_<Scope>& scope) {
  for (const auto& [name, position] : {std::pair{"unit_pos", &Scope::unit_pos},
                                       {"cube_pos", &Scope::cube_pos},
                                       {"cube_count", &Scope::cube_count},
                                       {"absolute_pos", &Scope::absolute_pos},
                                       {"cluster_pos", &Scope::cluster_pos},
                                       {"cube_pos_in_cluster", &Scope::cube_pos_in_cluster}}) {
    scope.def(
        name, [position](ScopeRef s, Axis axis) { return (s.*position)(axis, here()); },
        "axis"_a = Axis::All);
  }
  scope.def("plane_pos", [](ScopeRef s) { return s.plane_pos(here()); })
      .def("unit_pos_in_plane", [](ScopeRef s) { return s.unit_pos_in_plane(here()); })
      .def("plane_elect", [](ScopeRef s) { return s.plane_elect(here()); })
      .def_prop_ro("target", [](ScopeRef s) { return s.target(); })
      .def_prop_ro("cube_dim", [](ScopeRef s) { return to_tuple(s.cube_dim()); })
      .def_prop_ro("cluster_dim", [](ScopeRef s) { return to_tuple(s.cluster_dim()); })
      .def_prop_ro("plane_size", &Scope::plane_size);
}

/// The module `_flow` calls those that start with an underscore.
void bind_control(nb::class_<Scope>& scope) {
  for (const auto& [name, statement] : {std::pair{"barrier", &Scope::barrier},
                                        {"plane_barrier", &Scope::plane_barrier},
                                        {"cluster_barrier", &Scope::cluster_barrier},
                                        {"_break", &Scope::break_},
                                        {"_continue", &Scope::continue_},
                                        {"_return", &Scope::return_}}) {
    scope.def(name, [statement](ScopeRef s) { (s.*statement)(here()); });
  }
  scope
      .def(
          "range",
          [](ScopeRef s, Index first, nb::handle stop, Index step, int unroll) {
            const Range range = stop.is_none() ? s.range(Index(0, here()), first, step)
                                               : s.range(first, from<Index>(stop), step);
            return unroll == 0 ? range : range.unroll(unroll);
          },
          "start"_a, "stop"_a = nb::none(), "step"_a = 1, nb::kw_only(), "unroll"_a = 0,
          "A loop on the device, even if its bounds are the host's.")
      .def(
          "_if",
          [](ScopeRef s, Condition condition, const nb::callable& then,
             const std::optional<nb::callable>& otherwise) {
            const Branch branch = s.if_(condition, [&] { call_python(then); });
            if (otherwise) {
              branch.else_([&] { call_python(*otherwise); }, here());
            }
          },
          "condition"_a, "then"_a, "otherwise"_a.none())
      .def("_while",
           [](ScopeRef s, const nb::callable& test, const nb::callable& body) {
             s.while_([&] { return from<Bool>(call_python(test)); }, [&] { call_python(body); },
                      here());
           })
      .def("_short_circuit",
           [](ScopeRef s, bool is_and, Bool left, const nb::callable& compute) {
             const std::size_t position = s.builder().position();
             const Bool right = from<Bool>(call_python(compute));
             return Value(s.builder().short_circuit(is_and ? ir::Op::And : ir::Op::Or, left.value(),
                                                    position, right.value(), here()));
           })
      .def("_assert", &Scope::assert_);
}

} // namespace

Scope& current_scope() {
  if (entered_scope == nullptr) {
    throw Error(ErrorKind::InvalidKernel,
                "this works only within a kernel, or a function that an operation fuses", here());
  }
  return *entered_scope;
}

EnteredScope::EnteredScope(Scope& s) : outer_(std::exchange(entered_scope, &s)) {}
EnteredScope::~EnteredScope() { entered_scope = outer_; }

nb::object expand_function(nb::handle function, Scope& s, const nb::list& arguments,
                           nb::object& carried, bool is_kernel) {
  if (!carried.is_valid()) {
    carried = from_package("_expansion", "CarriedTypes")();
  }
  const EnteredScope entered(s);
  return call_python(from_package("_flow", is_kernel ? "expand_kernel" : "expand_function"),
                     function, carried, arguments);
}

void bind_host_refusals(nb::module_& module) {
  const auto bind = [&](std::initializer_list<const char*> classes, const char* remedy) {
    const auto refuse_use = [remedy](nb::handle self) {
      raise_type_error(fmt::format("kiln.{} has no value that Python can test or compare; {}",
                                   nb::str(self.type().attr("__name__")).c_str(), remedy));
    };
    const auto compare = [refuse_use](nb::handle self, nb::handle other) {
      if (!other.is_none()) {
        refuse_use(self);
      }
      return nb::borrow(Py_NotImplemented);
    };
    for (const char* const name : classes) {
      const nb::object type = module.attr(name);
      nb::cpp_function_def(refuse_use, nb::scope(type), nb::name("__bool__"), nb::is_method(),
                           nb::sig("def __bool__(self) -> bool"));
      for (const char* const method : {"__eq__", "__ne__"}) {
        nb::cpp_function_def(
            compare, nb::scope(type), nb::name(method), nb::is_method(), nb::arg().none(),
            signature(fmt::format("def {}(self, other: object, /) -> bool", method)));
      }
    }
  };
  bind({"Var", "Divisor"}, "read it with .get()");
  bind({"Array", "View", "Place", "StridedTile"},
       "read an element, as in x[i], or write `is None` or `is not None`");
  bind({"Axes"}, "take one axis, as in x.shape[0]");
  bind({"Range", "Box", "Corner", "SharedTile", "TileSum", "PlaneTotals", "WgmmaFactor", "Mbarrier",
        "Mbarriers", "TensorMap", "Im2colMap", "Feed", "StageMemory", "BiasStageMemory",
        "BiasReader"},
       "test the values that it was made from, or write `is None` or `is not None`");
}

void bind_scope(nb::module_& module) {
  nb::class_<Range>(module, "Range", "The bounds of a loop on the device.")
      .def("_expand",
           [](const Range& self, const nb::callable& body) {
             for (const Int i : self) {
               call_python(body, Value(i));
             }
           })
      .def(
          "__iter__",
          [](nb::handle /*self*/) {
            raise_type_error(
                "a loop on the device must be a for statement, directly over its range; "
                "write one in place of the comprehension or the call");
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Value]"))
      .def("__contains__",
           [](nb::handle /*self*/, nb::handle /*value*/) {
             raise_type_error("`in` cannot search a range on the device; write start <= i < stop");
           })
      .def("__reversed__", [](nb::handle /*self*/) {
        raise_type_error("a loop on the device cannot be reversed; give it a negative step, as in "
                         "range(n - 1, -1, -1)");
      });
  nb::class_<Variable>(module, "Var", "A variable that is set explicitly, as in a list.")
      .def(nb::init<nb::handle>(), "initial"_a)
      .def("get", &Variable::get, nb::sig("def get(self) -> typing.Any"))
      .def("set", &Variable::set, "value"_a);

  nb::class_<Scope> scope(module, "Scope", "A kernel's first parameter.");
  bind_positions(scope);
  bind_control(scope);
  const auto array = [&](const char* name, ir::Op op, auto declare) {
    scope.def(
        name,
        [=](ScopeRef s, AnyDType dtype, nb::handle shape, int vector_size,
            const std::string& label) { return declare(s, op, dtype, shape, vector_size, label); },
        "dtype"_a, "shape"_a, nb::kw_only(), "vector_size"_a = 1, "name"_a = "",
        "An array of this length, or with a tuple, a view.");
  };
  array("shared", ir::Op::Shared, declare_array<Shared<Number>>);
  array("local", ir::Op::Local, declare_array<Local<Number>>);
  scope
      .def(
          "constant",
          [](ScopeRef s, const nb::typed<nb::sequence, float>& lanes, AnyDType dtype) {
            detail::Fields parts;
            for (const Scalar& lane : from<List<Scalar>>(lanes)) {
              parts.push_back(s.constant(lane, dtype.value, 1, here()).value());
            }
            return Value(detail::expand_join(parts, here()));
          },
          "lanes"_a, "dtype"_a)
      .def(
          "constant",
          [](ScopeRef s, Scalar value, AnyDType dtype, int lanes) {
            return s.constant(value, dtype.value, lanes, here());
          },
          "value"_a, "dtype"_a, "lanes"_a = 1)
      .def(
          "fence", [](ScopeRef s, MemoryScope among) { s.fence(among, here()); },
          "scope"_a = MemoryScope::Device)
      .def(
          "set_residency", [](ScopeRef s, int cubes) { s.set_residency(cubes, here()); }, "cubes"_a)
      .def(
          "print",
          [](ScopeRef s, const std::string& text, const nb::args& values) {
            s.builder().append(ir::Op::Print, Record(values).fields, {.name = text}, here());
          },
          "text"_a, "values"_a, "Has each unit print a line, with a value for each {}.")
      .def("ptx", inline_ptx, "text"_a, "operands"_a = nb::tuple(), "dtype"_a = nb::none(),
           nb::kw_only(), "vector_size"_a = 1, "needs"_a = "", "pure"_a = false,
           "portable"_a = nb::none());
  module.def(
      "scope", [] { return current_scope(); }, "The Scope of the kernel that is being expanded.");
}

} // namespace kiln::python
