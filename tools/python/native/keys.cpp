// Numbers, tuples and functions are keyed here, since every launch has them. The module `_keys`
// takes apart anything else.
#include "keys.hpp"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace kiln::python {
namespace {

enum class Tag : std::uint8_t { Absent, Integer, Float, Text, Tuple, List, Same, Met, Parts };

/// A name that some code reads, and the attributes that it takes of that, in turn.
struct Read {
  /// Null for a variable of the closure.
  nb::handle global;
  Py_ssize_t cell;
  std::vector<nb::handle> attributes;
};

/// Whatever these hold lives as long as the process, so no address is used again.
struct Known {
  /// The objects that never change, such as modules and dtypes.
  llvm::DenseSet<PyObject*> constants{Py_None, Py_True, Py_False};
  /// By code object. Nothing if those cannot be told.
  llvm::DenseMap<PyObject*, const std::optional<std::vector<Read>>*> reads;
  nb::handle function_type = nb::module_::import_("types").attr("FunctionType").inc_ref();
  nb::handle code = PyUnicode_InternFromString("__code__");
  nb::handle globals = PyUnicode_InternFromString("__globals__");
  nb::handle closure = PyUnicode_InternFromString("__closure__");
  nb::handle defaults = PyUnicode_InternFromString("__defaults__");
  nb::handle keyword_defaults = PyUnicode_InternFromString("__kwdefaults__");
  nb::handle attributes = PyUnicode_InternFromString("__dict__");
  nb::handle contents = PyUnicode_InternFromString("cell_contents");
};

Known& known() {
  static Known* all = nullptr; // The GIL guards it. A static's own lock could deadlock with that.
  all = all == nullptr ? new Known : all;
  return *all;
}

const std::optional<std::vector<Read>>& reads_of(nb::handle code) {
  if (const auto* const found = known().reads.lookup(code.ptr())) {
    return *found;
  }
  const nb::handle listed = from_package("_keys", "reads")(code).release();
  auto* const reads = new std::optional<std::vector<Read>>;
  if (!listed.is_none()) {
    auto& all = reads->emplace();
    for (const nb::handle path : listed) {
      auto names = nb::cast<std::vector<nb::handle>>(path);
      const bool is_global = nb::isinstance<nb::str>(names.front());
      all.push_back({is_global ? names.front() : nb::handle(),
                     is_global ? 0 : nb::cast<Py_ssize_t>(names.front()),
                     {names.begin() + 1, names.end()}});
    }
  }
  return *(known().reads[code.inc_ref().ptr()] = reads);
}

} // namespace

void PythonKey::add(nb::handle value) {
  is_whole_ = is_whole_ && --budget_ > 0;
  if (!is_whole_) {
    return;
  }
  if (!value.is_valid()) {
    return add_bytes(Tag::Absent);
  }
  PyObject* const object = value.ptr();
  int overflow = 0;
  if (PyLong_CheckExact(object)) {
    add_bytes(Tag::Integer);
    add_bytes(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (overflow != 0) {
      add(nb::steal(PyNumber_ToBase(object, 16)));
    }
  } else if (PyFloat_CheckExact(object)) {
    add_bytes(Tag::Float);
    add_bytes(PyFloat_AsDouble(object));
  } else if (known().constants.contains(object)) {
    add_bytes(Tag::Same);
    add_bytes(object);
  } else if (std::string_view text; PyUnicode_CheckExact(object) && nb::try_cast(value, text)) {
    add_text(text);
  } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    add_bytes(PyTuple_CheckExact(object) ? Tag::Tuple : Tag::List);
    add_bytes(nb::len(value));
    for (auto element = value.begin(); is_whole_ && element != value.end(); ++element) {
      add(*element);
    }
  } else {
    add_object(value);
  }
}

void PythonKey::add_text(std::string_view text) {
  add_bytes(Tag::Text);
  add_bytes(text.size());
  bytes_.append(text);
}

void PythonKey::add_object(nb::handle value) {
  const auto* const met = llvm::find_if(met_, [&](nb::handle other) { return other.is(value); });
  if (met != met_.end()) {
    add_bytes(Tag::Met);
    return add_bytes(met - met_.begin());
  }
  if (value.type().is(known().function_type)) {
    met_.push_back(nb::borrow(value));
    return add_function(value);
  }
  const nb::object parts = from_package("_keys", "parts")(value);
  if (parts.is(value)) {
    known().constants.insert(value.inc_ref().ptr());
    return add(value);
  }
  met_.push_back(nb::borrow(value));
  is_whole_ = !parts.is_none();
  add_bytes(Tag::Parts);
  add(parts);
}

void PythonKey::add_function(nb::handle function) {
  const Known& names = known();
  const nb::object code = nb::getattr(function, names.code);
  const std::optional<std::vector<Read>>& reads = reads_of(code);
  if (!reads) {
    is_whole_ = false;
    return;
  }
  add_bytes(Tag::Same);
  add_bytes(code.ptr());
  add(nb::getattr(function, names.defaults));
  add(nb::getattr(function, names.keyword_defaults));
  if (const nb::object attributes = nb::getattr(function, names.attributes);
      nb::len(attributes) > 0) {
    add(attributes);
  }
  const nb::object globals = nb::getattr(function, names.globals);
  for (const Read& read : *reads) {
    nb::object value = read.global.is_valid()
                           ? nb::borrow(PyDict_GetItem(globals.ptr(), read.global.ptr()))
                           : nb::getattr(nb::getattr(function, names.closure)[read.cell],
                                         names.contents, nb::handle());
    for (const nb::handle attribute : read.attributes) {
      value = value.is_valid() ? nb::getattr(value, attribute, nb::handle()) : value;
    }
    add(value);
  }
}

} // namespace kiln::python
