// Type rules for asynchronous copies, and for the barriers that pace them.
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"
#include "ir/src/ops/window.hpp"

#include <fmt/core.h>

namespace kiln::detail::rules {
namespace {

constexpr std::int64_t max_pending_groups = 63;
constexpr std::int64_t max_box_extent = 256;
constexpr std::int64_t max_box_pixels = 1024;

void require_tma(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::Tma, instruction.location);
}

void check_mbarriers(const Function& function, const Instruction& user, std::size_t position) {
  const Type array = function[user.operands[position]].type;
  const bool may_be_remote = user.op == Op::MbarrierArrive;
  if (array.space == Space::Cluster && !may_be_remote) {
    refuse(function, user, "a unit can only arrive on another cube's mbarrier");
  }
  if (array.element() != Type{.dtype = u64} ||
      (array.space != Space::Shared && array.space != Space::Cluster)) {
    refuse(function, user, "mbarriers are a shared array of u64");
  }
  require_integer(function, user, position + 1, "the index");
}

void check_extents(const Function& function, const Instruction& map, const BoxGeometry& box) {
  for (std::size_t axis = 0; axis < BoxGeometry::max_rank; ++axis) {
    if ((map.attributes[1 + axis] != 0) != (axis < box.extents.size())) {
      refuse(function, map,
             fmt::format("its rank is {0}, so the box needs {0} extents", box.extents.size()));
    }
    require_attribute(function, map, 1 + axis, axis < box.extents.size() ? 1 : 0, max_box_extent);
  }
  if (box.is_remainder &&
      (box.rank() < 2 || box.bytes() != box.extents.end()[-2] * box.row_bytes())) {
    refuse(function, map, "a remainder takes a box of two axes or more, which is one matrix");
  }
}

void check_window(const Function& function, const Instruction& map, const BoxGeometry& box) {
  require_attribute(function, map, 1, 1, max_box_pixels);
  require_attribute(function, map, 2, 1, max_box_extent);
  for (std::size_t axis = box.window.size(); axis < max_window_axes; ++axis) {
    if (window_axis(map, axis) != WindowAxis{}) {
      refuse(function, map,
             fmt::format("its rank is {}, so the window has no axis {}", box.rank(), axis));
    }
  }
  if (const std::string obstacle = obstacle_to_window(box.window); !obstacle.empty()) {
    refuse(function, map, obstacle + "; ask allows_im2col first");
  }
}

void check_row(const Function& function, const Instruction& map, const BoxGeometry& box) {
  if (box.swizzle == Swizzle::None && box.row_bytes() % swizzle_piece_bytes != 0) {
    refuse(function, map,
           fmt::format("a box's row is a multiple of 16 bytes, not {}", box.row_bytes()));
  }
  if (box.swizzle != Swizzle::None && box.row_bytes() != line_bytes(box.swizzle)) {
    refuse(function, map,
           fmt::format("with this swizzle a box's row is {} bytes, not {}; copy a wider tile as "
                       "several boxes",
                       line_bytes(box.swizzle), box.row_bytes()));
  }
}

void check_coordinates(const Function& function, const Instruction& copy, const BoxGeometry& box) {
  const bool is_load = copy.op == Op::TmaLoad;
  const std::size_t first = is_load ? TmaOperands::mbarriers + 2 : TmaOperands::map + 1;
  const std::size_t given = copy.operands.size() - first;
  const std::size_t rank = box.rank();
  const std::size_t taps = box.window.size();
  if (given != rank + taps && (!is_load || given != rank + taps + 1)) {
    refuse(function, copy,
           fmt::format("the tensor's rank is {0}, so it takes {0} coordinates{1}", rank,
                       taps == 0 ? "" : fmt::format(" and {} for the tap", taps)));
  }
  for (std::size_t i = 0; i < rank + taps; ++i) {
    require_integer(function, copy, first + i, i < rank ? "a coordinate" : "a tap");
  }
  if (given > rank + taps) {
    require_integer(function, copy, first + rank + taps, "the set of cubes");
  }
}

void check_copy_hint(const Function& function, const Instruction& copy) {
  const auto hint = static_cast<CacheHint>(copy.attributes[0]);
  if (hint == CacheHint::L2Only || hint == CacheHint::NoAllocate) {
    refuse(function, copy, "TMA never uses L1, so its hints are Streaming and Keep");
  }
}

} // namespace

Type shared_operand(const Function& function, const Instruction& instruction,
                    std::size_t position) {
  const Type array = function[instruction.operands[position]].type;
  if (array.space != Space::Shared || array.dtype == index_type) {
    refuse(function, instruction,
           "it takes the cube's own shared memory, of a dtype other than index");
  }
  require_integer(function, instruction, position + 1, "the index");
  return array;
}

void require_attribute(const Function& function, const Instruction& instruction,
                       std::size_t position, std::int64_t least, std::int64_t most,
                       std::int64_t step) {
  const std::int64_t value = instruction.attributes[position];
  if (value < least || value > most || value % step != 0) {
    refuse(function, instruction,
           fmt::format("'{}' must be {}from {} to {}, not {}",
                       info(instruction.op).attributes[position].name,
                       step == 1 ? "" : fmt::format("a multiple of {} ", step), least, most,
                       value));
  }
}

void require_whole(const Function& function, const Instruction& instruction, int units) {
  if (const std::int64_t given = function.header.cube_dim.count(); given % units != 0) {
    refuse(function, instruction,
           fmt::format("{0} units run it together, so the cube needs a multiple of {0}, not {1}",
                       units, given));
  }
}

Type copy_async(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::AsyncCopies, instruction.location);
  const Type to = shared_operand(function, instruction, 0);
  const Type from = function[instruction.operands[2]].type;
  if (!is_tensor(from) || from.dtype != to.dtype || (from.lanes != to.lanes && from.lanes != 1)) {
    refuse(function, instruction,
           "it copies from a tensor with the array's dtype and vector size, or of single elements");
  }
  if (const std::int64_t bytes = vector_bytes(to); bytes != 4 && bytes != 8 && bytes != 16) {
    refuse(function, instruction, "it copies vectors of 4, 8 or 16 bytes");
  }
  require_integer(function, instruction, 3, "the index");
  if (value_operand(function, instruction, 4) != Type{.dtype = boolean}) {
    refuse(function, instruction, "whether to read is one bool");
  }
  return nothing;
}

Type copy_group(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::AsyncCopies, instruction.location);
  if (instruction.op == Op::CopyWait) {
    require_attribute(function, instruction, 0, 0, max_pending_groups);
  }
  return nothing;
}

Type mbarrier(const Function& function, const Instruction& instruction) {
  require_tma(function, instruction);
  check_mbarriers(function, instruction, 0);
  if (instruction.op == Op::MbarrierWait) {
    require_integer(function, instruction, 2, "the phase");
  } else if (instruction.operands.size() > 2) {
    if (instruction.operands.size() > 3 || instruction.attributes[0] != 0) {
      refuse(function, instruction, "it takes its bytes as one operand, or as an attribute");
    }
    require_integer(function, instruction, 2, "the count of bytes");
  } else {
    require_attribute(function, instruction, 0, instruction.op == Op::MbarrierInit ? 1 : 0,
                      max_mbarrier_count);
  }
  return nothing;
}

Type tensor_map(const Function& function, const Instruction& instruction) {
  require_tma(function, instruction);
  const Instruction& tensor = function[instruction.operands[0]];
  const bool is_im2col = instruction.op == Op::Im2colMap;
  const int least_rank = is_im2col ? 3 : 1;
  if (!is_tensor(tensor.type) || tensor.attributes[0] < least_rank ||
      std::cmp_greater(tensor.attributes[0], BoxGeometry::max_rank)) {
    refuse(function, instruction, fmt::format("TMA takes tensors of {} to 5 axes", least_rank));
  }
  const BoxGeometry box(function, instruction);
  (is_im2col ? check_window : check_extents)(function, instruction, box);
  check_row(function, instruction, box);
  return {.dtype = tensor.type.dtype, .space = Space::Map};
}

Type tma(const Function& function, const Instruction& instruction) {
  const Type array = shared_operand(function, instruction, 0);
  const Instruction& map = function[instruction.operands[TmaOperands::map]];
  if (map.type.space != Space::Map || map.type.dtype != array.dtype) {
    refuse(function, instruction, "it takes the map of a tensor with the array's dtype");
  }
  if (instruction.op == Op::TmaLoad) {
    check_mbarriers(function, instruction, TmaOperands::mbarriers);
  } else if (map.op == Op::Im2colMap) {
    refuse(function, instruction, "an im2col_map is only for loads; store through a tensor_map");
  } else if (function[map.operands[0]].type.space == Space::In) {
    refuse(function, instruction, "an In cannot be written; make it an Out");
  }
  const BoxGeometry box(function, map);
  if (box.is_remainder && instruction.op != Op::TmaLoad) {
    refuse(function, instruction, "a remainder is only for loads; store through a whole box");
  }
  check_coordinates(function, instruction, box);
  const std::int64_t bytes = function[instruction.operands[0]].attributes[0] * vector_bytes(array);
  if (bytes < box.bytes()) {
    refuse(function, instruction,
           fmt::format("the box has {} bytes, and the array only {}", box.bytes(), bytes));
  }
  constexpr std::array<StorageType, 6> added{f16, bf16, f32, i32, u32, u64};
  if (instruction.op == Op::TmaAdd && !llvm::is_contained(added, array.dtype)) {
    refuse(function, instruction, "TMA adds f16, bf16, f32, i32, u32 and u64");
  }
  check_copy_hint(function, instruction);
  return nothing;
}

Type bulk_copy(const Function& function, const Instruction& instruction) {
  require_tma(function, instruction);
  const Type array = shared_operand(function, instruction, 0);
  const Type tensor = function[instruction.operands[BulkOperands::tensor]].type;
  if (!is_tensor(tensor) || tensor.element() != array.element() ||
      vector_bytes(array) != swizzle_piece_bytes) {
    refuse(function, instruction,
           "it takes an array and a tensor of one dtype, both in vectors of 16 bytes");
  }
  require_integer(function, instruction, BulkOperands::tensor + 1, "the index");
  if (instruction.op == Op::BulkLoad) {
    check_mbarriers(function, instruction, BulkOperands::mbarriers);
  } else if (tensor.space == Space::In) {
    refuse(function, instruction, "an In cannot be written; make it an Out");
  }
  require_attribute(function, instruction, BulkOperands::length, 1,
                    function[instruction.operands[0]].attributes[0]);
  check_copy_hint(function, instruction);
  return nothing;
}

Type tma_group(const Function& function, const Instruction& instruction) {
  require_tma(function, instruction);
  if (instruction.op == Op::TmaWait) {
    require_attribute(function, instruction, 0, 0, max_pending_groups);
  }
  return nothing;
}

Type named_barrier(const Function& function, const Instruction& instruction) {
  require_integer(function, instruction, 0, "the barrier's number");
  require_whole(function, instruction, plane_units);
  require_attribute(function, instruction, 0, plane_units, function.header.cube_dim.count(),
                    plane_units);
  return nothing;
}

} // namespace kiln::detail::rules
