// How Python's values become the C++ API's parameters, and which Python line is running.
#pragma once

#include "gil.hpp"

#include <kiln/kiln.hpp>

#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {

namespace nb = nanobind;
using namespace nb::literals;

/// The innermost running line that is not in Kiln's own package.
Location here();

/// An attribute of one of the package's Python modules, such as ("_flow", "expand").
nb::object from_package(const char* module, const char* name);

/// Raises a TypeError that says what was wanted, and what came.
[[noreturn]] void refuse(nb::handle given, std::string_view wanted);

/// Raises a TypeError that names the user's line.
[[noreturn]] void raise_type_error(std::string_view text);

/// Whether it is a tuple or a list.
bool is_list(nb::handle given);

/// A bool, an int, a float, one of NumPy's numbers or a `Scalar`. Nothing for anything else.
std::optional<Scalar> literal_in(nb::handle given);

/// Has a `name` for signatures, and a `convert` that throws with a remedy. A type that has one is
/// converted by it, so its functions cannot be overloaded.
template <class T> struct From;

template <class T> T from(nb::handle given) { return From<T>::convert(given); }

/// A tuple or a list, each of whose elements is converted.
template <class T> struct List : std::vector<T> {};

template <class T> struct From<List<T>> {
  static constexpr auto name = nb::detail::const_name("collections.abc.Sequence[") + From<T>::name +
                               nb::detail::const_name("]");
  static List<T> convert(nb::handle given) {
    if (!is_list(given)) {
      refuse(given, "a tuple or a list");
    }
    List<T> list;
    for (const nb::handle element : given) {
      list.push_back(from<T>(element));
    }
    return list;
  }
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot have them.
#define KILN_CONVERSION(Type, python_name)                                                         \
  template <> struct From<Type> {                                                                  \
    static constexpr auto name = nb::detail::const_name(python_name);                              \
    static Type convert(nb::handle given);                                                         \
  }

/// A dtype of Kiln's, NumPy's or PyTorch's, or its name.
struct AnyDType {
  StorageType value;
};

KILN_CONVERSION(AnyDType, "object");
KILN_CONVERSION(Dims, "int | collections.abc.Sequence[int]");
KILN_CONVERSION(Dim3, "int | collections.abc.Sequence[int]");
KILN_CONVERSION(Scalar, "float");

nb::tuple to_tuple(const Dims& dims);
nb::tuple to_tuple(Dim3 extents);

void bind_host_values(nb::module_& module);
/// Throws a `kiln.Error` as the C++ one that it was, and any other exception as it is.
[[noreturn]] void rethrow_in_cpp(nb::python_error& error);

/// Sets the Python exception for the one that is being handled, as a bound function would.
void raise_current_exception() noexcept;

/// Runs a slot's `use(object)` as a bound method would be run, in far less time.
template <class Self, class Use> PyObject* in_slot(PyObject* self, const Use& use) {
  try {
    if (!nb::inst_ready(self)) {
      throw nb::type_error("this object has not been initialized");
    }
    return use(*nb::inst_ptr<Self>(self)).release().ptr();
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

/// The slot that makes objects of `Self` callable.
template <class Self, auto Call> PyType_Slot call_slot() {
  const ternaryfunc call = [](PyObject* self, PyObject* args, PyObject* kwargs) {
    static const nb::handle no_keywords = nb::dict().release();
    return in_slot<Self>(self, [&](Self& own) {
      return std::invoke(Call, own, nb::borrow<nb::args>(args),
                         nb::borrow<nb::kwargs>(kwargs == nullptr ? no_keywords : kwargs));
    });
  };
  return {Py_tp_call, reinterpret_cast<void*>(call)};
}

/// Has Ctrl-C stop any tuning on the device.
void allow_interruption(const Device& device);

void bind_runtime(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_values(nb::module_& module);
void bind_scope(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_hardware(nb::module_& module);
void bind_tiles(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_command(nb::module_& module);
/// Makes `==` and truth errors for the device's objects, where Python's defaults would mislead.
void bind_host_refusals(nb::module_& module);

} // namespace kiln::python

/// It converts as the function is called, where an exception is allowed.
template <class T>
  requires requires { kiln::python::From<T>::name; }
struct nanobind::detail::type_caster<T> {
  using Value = T;
  template <class> using Cast = T;
  static constexpr auto Name = kiln::python::From<T>::name; // NOLINT(*-identifier-naming)

  template <class> static constexpr bool can_cast() { return true; }
  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    given = source;
    return true;
  }
  explicit operator T() const { return kiln::python::from<T>(given); }

  /// A kernel's values have one class in Python, whatever their kind.
  static handle from_cpp(const T& value, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
    return make_caster<kiln::Number>::from_cpp(kiln::Number(value), rv_policy::move, cleanup);
  }

  handle given;
};
