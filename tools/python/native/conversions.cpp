// Converts host values and exceptions.
#include "conversions.hpp"

#include <unordered_map>

namespace kiln::python {

/// A `Scalar` as an object, which keeps a dtype that Python's numbers lack.
struct TypedScalar {
  Scalar value;
};

namespace {

nb::handle error_class;
nb::handle argument_error_class;

/// Null for the package's own code. The names and the code objects live as long as the process.
const char* file_of(nb::handle code) {
  static auto& files = *new std::unordered_map<PyObject*, std::string>;
  auto found = files.find(code.ptr());
  if (found == files.end()) {
    auto name = nb::cast<std::string>(from_package("_keys", "user_file")(code));
    found = files.emplace(code.inc_ref().ptr(), std::move(name)).first;
  }
  return found->second.empty() ? nullptr : found->second.c_str();
}

std::int64_t integer_in(nb::handle given) {
  if (PyIndex_Check(given.ptr()) == 0) {
    refuse(given, "a host integer");
  }
  const std::int64_t integer = PyLong_AsLongLong(given.ptr());
  if (integer == -1 && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return integer;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  if (!thrown) { // It is no C++ exception, but Python's way to end a thread.
    sleep_until_exit();
  }
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle type =
        error.kind() == ErrorKind::InvalidArgument ? argument_error_class : error_class;
    const std::string text = error.what();
    const nb::object raised =
        type(nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
    raised.attr("kind") = error.kind();
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

} // namespace

Location here() {
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    auto* const own = reinterpret_cast<PyFrameObject*>(frame.ptr());
    if (const char* file = file_of(nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(own))))) {
      return {file, PyFrame_GetLineNumber(own)};
    }
  }
  return {};
}

nb::object from_package(const char* module, const char* name) {
  return nb::module_::import_(fmt::format("kiln.{}", module).c_str()).attr(name);
}

void raise_type_error(std::string_view text) {
  throw nb::type_error(fmt::format("{}: {}", to_string(here()), text).c_str());
}

void refuse(nb::handle given, std::string_view wanted) {
  raise_type_error(fmt::format("this takes {}, and not {}", wanted, nb::inst_name(given).c_str()));
}

bool is_list(nb::handle given) {
  return nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given);
}

std::optional<Scalar> literal_in(nb::handle given) {
  if (nb::isinstance<nb::bool_>(given)) {
    return given.ptr() == Py_True;
  }
  if (nb::isinstance<nb::float_>(given)) {
    return PyFloat_AsDouble(given.ptr());
  }
  if (nb::isinstance<nb::int_>(given)) {
    std::uint64_t large = 0;
    const bool is_large = nb::try_cast(given, large) && !std::in_range<std::int64_t>(large);
    return is_large ? Scalar(large) : Scalar(integer_in(given));
  }
  if (nb::isinstance<TypedScalar>(given)) {
    return nb::cast<TypedScalar>(given).value;
  }
  const nb::object typed = from_package("_libraries", "typed_number")(given);
  return typed.is_none() ? std::nullopt : literal_in(typed);
}

Scalar From<Scalar>::convert(nb::handle given) {
  const std::optional<Scalar> literal = literal_in(given);
  if (!literal) {
    refuse(given, "a host number");
  }
  return *literal;
}

AnyDType From<AnyDType>::convert(nb::handle given) {
  StorageType dtype{};
  return {nb::try_cast(given, dtype, false)
              ? dtype
              : nb::cast<StorageType>(from_package("_libraries", "dtype_of")(given))};
}

Dims From<Dims>::convert(nb::handle given) {
  if (!is_list(given)) {
    return {integer_in(given)};
  }
  Dims dims;
  for (const nb::handle extent : given) {
    dims.push_back(integer_in(extent));
  }
  return dims;
}

Dim3 From<Dim3>::convert(nb::handle given) {
  const Dims dims = from<Dims>(given);
  if (dims.empty() || dims.size() > 3) {
    throw Error(ErrorKind::InvalidArgument, "give 1 to 3 extents, not " + to_string(dims), here());
  }
  return {dims[0], dims.size() > 1 ? dims[1] : 1, dims.size() > 2 ? dims[2] : 1};
}

nb::tuple to_tuple(const Dims& dims) {
  return nb::tuple(nb::cast(std::vector(dims.begin(), dims.end())));
}

nb::tuple to_tuple(Dim3 extents) { return nb::make_tuple(extents.x, extents.y, extents.z); }

void rethrow_in_cpp(nb::python_error& error) {
  if (!error.matches(error_class)) {
    throw std::move(error);
  }
  throw Error(nb::cast<ErrorKind>(error.value().attr("kind")), nb::str(error.value()).c_str());
}

void raise_current_exception() noexcept {
  try {
    nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
  } catch (nb::python_error& translated) {
    translated.restore();
  }
}

void bind_host_values(nb::module_& module) {
  auto dtypes = nb::enum_<StorageType>(module, "DType", "The type of one element.");
  for (int i = 0; i <= static_cast<int>(StorageType::Index); ++i) {
    const auto dtype = static_cast<StorageType>(i);
    std::string name(dtype == boolean ? "boolean" : name_of(dtype));
    if (dtype == index_type) {
      name = "index_type";
    }
    dtypes.value(name.c_str(), dtype);
  }
  dtypes.export_values()
      .def_prop_ro("itemsize", &size_of, "The bytes of one element.")
      .def_prop_ro("is_float", [](StorageType dtype) { return kind_of(dtype) == Kind::Float; })
      .def("__str__", [](StorageType dtype) { return name_of(dtype); });

  nb::class_<TypedScalar>(module, "Scalar", "A host number with a dtype of your choice.")
      .def(
          "__init__",
          [](TypedScalar* self, Scalar value, AnyDType dtype) {
            new (self) TypedScalar{Scalar(value, dtype.value, here())};
          },
          "value"_a, "dtype"_a)
      .def("__repr__", [](const TypedScalar& self) {
        return fmt::format("Scalar({}, {})", to_string(self.value), name_of(self.value.dtype()));
      });

  using enum ErrorKind;
  nb::enum_<ErrorKind>(module, "ErrorKind", "What went wrong, as an Error's `kind` has it.")
      .value("INVALID_ARGUMENT", InvalidArgument)
      .value("INVALID_KERNEL", InvalidKernel)
      .value("INVALID_LAUNCH", InvalidLaunch)
      .value("KERNEL_FAULT", KernelFault)
      .value("UNAVAILABLE", Unavailable)
      .value("OUT_OF_MEMORY", OutOfMemory)
      .value("COMPILATION", Compilation)
      .value("DRIVER", Driver)
      .value("DEVICE_LOST", DeviceLost)
      .value("IO", Io)
      .value("INTERNAL", Internal)
      .value("NOT_IN_BUNDLE", NotInBundle)
      .value("QUEUE_FULL", QueueFull)
      .value("TIMEOUT", Timeout)
      .value("SHUT_DOWN", ShutDown);
  module.def("_line", [] { return to_string(here()); });
  module.def("_set_error_classes", [](nb::handle error, nb::handle argument_error) {
    error_class = error.inc_ref();
    argument_error_class = argument_error.inc_ref();
  });
  nb::register_exception_translator(translate);
}

} // namespace kiln::python
