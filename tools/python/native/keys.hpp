// A Python value as bytes that change whenever a kernel that reads it could.
#pragma once

#include "conversions.hpp"

#include <llvm/ADT/SmallString.h>

namespace kiln::python {

/// A function's key has its code, and the keys of the globals, the closure and the defaults that it
/// reads. So a launch sees a change to any of those, or to a helper, without expanding anything.
class PythonKey {
public:
  void add(nb::handle value);
  void add_text(std::string_view text);

  template <class T> void add_bytes(const T& value) {
    const auto* const first = reinterpret_cast<const char*>(&value);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is keyed by its address.
    bytes_.append(first, first + sizeof(T));
  }

  /// False if it met something whose state it cannot see, such as an array, or too many objects.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] std::string_view text() const { return bytes_.str(); }

private:
  void add_function(nb::handle function);
  void add_object(nb::handle value);

  llvm::SmallString<256> bytes_;
  /// The functions and the objects that it has met, so that it follows a cycle only once.
  llvm::SmallVector<nb::object> met_;
  int budget_ = 2000;
  bool is_whole_ = true;
};

} // namespace kiln::python
