// The definitions above a generated kernel. Each is written only if the kernel uses it, which
// keeps the source short to read and quick to compile.
#pragma once

#include "ir/src/function.hpp"

#include <string>
#include <vector>

namespace kiln::detail::cuda {

class Prelude {
public:
  /// Adds a definition, unless it is there. Whatever it uses must have been added before.
  void define(std::string definition);

  /// The C++ name of a lowered type, which is also its name in the IR.
  std::string type(StorageType dtype, int lanes = 1);
  std::string type(Type value) { return type(value.dtype, value.lanes); }

  [[nodiscard]] std::string text() const;

private:
  std::vector<std::string> definitions_;
  std::vector<Type> types_;
};

/// The letter that asks inline PTX for a register of this dtype, of 32 or 64 bits.
char register_constraint(StorageType dtype);

/// The PTX name of a dtype: "s32", "u64", "f32".
std::string ptx_type(StorageType dtype);

} // namespace kiln::detail::cuda
