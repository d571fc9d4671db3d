// Type rules for the tensor cores. A refusal states the hardware's rule.
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail::rules {
namespace {

struct MmaForm {
  StorageType dtype;
  int m;
  int k;
  int first_architecture;
};

/// u8 has the forms of i8, and e5m2 those of e4m3. An f32 is read as a tf32.
constexpr auto mma_forms = std::to_array<MmaForm>({
    {f16, 16, 8, 75},
    {f16, 16, 16, 80},
    {bf16, 16, 8, 80},
    {bf16, 16, 16, 80},
    {f32, 16, 4, 80},
    {f32, 16, 8, 80},
    {i8, 8, 16, 75},
    {i8, 16, 16, 80},
    {i8, 16, 32, 80},
    {e4m3, 16, 32, 89},
    {f64, 8, 4, 80},
    {f64, 16, 4, 90},
    {f64, 16, 8, 90},
    {f64, 16, 16, 90},
});

/// The two dtypes of a family can be mixed.
StorageType family_of(StorageType dtype) {
  if (dtype == u8) {
    return i8;
  }
  return dtype == e5m2 ? e4m3 : dtype;
}

/// Throws unless the tensor cores multiply the first two dtypes into the third.
void check_dtypes(const Function& function, const Instruction& product, StorageType a,
                  StorageType b, StorageType sum) {
  const StorageType family = family_of(a);
  if (family != family_of(b) || std::ranges::count(mma_forms, family, &MmaForm::dtype) == 0) {
    refuse(function, product,
           "both factors are f16, bf16, f32 or f64, or both are fp8, or both are i8 or u8");
  }
  StorageType wanted = family == f64 ? f64 : f32;
  wanted = family == i8 ? i32 : wanted;
  if (sum != wanted) {
    refuse(function, product,
           fmt::format("products of {} add up in {}", name_of(a), name_of(wanted)));
  }
}

std::string list_forms(StorageType family) {
  std::string text;
  for (const MmaForm& form : mma_forms) {
    if (form.dtype == family) {
      text += fmt::format("{}{}, {} and {} (m{}n8k{})", text.empty() ? "" : ", or ",
                          form.m * form.k / plane_units, form.k / 4, form.m / 4, form.m, form.k);
    }
  }
  return text;
}

void require_warpgroups(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::Warpgroups, instruction.location);
  require_whole(function, instruction, warpgroup_units);
}

/// Gives its columns.
std::int64_t check_accumulator(const Function& function, const Instruction& user,
                               std::size_t position) {
  const Instruction& array = function[user.operands[position]];
  if (array.op != Op::Local || array.type.lanes != 4) {
    refuse(function, user, "an accumulator is a local array with vectors of 4 lanes");
  }
  if (array.attributes[0] > 32 || (array.type.dtype != f32 && array.type.dtype != i32)) {
    refuse(function, user, "an accumulator has at most 32 vectors, of f32 or i32");
  }
  return 8 * array.attributes[0];
}

void check_panels(const Function& function, const Instruction& tile, const TileGeometry& geometry) {
  constexpr std::int64_t reach = std::int64_t{1} << 18; // A descriptor has 14 bits for it.
  const int line = line_bytes(geometry.swizzle);
  const std::int64_t step = geometry.swizzle == Swizzle::None ? line : swizzle_pattern_lines * line;
  require_attribute(function, tile, 3, geometry.width() > line ? step : 0, reach - step, step);

  const std::int64_t bytes = function[tile.operands[0]].attributes[0] * swizzle_piece_bytes;
  if (bytes < geometry.bytes() || bytes % line != 0) {
    refuse(function, tile,
           fmt::format(
               "the tile spans {} bytes, in an array of whole lines of {}, but this one has {}",
               geometry.bytes(), line, bytes));
  }
}

} // namespace

Type mma(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::TensorCores, instruction.location);
  const Type a = value_operand(function, instruction, 0);
  const Type sum = value_operand(function, instruction, 2);
  check_dtypes(function, instruction, a.dtype, value_operand(function, instruction, 1).dtype,
               sum.dtype);
  const ProductShape shape = shape_of(function, instruction);
  const auto* form = std::ranges::find_if(mma_forms, [&](const MmaForm& known) {
    return known.dtype == family_of(a.dtype) && known.m == shape.m && known.k == shape.k;
  });
  if (form == mma_forms.end() || a.lanes * plane_units != shape.m * shape.k) {
    refuse(function, instruction, "their lanes must be " + list_forms(family_of(a.dtype)));
  }
  if (const Target& target = function.header.target;
      target.architecture < form->first_architecture) {
    refuse(function, instruction,
           fmt::format("m{}n8k{} of {} came with sm_{}, and this is {}", shape.m, shape.k,
                       name_of(a.dtype), form->first_architecture, target.name()));
  }
  require_whole(function, instruction, plane_units);
  return sum;
}

Type matrices(const Function& function, const Instruction& instruction) {
  const bool is_load = instruction.op == Op::LoadMatrices;
  function.header.target.require(is_load ? Feature::TensorCores : Feature::Tma,
                                 instruction.location);
  const Type array = shared_operand(function, instruction, 0);
  if (vector_bytes(array) != swizzle_piece_bytes || size_of(array.dtype) > 4 ||
      array.dtype == boolean) {
    refuse(function, instruction,
           "a matrix's row is one vector of 16 bytes, with numbers of at most 32 bits");
  }
  const Type fragment = is_load ? Type{.dtype = array.dtype, .lanes = instruction.type.lanes}
                                : value_operand(function, instruction, 2);
  const std::int64_t bytes = vector_bytes(fragment);
  if (fragment.dtype != array.dtype || (bytes != 4 && bytes != 8 && bytes != 16)) {
    refuse(function, instruction,
           fmt::format("a unit holds 4 bytes of {} for each of 1, 2 or 4 matrices",
                       name_of(array.dtype)));
  }
  if (static_cast<MatrixOrder>(instruction.attributes[0]) == MatrixOrder::ColumnMajor &&
      size_of(array.dtype) != 2) {
    refuse(function, instruction, "only numbers of 16 bits can be transposed");
  }
  require_whole(function, instruction, plane_units);
  return is_load ? fragment : nothing;
}

Type tile(const Function& function, const Instruction& instruction) {
  require_warpgroups(function, instruction);
  Type type = shared_operand(function, instruction, 0);
  if (vector_bytes(type) != swizzle_piece_bytes) {
    refuse(function, instruction, "a tile lies in an array with vectors of 16 bytes");
  }
  require_attribute(function, instruction, 0, 8, 256, 8);
  type.space = Space::Tile;
  const TileGeometry geometry({.type = type, .attributes = instruction.attributes});
  if (geometry.order == MatrixOrder::ColumnMajor && size_of(type.dtype) != 2) {
    refuse(function, instruction,
           "only f16 and bf16 can be column-major; store the others along k");
  }
  check_panels(function, instruction, geometry);
  return type;
}

Type wgmma(const Function& function, const Instruction& instruction) {
  require_warpgroups(function, instruction);
  const std::int64_t columns = check_accumulator(function, instruction, 0);
  const Instruction& a = function[instruction.operands[1]];
  const Instruction& b = function[instruction.operands[2]];
  const bool is_fragment =
      a.type.space == Space::Value && vector_bytes(a.type) == swizzle_piece_bytes;
  if (!is_fragment && (a.op != Op::Tile || a.attributes[0] != 64)) {
    refuse(function, instruction, "a is a tile of 64 rows, or a vector of 16 bytes in each unit");
  }
  if (b.op != Op::Tile || b.attributes[0] != columns) {
    refuse(function, instruction,
           fmt::format("b is a tile with a row for each of the accumulator's {} columns", columns));
  }
  if (a.type.dtype == f64) {
    refuse(function, instruction, "only mma multiplies f64");
  }
  check_dtypes(function, instruction, a.type.dtype, b.type.dtype,
               function[instruction.operands[0]].type.dtype);
  if (family_of(a.type.dtype) == i8 && columns > 32 && columns % 16 != 0) {
    refuse(function, instruction, "past 32, the columns of an i32 accumulator come in sixteens");
  }
  if (value_operand(function, instruction, 3) != Type{.dtype = boolean}) {
    refuse(function, instruction, "whether to accumulate is one bool");
  }
  return nothing;
}

Type wgmma_group(const Function& function, const Instruction& instruction) {
  require_warpgroups(function, instruction);
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    check_accumulator(function, instruction, i);
  }
  if (instruction.op == Op::WgmmaWait) {
    require_attribute(function, instruction, 0, 0, 7);
  }
  return nothing;
}

Type register_budget(const Function& function, const Instruction& instruction) {
  require_warpgroups(function, instruction);
  require_attribute(function, instruction, 0, 24, 256, 8);
  return nothing;
}

} // namespace kiln::detail::rules
