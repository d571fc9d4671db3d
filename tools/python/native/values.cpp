// A kernel's values, and the operators and the functions that work on them and on tiles.
#include "language.hpp"

namespace kiln::python {
namespace {

using detail::Term;
using detail::TileOperand;
using ir::Op;

/// One instruction, or several that act as one.
using Operation = std::variant<Op, std::function<ir::Value(std::initializer_list<Term>)>>;

template <class T, class Apply> auto with_list(std::span<const T> all, const Apply& apply) {
  if (all.size() == 1) {
    return apply({all[0]});
  }
  return all.size() == 2 ? apply({all[0], all[1]}) : apply({all[0], all[1], all[2]});
}

/// The dtype that the weak values among some operands take: that of a tile or another value, else
/// f32 beside a float.
std::optional<StorageType> dtype_for_weak(std::span<const nb::handle> operands) {
  std::optional<StorageType> found;
  for (const nb::handle one : operands) {
    if (nb::isinstance<WeakValue>(one) ? nb::cast<const Value&>(one).dtype() == f32
                                       : PyFloat_Check(one.ptr()) != 0) {
      found = f32;
    } else if (!nb::isinstance<WeakValue>(one) && (nb::isinstance<Value>(one) || is_tile(one))) {
      return nb::cast<StorageType>(one.attr("dtype"));
    }
  }
  return found;
}

nb::object elementwise(const Operation& operation, std::vector<nb::handle> given) {
  // Literals take their dtype from a value, which a select's condition cannot give them.
  const std::size_t first =
      std::holds_alternative<Op>(operation) && get<Op>(operation) == Op::Select ? 1 : 0;
  std::vector<nb::object> kept;
  for (nb::handle& one : std::span(given).subspan(first)) {
    if (const auto dtype = nb::isinstance<WeakValue>(one)
                               ? dtype_for_weak(std::span(given).subspan(first))
                               : std::nullopt) {
      one = kept.emplace_back(adapted(one, *dtype));
    }
  }
  const auto on_terms = [&](std::span<const Term> terms) {
    return with_list(terms, [&](std::initializer_list<Term> list) {
      return std::visit([&](const auto& own) { return detail::apply(own, list); }, operation);
    });
  };
  if (std::ranges::any_of(given, is_tile)) {
    std::vector<TileOperand> tiles;
    std::ranges::transform(given, std::back_inserter(tiles), from<TileOperand>);
    if (const Op* const op = std::get_if<Op>(&operation)) {
      return nb::cast(with_list<TileOperand>(tiles, [&](std::initializer_list<TileOperand> list) {
        return TileOperand::apply(*op, list);
      }));
    }
    return nb::cast(detail::apply_to_runs(on_terms, tiles));
  }
  std::vector<Term> terms;
  std::ranges::transform(given, std::back_inserter(terms), from<AnyOperand>);
  if (std::ranges::none_of(std::span(terms).subspan(first), &Term::value)) {
    const auto floats =
        std::ranges::find_if(given, [](nb::handle x) { return PyFloat_Check(x.ptr()); });
    const std::size_t typed = floats == given.end() ? first : floats - given.begin();
    terms[typed] = {value_of(given[typed]).value(), here()};
  }
  return nb::cast(Value(on_terms(terms), here()));
}

bool is_operand(nb::handle given) {
  return nb::isinstance<Value>(given) || is_tile(given) || literal_in(given).has_value();
}

ir::Value true_divide(std::initializer_list<Term> terms) {
  const ir::Value result = detail::apply(Op::Divide, terms);
  if (kind_of(result.type().dtype) != Kind::Float) {
    throw Error(ErrorKind::InvalidKernel,
                "/ takes floats; write // for integers, or convert them with kiln.cast", here());
  }
  return result;
}

/// Python's `divmod` of floats. As in NumPy, a zero divisor gives `a / b` and NaN.
std::pair<ir::Value, ir::Value> float_divmod(std::initializer_list<Term> terms) {
  const Value truncated(detail::apply(Op::Remainder, terms), here());
  const auto wide = [&](const Term& term) {
    return widen(
        term.value()
            ? Float(*term.value(), here())
            : Float(current_scope().constant(term.literal(), truncated.dtype()).value(), here()));
  };
  const Float a = wide(terms.begin()[0]);
  const Float b = wide(terms.begin()[1]);
  const Float rest = widen(Float(truncated.value(), here()));
  const Bool was_rounded_up = (rest != 0) & ((rest < 0) != (b < 0));
  const Float remainder = copysign(select(was_rounded_up, rest + b, rest), b);
  // The division is exact but for its rounding, so the nearest integer is the quotient.
  const Float whole = round_even((a - rest) / b);
  const Float quotient = copysign(select(was_rounded_up, whole - 1, whole), a / b);
  return {cast(select(b == 0, a / b, quotient), truncated.dtype()).value(),
          cast(remainder, truncated.dtype()).value()};
}

bool has_float(std::initializer_list<Term> terms) {
  return std::ranges::any_of(terms, [](const Term& term) {
    return term.value() && kind_of(term.value()->type().dtype) == Kind::Float;
  });
}

ir::Value floor_quotient(std::initializer_list<Term> terms) {
  return has_float(terms) ? float_divmod(terms).first : detail::expand_floor_divide(terms);
}

ir::Value floor_modulo(std::initializer_list<Term> terms) {
  return has_float(terms) ? float_divmod(terms).second : detail::expand_floor_remainder(terms);
}

ir::Value gelu_of(std::initializer_list<Term> terms) {
  return ops::gelu(Float(*terms.begin()->value(), here())).value();
}

struct Function {
  const char* name;
  int operands;
  Operation operation;
};

// clang-format off
std::vector<Function> functions() {
  using enum Op;
  using namespace detail;
  return {
      {"abs", 1, Abs}, {"min", 2, Min}, {"max", 2, Max}, {"minimum", 2, expand_minimum},
      {"maximum", 2, expand_maximum}, {"clamp", 3, expand_clamp}, {"select", 3, Select},
      {"fma", 3, Fma}, {"sqrt", 1, Sqrt}, {"recip", 1, expand_recip}, {"floor", 1, Floor},
      {"ceil", 1, Ceil}, {"trunc", 1, Trunc}, {"round", 1, Round}, {"round_even", 1, RoundEven},
      {"copysign", 2, CopySign}, {"is_nan", 1, IsNan}, {"is_inf", 1, IsInf},
      {"widen", 1, expand_widen}, {"trunc_divide", 2, Divide}, {"fmod", 2, Remainder},

      {"rsqrt", 1, Rsqrt}, {"exp", 1, Exp}, {"exp2", 1, Exp2}, {"expm1", 1, Expm1},
      {"log", 1, Log}, {"log2", 1, Log2}, {"log1p", 1, Log1p}, {"pow", 2, Pow},
      {"hypot", 2, Hypot}, {"erf", 1, Erf}, {"erfc", 1, Erfc}, {"sin", 1, Sin}, {"cos", 1, Cos},
      {"tan", 1, Tan}, {"asin", 1, Asin}, {"acos", 1, Acos}, {"atan", 1, Atan},
      {"atan2", 2, Atan2}, {"sinh", 1, Sinh}, {"cosh", 1, Cosh}, {"tanh", 1, Tanh},
      {"asinh", 1, Asinh}, {"acosh", 1, Acosh}, {"atanh", 1, Atanh}, {"gelu", 1, gelu_of},

      {"wrapping_add", 2, WrappingAdd}, {"wrapping_subtract", 2, WrappingSubtract},
      {"wrapping_multiply", 2, WrappingMultiply}, {"saturating_add", 2, SaturatingAdd},
      {"saturating_subtract", 2, SaturatingSubtract}, {"multiply_high", 2, MultiplyHigh},
      {"popcount", 1, PopCount}, {"leading_zeros", 1, LeadingZeros},
      {"trailing_zeros", 1, TrailingZeros}, {"reverse_bits", 1, ReverseBits},
      {"rotate_left", 2, expand_rotate_left}, {"rotate_right", 2, expand_rotate_right},
      {"permute_bytes", 3, PermuteBytes}};
}

std::vector<Function> approximations() {
  using enum Op;
  using namespace detail;
  return {
      {"recip", 1, ApproxRecip}, {"sqrt", 1, ApproxSqrt}, {"rsqrt", 1, ApproxRsqrt},
      {"exp2", 1, ApproxExp2}, {"log2", 1, ApproxLog2}, {"sin", 1, ApproxSin},
      {"cos", 1, ApproxCos}, {"tanh", 1, ApproxTanh}, {"exp", 1, expand_approx_exp},
      {"log", 1, expand_approx_log}, {"pow", 2, expand_approx_pow},
      {"divide", 2, expand_approx_divide}};
}

/// `/`, `//` and `%` mean what they do in Python.
std::vector<Function> operators() {
  using enum Op;
  return {
      {"add", 2, Add}, {"sub", 2, Subtract}, {"mul", 2, Multiply}, {"truediv", 2, true_divide},
      {"floordiv", 2, floor_quotient}, {"mod", 2, floor_modulo},
      {"pow", 2, Pow}, {"and", 2, And}, {"or", 2, Or}, {"xor", 2, Xor}, {"lshift", 2, ShiftLeft},
      {"rshift", 2, ShiftRight}, {"neg", 1, Negate}, {"invert", 1, Not}, {"abs", 1, Abs},
      {"eq", 2, Equal}, {"ne", 2, NotEqual}, {"lt", 2, Less}, {"le", 2, LessEqual},
      {"gt", 2, Greater}, {"ge", 2, GreaterEqual}};
}
// clang-format on

// Types for the stubs. They have their module's name, since `approx` has stubs of its own.
constexpr const char* unit_types = "kiln._native.Value | kiln._native.Scalar | float";
constexpr const char* tile_types = "kiln._native.Tile | kiln._native.Accumulator";

/// Overloads which say that a function gives a tile if any operand is one, and else a value.
nb::sig elementwise_signature(std::string_view name, int count, std::string_view rest = "/") {
  std::string text;
  for (int first_tile = 0; first_tile <= count; ++first_tile) {
    text += fmt::format("@overload\ndef {}(", name);
    for (int i = 0; i < count; ++i) {
      std::string type = i < first_tile ? unit_types : tile_types;
      if (i > first_tile) {
        type += fmt::format(" | {}", unit_types);
      }
      text += fmt::format("{}: {}, ", count == 1 ? 'x' : static_cast<char>('a' + i), type);
    }
    text +=
        fmt::format("{}) -> kiln._native.{}", rest, first_tile < count ? "Tile: ...\n" : "Value");
  }
  return signature(text);
}

void bind_functions(nb::module_& module, const std::vector<Function>& table) {
  for (const auto& [name, count, operation] : table) {
    module.def(
        name,
        [=](const nb::args& given) {
          if (std::cmp_not_equal(given.size(), count)) {
            raise_type_error(
                fmt::format("{} takes {} arguments, not {}", name, count, given.size()));
          }
          return elementwise(operation, nb::cast<std::vector<nb::handle>>(given));
        },
        elementwise_signature(name, count));
  }
}

void bind_activations(nb::module_& module) {
  using ops::Activation;
  nb::enum_<Activation>(module, "Activation")
      .value("NONE", Activation::None)
      .value("RELU", Activation::Relu)
      .value("GELU", Activation::Gelu)
      .value("GELU_TANH", Activation::GeluTanh)
      .value("SILU", Activation::Silu);
  module.def(
      "activate",
      [](nb::handle x, Activation activation) {
        const Attribution attribution(current_scope().builder(), here());
        return is_tile(x) ? nb::cast(ops::activate(tile_of(x), activation, here()))
                          : nb::cast(ops::activate(value_of(x), activation));
      },
      "x"_a, "activation"_a, elementwise_signature("activate", 1, "activation: Activation"));
}

void bind_vectors(nb::module_& module) {
  using Self = const Value&;
  const auto retyping = [](Op op) {
    return [op](nb::handle x, AnyDType dtype) {
      const bool is_literal = !nb::isinstance<Value>(x) && !is_tile(x);
      const nb::object own =
          is_literal ? nb::cast(current_scope().constant(from<Scalar>(x), from<Scalar>(x).dtype()))
                     : nb::borrow(x);
      const bool is_exact = op == Op::Cast && kind_of(dtype.value) == Kind::Float;
      return elementwise(detail::retyping(op, dtype.value),
                         {is_exact ? adapted(own, dtype.value) : own});
    };
  };
  module.def("cast", retyping(Op::Cast), "x"_a, "dtype"_a,
             elementwise_signature("cast", 1, "dtype: object"));
  module.def("reinterpret", retyping(Op::Reinterpret), "x"_a, "dtype"_a,
             elementwise_signature("reinterpret", 1, "dtype: object"));
  module.def("splat", [](Self x, int lanes) { return splat(x, lanes, here()); }, "x"_a, "lanes"_a);
  module.def(
      "join",
      [](nb::handle parts) { return Value(detail::expand_join(Record(parts).fields, here())); },
      "parts"_a);
  module.def("lane", [](Self x, Index k) { return lane(x, k); }, "x"_a, "k"_a);
  module.def(
      "with_lane", [](Self x, Index k, AnyOperand value) { return with_lane(x, k, value); }, "x"_a,
      "k"_a, "value"_a);
  module.def(
      "lane_slice", [](Self x, int start, int stop) { return lane_slice(x, start, stop, here()); },
      "x"_a, "start"_a, "stop"_a);
  for (const auto& [name, op] : {std::pair{"lane_sum", Op::Add},
                                 {"lane_min", Op::Min},
                                 {"lane_max", Op::Max},
                                 {"lane_all", Op::And},
                                 {"lane_any", Op::Or}}) {
    module.def(
        name, [op](Self x) { return Value(detail::expand_lane_reduce(op, x.value(), here())); },
        "x"_a);
  }
  module.def(
      "lane_dot", [](AnyOperand a, AnyOperand b, Self total) { return dot(a, b, total); }, "a"_a,
      "b"_a, "total"_a, "`total` plus the product of each pair of lanes.");
}

void bind_integers(nb::module_& module) {
  const auto drawing = [](auto draw) {
    return
        [draw](Index seed, Int position, Index sequence) { return draw(seed, position, sequence); };
  };
  module.def("random_bits", drawing(random_bits), "seed"_a, "position"_a, "sequence"_a = 0);
  module.def("random_uniform", drawing(random_uniform), "seed"_a, "position"_a, "sequence"_a = 0);
  module.def("random_normal", drawing(random_normal), "seed"_a, "position"_a, "sequence"_a = 0);
  module.def(
      "philox", [](Int counter, Int key) { return philox(counter, key, here()); }, "counter"_a,
      "key"_a);
  module.def(
      "quotient", [](Int n, int divisor) { return quotient(n, divisor, here()); }, "n"_a,
      "divisor"_a);
  module.def(
      "modulo", [](Int n, int divisor) { return modulo(n, divisor, here()); }, "n"_a, "divisor"_a);
  nb::class_<Divisor>(module, "Divisor",
                      "A positive parameter that `//` and `%` are quick with.\n\nThe dividend must "
                      "not be negative.")
      .def("get", [](const Divisor& self) { return self.get(); })
      .def("__rfloordiv__", [](const Divisor& self, Index n) { return n / self; })
      .def("__rmod__", [](const Divisor& self, Index n) { return n % self; });
  module.def(
      "unravel",
      [](Int position, const std::vector<Divisor>& inner) {
        return unravel(position, inner, here());
      },
      "position"_a, "inner_extents"_a, "The coordinates of a position in a row-major shape.");
}

} // namespace

nb::sig signature(const std::string& text) { return {(new std::string(text))->c_str()}; }

Value value_of(nb::handle given) {
  if (nb::isinstance<Value>(given)) {
    return nb::cast<Value>(given);
  }
  const Scalar literal = from<AnyOperand>(given).literal();
  const StorageType dtype = PyLong_CheckExact(given.ptr())    ? StorageType(index_type)
                            : PyFloat_CheckExact(given.ptr()) ? StorageType(f32)
                                                              : literal.dtype();
  return current_scope().constant(literal, dtype, 1, here());
}

nb::object adapted(nb::handle given, StorageType dtype) {
  return nb::isinstance<WeakValue>(given) ? given.attr("typed")(dtype) : nb::borrow(given);
}

void bind_operators(nb::handle type) {
  // A value's stubs take no tile, so a type checker goes on to the tile's reflected operator.
  const bool is_value = type.is(nb::type<Value>());
  const char* const result = is_value ? "Value" : "Tile";
  const std::string binary = is_value
                                 ? fmt::format("self, other: {}, /", unit_types)
                                 : fmt::format("self, other: {} | {}, /", tile_types, unit_types);
  for (const auto& [name, count, operation] : operators()) {
    const auto define = [&](const char* prefix, std::string_view parameters, const auto& function,
                            const auto&... extra) {
      const std::string method = fmt::format("__{}{}__", prefix, name);
      nb::cpp_function_def(function, nb::scope(type), nb::name(method.c_str()), nb::is_method(),
                           extra...,
                           signature(fmt::format("def {}({}) -> {}", method, parameters, result)));
    };
    const auto in_order = [operation](nb::handle a, nb::handle b) {
      return is_operand(a) && is_operand(b) ? elementwise(operation, {a, b})
                                            : nb::borrow(Py_NotImplemented);
    };
    if (count == 1) {
      define("", "self", [operation](nb::handle x) { return elementwise(operation, {x}); });
      continue;
    }
    define("", binary, in_order, nb::arg().none());
    const Op* const op = std::get_if<Op>(&operation);
    if (op == nullptr || *op < Op::Equal || *op > Op::GreaterEqual) {
      define("r", binary, [=](nb::handle b, nb::handle a) { return in_order(a, b); });
    }
  }
  for (const auto& [method, host] :
       {std::pair{"__bool__", "bool"}, {"__index__", "int"}, {"__float__", "float"}}) {
    nb::cpp_function_def(
        [host](nb::handle /*self*/) {
          raise_type_error(nb::str(from_package("_calls", "explain_host_use")(host)).c_str());
        },
        nb::scope(type), nb::name(method), nb::is_method(),
        signature(fmt::format("def {}(self) -> {}", method, host)));
  }
  type.attr("__hash__") = nb::none();
  type.attr("__array_ufunc__") = nb::none(); // So NumPy's numbers leave their operators to these.
}

void bind_values(nb::module_& module) {
  auto value = nb::class_<Value>(module, "Value", "A scalar or a vector that each unit holds.");
  value.def_prop_ro("dtype", [](const Value& self) { return StorageType(self.dtype()); })
      .def_prop_ro("vector_size", &Value::vector_size)
      .def("__repr__", [](const Value& self) {
        return fmt::format("<kiln.Value {}>", to_string(self.value().type()));
      });
  bind_operators(value);
  nb::class_<WeakValue, Value>(module, "_WeakValue").def(nb::init<const Value&>());
  bind_functions(module, functions());
  nb::module_ approx = module.def_submodule("approx", "Fast and rough functions.");
  bind_functions(approx, approximations());
  using Real = const Operand<Kind::Float>&;
  approx.def(
      "dot", [](Real a, Real b, Real total) { return approx::dot(a, b, total); }, "a"_a, "b"_a,
      "total"_a,
      signature(
          fmt::format("def dot(a: {0}, b: {0}, total: {0}) -> kiln._native.Value", unit_types)),
      "`lane_dot` into an f32, with its lanes in any order.");
  bind_activations(module);
  bind_vectors(module);
  bind_integers(module);
}

} // namespace kiln::python
