// Defines the types of generated code, which has no #include.
#include "codegen/src/cuda/prelude.hpp"

#include "ir/src/function/signature.hpp"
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
    define_vector({.dtype = dtype, .lanes = lanes}, name);
  } else if (is_narrow_float(dtype)) {
    define(fmt::format("struct {} {{ {} bits; }};", name, type(unsigned_of(size_of(dtype)))));
  } else if (dtype != boolean) {
    define(fmt::format("using {} = {};", name, builtin_type(dtype)));
  }
  return name;
}

void Prelude::define_vector(Type vector, const std::string& name) {
  const StorageType dtype = vector.dtype;
  const StorageType field = field_dtype(vector);
  const std::string& lane = type(dtype);
  // The alignment is what makes a copy one wide access.
  const std::string head =
      fmt::format("struct alignas({}) {}", alignment_of(dtype, vector.lanes), name);
  if (field == dtype) {
    return define(fmt::format("{} {{ {} at[{}]; }};", head, lane, vector.lanes));
  }
  const int per_word = info(field).bytes / info(dtype).bytes;
  const std::string& bits = type(unsigned_of(size_of(dtype)));
  define(fmt::format(R"({0} {{
  {1} words[{2}];
  __device__ {3} lane(int k) const {{ return {{{4}(words[k / {5}] >> k % {5} * {6})}}; }}
  __device__ void append(int k, {3} x) {{
    words[k / {5}] = (k % {5} ? words[k / {5}] : 0) | {1}({7}) << k % {5} * {6};
  }}
}};)",
                     head, type(field), vector.lanes / per_word, lane,
                     is_narrow_float(dtype) ? bits : lane, per_word, 8 * size_of(dtype),
                     is_narrow_float(dtype) ? "x.bits" : bits + "(x)"));
}

std::string Prelude::assign_lanes(Type vector, std::string_view name, std::string_view value) {
  return field_dtype(vector) == vector.dtype
             ? fmt::format("{} {}.at[k] = {};", each(vector.lanes), name, value)
             : fmt::format("{} {}.append(k, {});", each(vector.lanes), name, value);
}

std::string Prelude::each(int count) {
  if (count == 1) { // A loop would only cost NVVM time.
    return "if (constexpr int k = 0; true)";
  }
  define(R"(#define EACH(n) _Pragma("unroll") for (int k = 0; k < n; ++k))");
  return fmt::format("EACH({})", count);
}

std::string Prelude::bit_cast(Type to, std::string_view value) {
  define("template <class To, class From> __device__ inline To bit_cast(From x) {\n"
         "  To y{}; memcpy(&y, &x, sizeof x < sizeof y ? sizeof x : sizeof y); return y;\n"
         "}");
  return fmt::format("bit_cast<{}>({})", type(to), value);
}

StorageType field_dtype(Type vector) {
  const std::size_t word = std::min<std::size_t>(alignment_of(vector.dtype, vector.lanes), 4);
  // A vector of bools is nearly always a set of predicates.
  return word > size_of(vector.dtype) && vector.dtype != boolean ? unsigned_of(word) : vector.dtype;
}

std::string spell_lane(Type type, std::string_view name, std::string_view which) {
  if (type.lanes == 1) {
    return std::string(name);
  }
  return field_dtype(type) == type.dtype ? fmt::format("{}.at[{}]", name, which)
                                         : fmt::format("{}.lane({})", name, which);
}

StorageType unsigned_of(std::size_t bytes) {
  return std::array{u8, u16, u32, u64}.at(std::countr_zero(bytes));
}

} // namespace kiln::detail::cuda
