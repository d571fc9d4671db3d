// Where a unit is, and how it meets the others.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/op_table.hpp"

#include <array>

namespace kiln::detail::cuda {
namespace {

std::string spell_position(Prelude& prelude, Op op, Axis axis) {
  const Dim3 units = prelude.header().cube_dim;
  const auto along = static_cast<std::size_t>(axis);
  if (op == Op::AbsolutePos) {
    const std::array extents{units.x, units.y, units.z, units.count()};
    return fmt::format("{} * {} + {}", spell_position(prelude, Op::CubePos, axis),
                       extents.at(along), spell_position(prelude, Op::UnitPos, axis));
  }
  const std::string& index = prelude.type(prelude.header().index_dtype);
  if (axis != Axis::All) {
    const std::string_view of_cube = op == Op::CubePos ? "blockIdx" : "gridDim";
    return fmt::format("{}({}.{})", index, op == Op::UnitPos ? "threadIdx" : of_cube, "xyz"[along]);
  }
  switch (op) {
  case Op::UnitPos: return fmt::format("{}({})", index, unit_number(units));
  case Op::CubePos:
    return fmt::format("{0}(blockIdx.x + {0}(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z))",
                       index);
  case Op::CubeCount: return fmt::format("{0}({0}(gridDim.x) * gridDim.y * gridDim.z)", index);
  default: unhandled(op);
  }
}

bool has_short_plane(const Prelude& prelude) { return prelude.header().cube_dim.count() % 32 != 0; }

/// A bit for each unit of this plane. Naming one that it lacks is undefined.
std::string plane_mask(Prelude& prelude) {
  if (!has_short_plane(prelude)) {
    return "~0u";
  }
  const Dim3 units = prelude.header().cube_dim;
  prelude.define(fmt::format("__device__ inline unsigned plane_mask() {{\n"
                             "  return {} < {} ? ~0u : {:#x};\n"
                             "}}",
                             unit_number(units), units.count() / 32 * 32,
                             (1U << (units.count() % 32)) - 1));
  return "plane_mask()";
}

/// The unit of the plane that `lane` reads from.
std::string_view shuffle_source(Op op) {
  switch (op) {
  case Op::ShuffleXor: return "lane ^ by % 32";
  case Op::ShuffleUp: return "lane - by % 32";
  case Op::ShuffleDown: return "lane + by % 32";
  case Op::Shuffle: return "by % 32";
  default: unhandled(op);
  }
}

std::string shuffle_body(Prelude& prelude, Op op) {
  if (!has_short_plane(prelude)) {
    const std::string_view variant = info(op).name.substr(info(Op::Shuffle).name.size());
    return fmt::format("return __shfl{}_sync(~0u, x, by % 32);", variant);
  }
  return fmt::format("const unsigned lane = ({}) % 32, from = {}, mask = {};\n"
                     "  return __shfl_sync(mask, x, from < __popc(mask) ? from : lane);",
                     unit_number(prelude.header().cube_dim), shuffle_source(op),
                     plane_mask(prelude));
}

std::string spell_election(Writer& out) {
  std::string is_first = fmt::format("({}) % 32 == 0", unit_number(out.function.header.cube_dim));
  if (out.signature.maps.empty()) {
    return is_first;
  }
  // Only `elect` tells the assembler that one unit issues a TMA copy. Otherwise it loops over them.
  // PTX may elect any member, so the first unit is the only one.
  const std::string& word = out.prelude.type(u32);
  out.prelude.define(fmt::format(
      "__device__ inline bool elect() {{\n  {} y; {} return y;\n}}", word,
      spell_assembly({.text = "{ .reg .pred p; elect.sync _|p, 1; selp.b32 %0, 1, 0, p; }",
                      .outputs = {{u32, "y"}},
                      .motion = Motion::Pinned})));
  return is_first + " && elect()";
}

} // namespace

std::string unit_number(Dim3 units) {
  if (units.count() == units.x) {
    return "threadIdx.x";
  }
  return fmt::format("threadIdx.x + {} * (threadIdx.y + {} * threadIdx.z)", units.x, units.y);
}

void emit_position(Writer& out, ValueId id) {
  const Instruction& position = out.function[id];
  out.define(id,
             spell_position(out.prelude, position.op, static_cast<Axis>(position.attributes[0])));
}

void emit_shuffle(Writer& out, ValueId id) {
  const Instruction& shuffle = out.function[id];
  const std::string_view name = info(shuffle.op).name;
  out.prelude.define(
      fmt::format("template <class T> __device__ inline T {}(T x, unsigned by) {{\n  {}\n}}", name,
                  shuffle_body(out.prelude, shuffle.op)));
  const auto call = [&](std::string_view value) {
    return fmt::format("{}({}, {})", name, value, out.operand(id, 1));
  };
  if (size_of(out.type_of(id).dtype) < 4) {
    out.define_by_word(id, u32, call(out.word(shuffle.operands[0], u32)));
  } else {
    out.define_by_lane(id, call(out.lane(shuffle.operands[0])));
  }
}

void emit_collective(Writer& out, ValueId id) {
  switch (out.function[id].op) {
  case Op::PlaneBarrier: return out.line("__syncwarp({});", plane_mask(out.prelude));
  case Op::Barrier: return out.line("__syncthreads();");
  case Op::ClusterBarrier:
    return out.line("{}", spell_assembly({.text = "barrier.cluster.arrive; barrier.cluster.wait;",
                                          .motion = Motion::Pinned}));
  case Op::Ballot:
    return out.define(
        id, fmt::format("__ballot_sync({}, {})", plane_mask(out.prelude), out.operand(id, 0)));
  case Op::Elect: return out.define(id, spell_election(out));
  default: unhandled(out.function[id].op);
  }
}

} // namespace kiln::detail::cuda
