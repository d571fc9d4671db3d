// What the hardware has no atomic instruction for is a loop around a compare-and-exchange.
#include "codegen/src/cuda/atomics.hpp"

#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/elementwise.hpp"
#include "ir/src/function/signature.hpp"
#include "ir/src/ops/op_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace kiln::detail::cuda {
namespace {

/// In the order of MemoryScope.
constexpr std::array ptx_scopes{"cta", "cluster", "gpu", "sys"};

/// Before it, no instruction adds bf16 or a vector of f32.
constexpr int first_with_vector_atomics = 90;

/// An operation that changes an element.
struct Update {
  Op op;
  std::string_view opcode;
  /// What it does to the element.
  Op arithmetic;
};

// clang-format off
constexpr auto updates = std::to_array<Update>({
  {Op::AtomicAdd,             "add",  Op::Add},
  {Op::AtomicMin,             "min",  Op::Min},
  {Op::AtomicMax,             "max",  Op::Max},
  {Op::AtomicAnd,             "and",  Op::And},
  {Op::AtomicOr,              "or",   Op::Or},
  {Op::AtomicXor,             "xor",  Op::Xor},
  {Op::AtomicIncrement,       "inc",  Op::Splat},
  {Op::AtomicDecrement,       "dec",  Op::Splat},
  {Op::AtomicExchange,        "exch", Op::Splat},
  {Op::AtomicCompareExchange, "cas",  Op::Splat},
});
// clang-format on

/// One kind of atomic on one type of array.
struct Atomic {
  Op op;
  MemoryOrder order;
  MemoryScope scope;
  Type array;

  [[nodiscard]] const Update& update() const {
    const auto* row = std::ranges::find(updates, op, &Update::op);
    if (row == updates.end()) {
      unhandled(op);
    }
    return *row;
  }
  /// The IR's words for the orders are PTX's.
  [[nodiscard]] std::string_view order_word() const {
    return info(op).attributes[0].words[static_cast<std::size_t>(order)];
  }
  [[nodiscard]] std::string_view scope_word() const {
    return ptx_scopes.at(static_cast<std::size_t>(scope));
  }
  /// Another cube's memory has a generic address.
  [[nodiscard]] std::string_view space_word() const {
    if (array.space == Space::Cluster) {
      return "generic";
    }
    return is_tensor(array) ? "global" : "shared";
  }

  [[nodiscard]] std::string qualified(std::string_view opcode) const {
    return fmt::format("{}.{}.{}{}{}", opcode, order_word(), scope_word(),
                       array.space == Space::Cluster ? "" : ".",
                       array.space == Space::Cluster ? "" : space_word());
  }
  [[nodiscard]] Register address(std::string_view pointer) const {
    return array.space == Space::Shared
               ? Register{u32, fmt::format("unsigned(__cvta_generic_to_shared({}))", pointer)}
               : Register{u64, std::string(pointer)};
  }
};

std::string define_function(Prelude& prelude, const Atomic& atomic);

bool has_instruction(const Prelude& prelude, Op op, Type array) {
  const StorageType dtype = array.dtype;
  if (op == Op::AtomicLoad || op == Op::AtomicStore || op == Op::AtomicCompareExchange) {
    return true;
  }
  const bool computes_floats = kind_of(dtype) == Kind::Float && op != Op::AtomicExchange;
  if (array.space == Space::Cluster) { // There, some of ptxas 13.0's emulations are not atomic.
    return !computes_floats && size_of(dtype) == 4;
  }
  if (computes_floats) {
    return op == Op::AtomicAdd && (dtype != bf16 || prelude.is_at_least(first_with_vector_atomics));
  }
  return size_of(dtype) > 2;
}

/// "add.noftz.f16", "min.s32", "exch.b64".
std::string typed_operation(const Atomic& atomic) {
  const StorageType dtype = atomic.array.dtype;
  std::string type = fmt::format("b{}", 8 * size_of(dtype));
  if (atomic.op == Op::AtomicAdd && kind_of(dtype) == Kind::Int) {
    type[0] = 'u';
  } else if (atomic.op == Op::AtomicAdd || atomic.op == Op::AtomicMin ||
             atomic.op == Op::AtomicMax || atomic.op == Op::AtomicIncrement ||
             atomic.op == Op::AtomicDecrement) {
    type = (is_narrow_float(dtype) ? "noftz." : "") + ptx_type(dtype);
  }
  return fmt::format("{}.{}", atomic.update().opcode, type);
}

/// In shared memory, ptxas makes a loop of every atomic but those on 32-bit integers. ptxas 13.0
/// can then forget that the plane has parted, and let it reach a barrier in pieces. A loop that
/// depends on the result, though it never repeats, makes it join them again. A loop of `atom.cas`
/// would too, but is several times slower.
std::string spell_atom(Prelude& prelude, const Atomic& atomic, const Assembly& assembly) {
  const StorageType dtype = atomic.array.dtype;
  if (atomic.array.space != Space::Shared || (kind_of(dtype) == Kind::Int && size_of(dtype) == 4)) {
    return spell_assembly(assembly);
  }
  const std::string never_zero =
      call_instruction(prelude, "own_bit", "mov.u32 %0, %%lanemask_eq;", u32, {});
  return fmt::format(R"(_Pragma("unroll 1") do {} while (({} | {}) == 0);)",
                     spell_assembly(assembly),
                     prelude.bit_cast({.dtype = u32}, assembly.outputs[0].expression), never_zero);
}

std::string one_instruction(Prelude& prelude, const Atomic& atomic) {
  const StorageType dtype = atomic.array.dtype;
  const std::size_t bits = 8 * size_of(dtype);
  Assembly assembly{.text = "", .inputs = {atomic.address("p")}, .motion = Motion::Pinned};
  for (std::size_t i = 2; i < info(atomic.op).operands; ++i) {
    assembly.inputs.push_back({dtype, i == 2 ? "x" : "desired"});
  }
  if (atomic.op == Op::AtomicStore) {
    assembly.text = fmt::format("{}.b{} [%0], %1;", atomic.qualified("st"), bits);
    return spell_assembly(assembly);
  }
  assembly.outputs = {{dtype, "old"}};
  assembly.text =
      atomic.op == Op::AtomicLoad
          ? fmt::format("{}.b{} %0, [%1];", atomic.qualified("ld"), bits)
          : fmt::format("{}.{} %0, [%1], {};", atomic.qualified("atom"), typed_operation(atomic),
                        register_list(2, assembly.inputs.size() - 1));
  return atomic.op == Op::AtomicLoad ? spell_assembly(assembly)
                                     : spell_atom(prelude, atomic, assembly);
}

std::string retry_loop(Prelude& prelude, const Atomic& atomic) {
  const StorageType dtype = atomic.array.dtype;
  const Type bits{.dtype = unsigned_of(size_of(dtype))};
  const std::string load =
      define_function(prelude, {Op::AtomicLoad, MemoryOrder::Relaxed, atomic.scope, atomic.array});
  const std::string exchange = define_function(
      prelude, {Op::AtomicCompareExchange, atomic.order, atomic.scope, atomic.array});
  const bool is_wrapping = atomic.op == Op::AtomicAdd && kind_of(dtype) == Kind::Int;
  const std::string next =
      spell_elementwise(prelude, is_wrapping ? Op::WrappingAdd : atomic.update().arithmetic, dtype,
                        dtype, std::array<std::string, 2>{"x", "old"});
  const auto equals_old = [&](std::string_view value) {
    return fmt::format("{} == {}", prelude.bit_cast(bits, value), prelude.bit_cast(bits, "old"));
  };
  // A minimum or a maximum seldom changes, and a relaxed one then need not write.
  const bool may_only_read = atomic.order == MemoryOrder::Relaxed &&
                             (atomic.op == Op::AtomicMin || atomic.op == Op::AtomicMax);
  return fmt::format(R"(old = {1}(p);
  while (true) {{
    const {0} next = {2};{3}
    const {0} seen = {4}(p, old, next);
    if ({5}) break;
    old = seen;
  }})",
                     name_of(dtype), load, next,
                     may_only_read ? fmt::format("\n    if ({}) break;", equals_old("next")) : "",
                     exchange, equals_old("seen"));
}

/// The instruction that adds f32 in a tensor flushes subnormals. That changes no sum unless the
/// addend is less than this: then a subnormal is under half its ulp, and no sum is subnormal.
constexpr const char* least_safe_addend = "0x1p-101f";

bool may_flush(const Atomic& atomic) {
  return atomic.op == Op::AtomicAdd && atomic.array.dtype == f32 && is_tensor(atomic.array);
}

/// A zero is common, and needs no loop: all that it can change is a -0, into +0.
std::string add_without_flushing(Prelude& prelude, const Atomic& atomic) {
  const std::string exchange = define_function(
      prelude, {Op::AtomicCompareExchange, atomic.order, atomic.scope, atomic.array});
  const std::string loop = retry_loop(prelude, atomic);
  return fmt::format(R"(if (!(fabsf(x) < {})) {{ {} return old; }}
  if (x == 0) return {}(p, __uint_as_float(__float_as_uint(x) ^ 0x80000000), 0);
  {})",
                     least_safe_addend, one_instruction(prelude, atomic), exchange, loop);
}

/// How many lanes one instruction adds.
int lanes_per_add(const Prelude& prelude, Type array) {
  const int aligned =
      static_cast<int>(alignment_of(array.dtype, array.lanes) / size_of(array.dtype));
  const bool is_narrow = is_narrow_float(array.dtype);
  if (!has_instruction(prelude, Op::AtomicAdd, array) || (!is_narrow && array.dtype != f32)) {
    return 1;
  }
  if (is_tensor(array) && prelude.is_at_least(first_with_vector_atomics)) {
    return aligned;
  }
  return is_narrow ? std::min(aligned, 2) : 1;
}

/// A statement that adds the `step` lanes from `step * k`, and leaves what was there in `lanes`.
std::string add_lanes(Prelude& prelude, const Atomic& atomic, int step) {
  const StorageType dtype = atomic.array.dtype;
  const std::string pointer = fmt::format("({}*)p + {} * k", name_of(dtype), step);
  if (step == 1) {
    Atomic one_lane = atomic;
    one_lane.array.lanes = 1;
    return fmt::format("lanes[k] = {}({}, {});", define_function(prelude, one_lane), pointer,
                       spell_lane(atomic.array, "x", "k"));
  }
  const bool is_narrow = is_narrow_float(dtype);
  const std::string opcode = atomic.qualified("atom") + (is_narrow ? ".add.noftz" : ".add");
  Assembly add{
      .text = is_narrow && step == 2
                  ? fmt::format("{{ .reg .b32 w; mov.b32 w, {{%3, %4}}; {}.{}x2 w, [%2], w; "
                                "mov.b32 {{%0, %1}}, w; }}",
                                opcode, name_of(dtype))
                  : fmt::format("{}.v{}.{} {{{}}}, [%{}], {{{}}};", opcode, step, name_of(dtype),
                                register_list(0, step), step, register_list(step + 1, step)),
      .inputs = {atomic.address(pointer)},
      .motion = Motion::Pinned};
  for (int lane = 0; lane < step; ++lane) {
    const std::string which = fmt::format("{} * k + {}", step, lane);
    add.outputs.push_back({dtype, "lanes[" + which + "]"});
    add.inputs.push_back({dtype, spell_lane(atomic.array, "x", which)});
  }
  return spell_atom(prelude, atomic, add);
}

std::string add_vector(Prelude& prelude, const Atomic& atomic) {
  const Type vector = atomic.array;
  const int step = lanes_per_add(prelude, vector);
  const auto add_all = [&](int lanes) {
    const std::string add = add_lanes(prelude, atomic, lanes);
    return fmt::format("{} {{ {} }}", prelude.each(vector.lanes / lanes), add);
  };
  std::string adds = add_all(step);
  if (step > 1 && may_flush(atomic)) {
    adds = fmt::format("f32 least = 1; {} least = fminf(least, fabsf(x.at[k]));\n"
                       "  if (least < {}) {{ {} }} else {{ {} }}",
                       prelude.each(vector.lanes), least_safe_addend, add_all(1), adds);
  }
  return fmt::format("{} lanes[{}];\n  {}\n  {}", name_of(vector.dtype), vector.lanes, adds,
                     prelude.assign_lanes(vector, "old", "lanes[k]"));
}

std::string define_function(Prelude& prelude, const Atomic& atomic) {
  const std::string& type = prelude.type(atomic.array);
  std::string body;
  if (atomic.array.lanes > 1) {
    body = add_vector(prelude, atomic);
  } else if (may_flush(atomic)) {
    body = add_without_flushing(prelude, atomic);
  } else if (has_instruction(prelude, atomic.op, atomic.array)) {
    body = one_instruction(prelude, atomic);
  } else {
    body = retry_loop(prelude, atomic);
  }
  std::string name = fmt::format("{}_{}_{}_{}", info(atomic.op).name, atomic.order_word(),
                                 atomic.scope_word(), atomic.space_word());
  const std::size_t values = info(atomic.op).operands - 2;
  const std::string parameters = type + "* p" + (values > 0 ? ", " + type + " x" : "") +
                                 (values > 1 ? ", " + type + " desired" : "");
  prelude.define(
      atomic.op == Op::AtomicStore
          ? fmt::format("__device__ inline void {}({}) {{\n  {}\n}}", name, parameters, body)
          : fmt::format("__device__ inline {0} {1}({2}) {{\n  {0} old;\n  {3}\n  return old;\n}}",
                        type, name, parameters, body));
  return name;
}

} // namespace

std::string define_atomic(Prelude& prelude, const Instruction& atomic, Type array) {
  auto scope = static_cast<MemoryScope>(atomic.attributes[1]);
  if (!is_tensor(array)) { // No other unit sees shared memory, and a wider scope is slower.
    const bool has_cluster = prelude.header().cluster_dim.count() > 1;
    scope = std::min(scope, has_cluster ? MemoryScope::Cluster : MemoryScope::Cube);
  }
  return define_function(prelude,
                         {atomic.op, static_cast<MemoryOrder>(atomic.attributes[0]), scope, array});
}

std::string spell_fence(const Instruction& fence) {
  return spell_assembly({.text = fmt::format("fence.sc.{};", ptx_scopes.at(fence.attributes[0])),
                         .motion = Motion::Pinned});
}

} // namespace kiln::detail::cuda
