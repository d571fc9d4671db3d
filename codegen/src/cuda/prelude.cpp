// Defines the types of generated code, which has no #include.
#include "codegen/src/cuda/prelude.hpp"

#include "ir/src/signature.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

namespace kiln::detail::cuda {
namespace {

std::string builtin_type(StorageType dtype) {
  if (kind_of(dtype) == Kind::Float) {
    return dtype == f32 ? "float" : "double";
  }
  constexpr std::array by_size{"char", "short", "int", "long long"};
  return fmt::format("{} {}", has_sign(dtype) ? "signed" : "unsigned",
                     by_size.at(std::countr_zero(size_of(dtype))));
}

} // namespace

void Prelude::define(std::string definition) {
  if (std::ranges::find(definitions_, definition) == definitions_.end()) {
    definitions_.push_back(std::move(definition));
  }
}

std::string Prelude::type(StorageType dtype, int lanes) {
  const Type wanted{.dtype = dtype, .lanes = lanes};
  std::string name = to_string(wanted);
  if (std::ranges::find(types_, wanted) != types_.end()) {
    return name;
  }
  types_.push_back(wanted);
  if (lanes > 1) {
    // The alignment is what makes a copy one wide access.
    define(fmt::format("struct alignas({}) {} {{ {} at[{}]; }};", alignment_of(dtype, lanes), name,
                       type(dtype), lanes));
  } else if (is_narrow_float(dtype)) {
    define(fmt::format("struct {} {{ {} bits; }};", name, type(u16)));
  } else if (dtype != boolean) {
    define(fmt::format("using {} = {};", name, builtin_type(dtype)));
  }
  return name;
}

std::string Prelude::text() const {
  std::string text;
  for (const std::string& definition : definitions_) {
    text += definition + '\n';
  }
  return text;
}

char register_constraint(StorageType dtype) {
  if (kind_of(dtype) == Kind::Float) {
    return dtype == f32 ? 'f' : 'd';
  }
  return size_of(dtype) == 4 ? 'r' : 'l';
}

std::string ptx_type(StorageType dtype) {
  std::string name(name_of(dtype));
  std::ranges::replace(name, 'i', 's');
  return name;
}

} // namespace kiln::detail::cuda
