// The definitions above a generated kernel. Each is written only if the kernel uses it, which
// keeps the source short to read and quick to compile.
#pragma once

#include "ir/src/function.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/ADT/StringSet.h>

#include <array>
#include <string>

namespace kiln::detail::cuda {

class Prelude {
public:
  explicit Prelude(const FunctionHeader& header) : header_(header) {}

  /// What the spelling of an operation may depend on.
  [[nodiscard]] const FunctionHeader& header() const { return header_; }
  [[nodiscard]] bool is_at_least(int architecture) const {
    return header_.target.architecture >= architecture;
  }

  /// Adds a definition, unless it is there. Whatever it uses must have been added before.
  void define(std::string_view definition);

  /// The C++ name of a lowered type, which is also its name in the IR.
  const std::string& type(StorageType dtype, int lanes = 1);
  const std::string& type(Type value) { return type(value.dtype, value.lanes); }

  /// The head of an unrolled loop that counts `k` up to `count`.
  std::string each(int count);

  /// The bytes of `value` as a `to`, cut short or filled up with zeros.
  std::string bit_cast(Type to, std::string_view value);

  [[nodiscard]] const std::string& text() const { return text_; }

private:
  const FunctionHeader& header_;
  llvm::StringSet<> definitions_;
  /// By dtype and lanes. Empty until the type is defined.
  std::array<std::array<std::string, max_lanes + 1>, dtype_table.size()> types_;
  std::string text_;
};

/// The unsigned dtype of this many bytes.
StorageType unsigned_of(std::size_t bytes);

} // namespace kiln::detail::cuda
