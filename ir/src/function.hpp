// The IR of one kernel: one record per instruction, index handles, and nested blocks.
#pragma once

#include <kiln/ir/builder.hpp>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

using ir::Op;
using ir::Space;
using ir::Type;

/// Names an instruction, and the value that it gives.
enum class ValueId : std::uint32_t {};

constexpr std::size_t index_of(ValueId id) { return static_cast<std::size_t>(id); }

/// Instructions in the order in which they run.
using Block = std::vector<ValueId>;

/// One instruction. The op's row in the op table says how many operands, attributes and blocks it
/// has.
struct Instruction {
  Op op{};
  Type type{};
  llvm::SmallVector<ValueId, 4> operands{};
  llvm::SmallVector<std::int64_t, 1> attributes{};
  std::vector<Block> blocks{};
  std::string name{};
  /// For errors only: it reaches neither the text nor the key of a binary.
  Location location{};
};

/// With 32-bit indices, no launch has a position or an extent beyond this. It is half of what
/// fits, so that a kernel can add two indices, or step past the end.
inline constexpr std::int64_t max_32_bit_index = std::int64_t{1} << 30;

/// The most axes of a tensor.
inline constexpr int max_parameter_rank = 8;

/// What is fixed for a kernel before it is expanded.
struct FunctionHeader {
  std::string name{};
  Target target{};
  Dim3 cube_dim{};
  /// The cubes of each cluster.
  Dim3 cluster_dim{};
  /// What `index` is lowered to: i32 or i64.
  StorageType index_dtype = StorageType::I32;
  /// Whether `a * b + c` must round twice.
  bool strict = false;
  /// Whether a GPU skips and reports an access that is out of range.
  bool checked = false;
  /// Whether an output may share memory with another argument.
  bool overlapping = false;

  /// False for a function that kernels inline, which has no cube of its own.
  [[nodiscard]] bool is_kernel() const { return cube_dim.x != 0; }
};

/// The header of a traced function, whose code means what it would in a checked kernel.
inline FunctionHeader inlined_header(std::string name, const Target& target) {
  return {.name = std::move(name),
          .target = target,
          .cube_dim = {0, 0, 0},
          .index_dtype = i64,
          .checked = true};
}

struct Function {
  FunctionHeader header{};
  /// Every instruction ever made. Only those that `body` reaches are part of the kernel.
  std::vector<Instruction> instructions{};
  /// The body starts with the parameters.
  Block body{};
  /// Values of the body. A kernel has none.
  std::vector<ValueId> results{};

  [[nodiscard]] std::span<const ValueId> parameters() const {
    return {body.begin(), std::ranges::find_if(
                              body, [&](ValueId id) { return (*this)[id].op != Op::Parameter; })};
  }

  Instruction& operator[](ValueId id) { return instructions[index_of(id)]; }
  const Instruction& operator[](ValueId id) const { return instructions[index_of(id)]; }

  /// The dtype that back ends compute with.
  [[nodiscard]] StorageType lowered(StorageType dtype) const {
    return dtype == index_type ? header.index_dtype : dtype;
  }
  [[nodiscard]] Type lowered(Type type) const {
    type.dtype = lowered(type.dtype);
    return type;
  }
};

/// Calls `visit(id)` for every instruction in and under `block`, in the order of the text.
template <class Visit> void walk(const Function& function, const Block& block, const Visit& visit) {
  for (const ValueId id : block) {
    visit(id);
    for (const Block& nested : function[id].blocks) {
      walk(function, nested, visit);
    }
  }
}

/// Each instruction's number in dumps, by `index_of`. Results count up in the order of the text.
inline std::vector<int> number_values(const Function& function) {
  std::vector<int> numbers(function.instructions.size(), -1);
  int next = 0;
  walk(function, function.body, [&](ValueId id) {
    if (function[id].type.space != Space::None) {
      numbers[index_of(id)] = next++;
    }
  });
  return numbers;
}

constexpr bool is_tensor(Type type) { return type.space == Space::In || type.space == Space::Out; }

/// The value of a `constant`.
inline Scalar constant_value(const Instruction& constant) {
  return Scalar::from_bits(static_cast<std::uint64_t>(constant.attributes[0]), constant.type.dtype);
}

} // namespace kiln::detail
