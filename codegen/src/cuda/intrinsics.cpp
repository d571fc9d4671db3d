// Atomics are inline PTX, since CUDA's functions for them take no memory order.
#include "codegen/src/cuda/intrinsics.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

#include <array>

namespace kiln::detail::cuda {
namespace {

constexpr std::string_view axis_letters = "xyz";

std::string unit_number(Dim3 units) {
  if (units.count() == units.x) {
    return "threadIdx.x";
  }
  return fmt::format("threadIdx.x + {} * (threadIdx.y + {} * threadIdx.z)", units.x, units.y);
}

/// The unit of the plane that `lane` reads from.
std::string_view shuffle_source(Op op) {
  switch (op) {
  case Op::ShuffleXor: return "lane ^ by % 32";
  case Op::ShuffleUp: return "lane - by % 32";
  case Op::ShuffleDown: return "lane + by % 32";
  default: return "by % 32";
  }
}

std::string shuffle_body(const FunctionHeader& header, Op op) {
  const std::int64_t units = header.cube_dim.count();
  if (units % header.target.plane_size == 0) {
    const std::string_view variant = info(op).name.substr(info(Op::Shuffle).name.size());
    return fmt::format("return __shfl{}_sync(~0u, x, by % 32);", variant);
  }
  // The last plane is short. Naming a unit that it lacks, as source or in the mask, is undefined.
  return fmt::format("const unsigned unit = {}, lane = unit % 32, from = {};\n"
                     "  const unsigned size = unit < {} ? 32 : {};\n"
                     "  return __shfl_sync(~0u >> (32 - size), x, from < size ? from : lane);",
                     unit_number(header.cube_dim), shuffle_source(op), units / 32 * 32, units % 32);
}

std::string atomic_operation(Op op, StorageType dtype) {
  const std::size_t bits = 8 * size_of(dtype);
  switch (op) {
  case Op::AtomicAdd:
    return fmt::format("add.{}{}", kind_of(dtype) == Kind::Float ? 'f' : 'u', bits);
  case Op::AtomicMin: return "min." + ptx_type(dtype);
  case Op::AtomicMax: return "max." + ptx_type(dtype);
  case Op::AtomicExchange: return fmt::format("exch.b{}", bits);
  case Op::AtomicCompareExchange: return fmt::format("cas.b{}", bits);
  default: return fmt::format("b{}", bits);
  }
}

std::string_view atomic_opcode(Op op) {
  switch (op) {
  case Op::AtomicLoad: return "ld";
  case Op::AtomicStore: return "st";
  default: return "atom";
  }
}

} // namespace

std::string spell_position(Prelude& prelude, const FunctionHeader& header, Op op, Axis axis) {
  const Dim3 units = header.cube_dim;
  const bool is_all = axis == Axis::All;
  const auto along = static_cast<std::size_t>(axis);
  if (op == Op::AbsolutePos) {
    const std::array extents{units.x, units.y, units.z, units.count()};
    return fmt::format("{} * {} + {}", spell_position(prelude, header, Op::CubePos, axis),
                       extents.at(along), spell_position(prelude, header, Op::UnitPos, axis));
  }
  const std::string index = prelude.type(header.index_dtype);
  if (!is_all) {
    const std::string_view of_cube = op == Op::CubePos ? "blockIdx" : "gridDim";
    return fmt::format("{}({}.{})", index, op == Op::UnitPos ? "threadIdx" : of_cube,
                       axis_letters[along]);
  }
  switch (op) {
  case Op::UnitPos: return fmt::format("{}({})", index, unit_number(units));
  case Op::CubePos:
    return fmt::format("{0}(blockIdx.x + {0}(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z))",
                       index);
  default: return fmt::format("{0}({0}(gridDim.x) * gridDim.y * gridDim.z)", index);
  }
}

std::string spell_shuffle(Prelude& prelude, const FunctionHeader& header, Op op, StorageType dtype,
                          const std::string& value, const std::string& unit) {
  const std::string_view name = info(op).name;
  prelude.define(fmt::format("template <class T> __device__ inline T {}(T x, unsigned by) {{\n"
                             "  {}\n"
                             "}}",
                             name, shuffle_body(header, op)));
  if (is_narrow_float(dtype)) {
    return fmt::format("{}{{u16({}(int({}.bits), {}))}}", prelude.type(dtype), name, value, unit);
  }
  return size_of(dtype) < 4 ? fmt::format("{}(int({}), {})", name, value, unit)
                            : fmt::format("{}({}, {})", name, value, unit);
}

std::string spell_atomic(Op op, MemoryOrder order, Type array, const std::string& result,
                         std::span<const std::string> operands) {
  const bool is_shared = array.space == Space::Shared;
  const bool has_result = op != Op::AtomicStore;
  const char constraint = register_constraint(array.dtype);

  const std::string address = fmt::format("{} + {}", operands[0], operands[1]);
  std::string inputs = is_shared
                           ? fmt::format(R"("r"(unsigned(__cvta_generic_to_shared({}))))", address)
                           : fmt::format(R"("l"({}))", address);
  std::string slots = has_result ? "%0, [%1]" : "[%0]";
  for (std::size_t i = 2; i < operands.size(); ++i) {
    inputs += fmt::format(R"(, "{}"({}))", constraint, operands[i]);
    slots += fmt::format(", %{}", has_result ? i : i - 1);
  }
  // The IR's words for the orders are PTX's.
  const std::string_view order_word = info(op).attributes[0].words[static_cast<std::size_t>(order)];
  return fmt::format(R"(asm volatile("{}.{}.{}.{} {};" :{} : {} : "memory");)", atomic_opcode(op),
                     order_word, is_shared ? "cta.shared" : "gpu.global",
                     atomic_operation(op, array.dtype), slots,
                     has_result ? fmt::format(R"( "={}"({}))", constraint, result) : "", inputs);
}

} // namespace kiln::detail::cuda
