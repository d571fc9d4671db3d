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

  /// True once for each key, so that a definition need not be spelled again for each use.
  [[nodiscard]] bool is_first_use(std::string_view key) { return used_.insert(key).second; }

  /// The C++ name of a lowered type, which is also its name in the IR.
  const std::string& type(StorageType dtype, int lanes = 1);
  const std::string& type(Type value) { return type(value.dtype, value.lanes); }

  /// The head of an unrolled loop that counts `k` up to `count`.
  std::string each(int count);

  /// A statement that gives each lane `k` of the vector `name` a value.
  std::string assign_lanes(Type vector, std::string_view name, std::string_view value);

  /// The bytes of `value` as a `to`, cut short or filled up with zeros.
  std::string bit_cast(Type to, std::string_view value);

  [[nodiscard]] const std::string& text() const { return text_; }

private:
  void define_vector(Type vector, const std::string& name);

  const FunctionHeader& header_;
  llvm::StringSet<> definitions_;
  llvm::StringSet<> used_;
  /// By dtype and lanes. Empty until the type is defined.
  std::array<std::array<std::string, max_lanes + 1>, dtype_table.size()> types_;
  std::string text_;
};

/// What the C++ struct of a vector holds an array of. Lanes of one or two bytes lie in words, as
/// they do in registers. As fields of their own, NVVM would take each word apart and put it
/// together again at every branch and loop.
StorageType field_dtype(Type vector);

/// What an array of this type holds. Any byte but 0 is a true bool, which C++ leaves undefined, so
/// bools in memory are u8. Any other type is itself.
constexpr Type in_memory(Type type) {
  const bool is_array = type.space != Space::Value && type.space != Space::Var;
  return {is_array && type.dtype == boolean ? u8 : type.dtype, type.lanes, type.space};
}

/// One lane of the value `name`. A scalar stands for every lane.
std::string spell_lane(Type type, std::string_view name, std::string_view which);

/// The unsigned dtype of this many bytes.
StorageType unsigned_of(std::size_t bytes);

} // namespace kiln::detail::cuda
