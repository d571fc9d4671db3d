// How Python's values become the parameters of the language's functions. Python has one class for
// a kernel's values, so their kinds are checked during expansion.
#pragma once

#include "conversions.hpp"

#include <kiln/tiles.hpp>

#include <nanobind/typing.h>

namespace kiln::python {

using Value = Number;
using Index = Operand<Kind::Int>;
using Condition = Operand<Kind::Bool>;
using AnyOperand = Operand<Kind::Number>;

/// A value or a literal.
template <Kind K> struct From<Operand<K>> {
  static constexpr auto name = nb::detail::const_name("Value | float");
  static Operand<K> convert(nb::handle given) {
    if (nb::isinstance<Value>(given)) {
      return {Handle<K>(nb::cast<const Value&>(given).value(), here()), here()};
    }
    const std::optional<Scalar> literal = literal_in(given);
    if (!literal) {
      refuse(given, "a kernel's value or a number");
    }
    return {*literal, here()};
  }
};

/// A value. A literal becomes a bool, an index or an f32.
Value value_of(nb::handle given);

/// A conditional expression between Python's numbers. Like those, it takes the dtype of what it
/// meets.
struct WeakValue : Value {
  explicit WeakValue(const Value& usual) : Value(usual) {}
};

/// A `WeakValue` in that dtype, and anything else as it is.
nb::object adapted(nb::handle given, StorageType dtype);

template <Kind K>
  requires(K != Kind::Number)
struct From<Handle<K>> {
  static constexpr auto name = nb::detail::const_name("Value");
  static Handle<K> convert(nb::handle given) { return Handle<K>(value_of(given).value(), here()); }
};

KILN_CONVERSION(Coords, "Value | int | collections.abc.Sequence[Value | int]");
KILN_CONVERSION(Coords2d, "collections.abc.Sequence[Value | int]");
KILN_CONVERSION(TileShape, "int | collections.abc.Sequence[int]");
KILN_CONVERSION(detail::TileOperand, "Tile | Accumulator | Value | float");
KILN_CONVERSION(detail::TileMemory, "Array | View");
KILN_CONVERSION(detail::TilePlace, "Box | collections.abc.Sequence[Value | int]");

/// A value, or a tuple of values that is exchanged and combined as one.
struct Record {
  explicit Record(nb::handle given);
  /// The same structure, with other values.
  [[nodiscard]] nb::any with(const detail::Fields& others) const;
  /// The values of another record. Throws unless it has as many as this one.
  [[nodiscard]] detail::Fields fields_of(nb::handle other) const;
  /// The function joins two such records.
  [[nodiscard]] detail::Combine combining(nb::handle function) const;

  nb::handle like;
  detail::Fields fields;
};

/// Whether it is a tile or an accumulator.
bool is_tile(nb::handle given);
Tile tile_of(nb::handle given);

/// A tensor, an array or a view, as a view.
View<Number> view_of(nb::handle memory);
/// A subscript, or a tuple of coordinates.
detail::Element element_of(nb::handle memory, nb::handle index);

/// The scope that this thread is expanding a function in. Throws if there is none.
Scope& current_scope();

/// Makes a scope the current one for as long as it lives.
class EnteredScope {
public:
  explicit EnteredScope(Scope& s);
  EnteredScope(const EnteredScope&) = delete;
  EnteredScope& operator=(const EnteredScope&) = delete;
  ~EnteredScope();

private:
  Scope* outer_;
};

/// Calls a user's function for code that the device may run any number of times.
template <class... Arguments> nb::object call_back(nb::handle function, Arguments&&... arguments) {
  return call_python(from_package("_flow", "call_back"), function,
                     std::forward<Arguments>(arguments)...);
}

/// Gives `expand(carried)`, after repeating it for as long as it finds new variables to carry.
template <class Expand> auto until_types_settle(const Expand& expand) {
  for (nb::object carried;;) {
    try {
      return expand(carried);
    } catch (const nb::python_error& error) {
      if (!error.matches(from_package("_expansion", "Retry"))) {
        throw;
      }
    }
  }
}

/// Gives `function(*arguments)`, with Python's control flow on the device. It makes `carried`, the
/// types of the variables found so far, if that is null.
nb::object expand_function(nb::handle function, Scope& s, const nb::list& arguments,
                           nb::object& carried, bool is_kernel);

/// A signature that a function can point to for the life of the process.
nb::sig signature(const std::string& text);

/// Binds each operator, for a class of values or of tiles.
void bind_operators(nb::handle type);

void bind_stages(nb::module_& module);

} // namespace kiln::python
