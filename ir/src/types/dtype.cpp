// The public queries on dtypes and types.
#include "ir/src/fail.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/ir/op.hpp>
#include <kiln/ir/quote.hpp>

#include <algorithm>

namespace kiln {

using detail::info;

std::string_view name_of(StorageType dtype) { return info(dtype).name; }

std::size_t size_of(StorageType dtype) { return static_cast<std::size_t>(info(dtype).bytes); }

Kind kind_of(StorageType dtype) { return info(dtype).kind; }

bool has_sign(StorageType dtype) { return info(dtype).has_sign; }

StorageType parse_dtype(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < detail::dtype_table.size(); ++i) {
    if (detail::dtype_table[i].name == name) {
      return static_cast<StorageType>(i);
    }
    known += fmt::format("{}{}", i == 0 ? "" : ", ", detail::dtype_table[i].name);
  }
  fail(ErrorKind::InvalidArgument, "{} is not a dtype; the dtypes are {}", quote(name), known);
}

std::string ir::to_string(Type type) {
  std::string element{name_of(type.dtype)};
  if (type.lanes != 1) {
    element += fmt::format("x{}", type.lanes);
  }
  switch (type.space) {
  case Space::None: return "nothing";
  case Space::Value: break;
  case Space::Var: return fmt::format("var<{}>", element);
  case Space::Local: return fmt::format("local<{}>", element);
  case Space::Cluster: return fmt::format("cluster<{}>", element);
  case Space::Shared: return fmt::format("shared<{}>", element);
  case Space::In: return fmt::format("in<{}>", element);
  case Space::Out: return fmt::format("out<{}>", element);
  case Space::Tile: return fmt::format("tile<{}>", element);
  case Space::Map: return fmt::format("map<{}>", element);
  }
  return element;
}

std::size_t alignment_of(StorageType dtype, int lanes) {
  const std::size_t bytes = size_of(dtype) * static_cast<std::size_t>(lanes);
  return std::min(std::size_t{1} << std::countr_zero(bytes), widest_access);
}

} // namespace kiln
