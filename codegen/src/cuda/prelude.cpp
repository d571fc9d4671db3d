// Defines the types of generated code, which has no #include.
#include "codegen/src/cuda/prelude.hpp"

#include "ir/src/signature.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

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

void Prelude::define(std::string_view definition) {
  if (definitions_.insert(definition).second) {
    text_.append(definition).push_back('\n');
  }
}

const std::string& Prelude::type(StorageType dtype, int lanes) {
  std::string& name = types_.at(static_cast<std::size_t>(dtype)).at(lanes);
  if (!name.empty()) {
    return name;
  }
  name = to_string(Type{.dtype = dtype, .lanes = lanes});
  if (lanes > 1) {
    // The alignment is what makes a copy one wide access.
    define(fmt::format("struct alignas({}) {} {{ {} at[{}]; }};", alignment_of(dtype, lanes), name,
                       type(dtype), lanes));
  } else if (is_narrow_float(dtype)) {
    define(fmt::format("struct {} {{ {} bits; }};", name, type(unsigned_of(size_of(dtype)))));
  } else if (dtype != boolean) {
    define(fmt::format("using {} = {};", name, builtin_type(dtype)));
  }
  return name;
}

std::string Prelude::each(int count) {
  define(R"(#define EACH(n) _Pragma("unroll") for (int k = 0; k < n; ++k))");
  return fmt::format("EACH({})", count);
}

std::string Prelude::bit_cast(Type to, std::string_view value) {
  define("template <class To, class From> __device__ inline To bit_cast(From x) {\n"
         "  To y{}; memcpy(&y, &x, sizeof x < sizeof y ? sizeof x : sizeof y); return y;\n"
         "}");
  return fmt::format("bit_cast<{}>({})", type(to), value);
}

StorageType unsigned_of(std::size_t bytes) {
  return std::array{u8, u16, u32, u64}.at(std::countr_zero(bytes));
}

} // namespace kiln::detail::cuda
