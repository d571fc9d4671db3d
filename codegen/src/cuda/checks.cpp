// The `Checks` of generated code, and the calls to it.
#include "codegen/src/cuda/checks.hpp"

#include "codegen/src/cuda/integers.hpp"
#include "codegen/src/cuda/interface.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"

namespace kiln::detail::cuda {
namespace {

using Subject = CheckSite::Subject;

/// {0} is a signed type that holds the bits of any subscript, and {1} is its unsigned twin. The
/// index and the range have no first value, which would cost instructions on every path.
constexpr const char* checks_definition = R"(struct FaultRecord {{
  u32* claimed; u32 written, reported, kernel, site; i64 cube, unit, index, start, length;
}};
struct FaultChannel {{ volatile FaultRecord* record; u32 kernel; }};
struct Checks {{
  const FaultChannel channel;
  u32 site = 0; {0} index, start, length;
  __device__ Checks(FaultChannel to) : channel(to) {{}}
  __device__ bool inside(u32 here, {0} i, {0} count, {0} first = 0) {{
    const bool holds = {1}(i) - {1}(first) < {1}(count);
    if (!holds && site == 0) {{ site = here; index = i; start = first; length = count; }}
    return holds;
  }}
  __device__ ~Checks() {{
    if (site == 0) return;
    volatile FaultRecord& r = *channel.record;
    const u32 turn = r.reported;
    if (atomicCAS(r.claimed, turn, turn + 1) != turn) return;
    r.kernel = channel.kernel; r.site = site; r.index = index; r.start = start; r.length = length;
    r.cube = blockIdx.x + i64(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z);
    r.unit = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    __threadfence_system();
    r.written = turn + 1;
  }}
}};
static_assert(sizeof(FaultRecord) == {2});)";

/// The widest integer that a check is given.
StorageType subscript_dtype(const Function& function) {
  StorageType widest = function.header.index_dtype;
  const auto admit = [&](ValueId integer) {
    widest = size_of(function.lowered(function[integer].type.dtype)) == 8 ? i64 : widest;
  };
  walk(function, function.body, [&](ValueId id) {
    const Instruction& user = function[id];
    if (!is_checked(user) && user.op != Op::Remote) {
      return;
    }
    for (const Subscript subscript : subscripts_of(function, user)) {
      admit(user.operands[subscript.array + 1]);
    }
    if (is_box_copy(user.op)) {
      std::ranges::for_each(TmaOperands(function, user).coordinates, admit);
    }
  });
  return widest;
}

/// Numbers a new site, and tests `index` there. `range` is a length, and perhaps a start.
std::string spell_test(Writer& out, Subject subject, ValueId instruction, ValueId index,
                       std::string_view range, std::size_t array = 0) {
  out.body.checks.push_back({instruction, subject, out.type_of(index).dtype, array});
  return fmt::format("checks.inside({}, {}, {})", out.body.checks.size(), out.name(index), range);
}

/// The subscripts at which an access that covers this many may start.
std::string range_of_tensor(const Writer& out, ValueId tensor, StorageType subscript,
                            int covered = 1) {
  const TensorSlot& slot = out.signature.tensors[out.signature.position[index_of(tensor)]];
  const auto read = [&](std::size_t scalar) {
    return read_scalar(out.function, out.signature.scalars[scalar]);
  };
  std::string length = read(slot.length.value()); // NOLINT(*-optional-access)
  if (covered > 1) {
    length = fmt::format("{0} < {1} ? 0 : {0} - {2}", length, covered, covered - 1);
  }
  if (!slot.start) {
    return length;
  }
  // A huge unsigned subscript must not pass for one before the first element.
  return fmt::format("{}{} {}", length, has_sign(subscript) ? "," : " +", read(*slot.start));
}

} // namespace

std::string open_checks(Writer& out) {
  if (!out.signature.has_checks) {
    return {};
  }
  Prelude& prelude = out.prelude;
  prelude.type(u32);
  prelude.type(i64);
  const StorageType dtype = subscript_dtype(out.function);
  const std::string& twin = prelude.type(unsigned_of(size_of(dtype)));
  prelude.define(fmt::format(checks_definition, prelude.type(dtype), twin, sizeof(FaultRecord)));
  return "  Checks checks{channel};\n";
}

std::string spell_access_check(Writer& out, ValueId access) {
  const ValueId index = out.function[access].operands[1];
  ValueId array = out.function[access].operands[0];
  std::string test;
  if (const Instruction& remote = out.function[array]; remote.op == Op::Remote) {
    test = spell_test(out, Subject::Cube, access, remote.operands[1],
                      std::to_string(out.function.header.cluster_dim.count())) +
           " && ";
    array = remote.operands[0];
  }
  const int covered = subscripts_covered(out.function, out.function[access]);
  const std::string range = is_tensor(out.type_of(array))
                                ? range_of_tensor(out, array, out.type_of(index).dtype, covered)
                                : std::to_string(std::max<std::int64_t>(
                                      out.function[array].attributes[0] - covered + 1, 0));
  return test + spell_test(out, Subject::Subscript, access, index, range);
}

std::string spell_checked_subscript(const Writer& out, ValueId access) {
  const ValueId array = out.function[access].operands[0];
  const ValueId subscript = out.function[access].operands[1];
  const std::string& index = out.name(subscript);
  if (!is_tensor(out.type_of(array)) || out.type_of(subscript).dtype != i32 ||
      !all_values(i32).is_within(out.intervals[index_of(subscript)]) ||
      out.signature.tensors[out.signature.position[index_of(array)]].start) {
    return index;
  }
  // Else NVVM may compute the address in 64 bits, where a subscript that overflowed does not wrap.
  return "u32(" + index + ")";
}

std::string spell_safe_subscript(Writer& out, ValueId id, std::size_t array) {
  const Instruction& user = out.function[id];
  const ValueId index = user.operands[array + 1];
  if (!is_checked(user)) {
    return out.name(index);
  }
  const std::int64_t length =
      out.function[declaration_of(out.function, user.operands[array])].attributes[0];
  const std::int64_t vectors = array == 0 ? subscripts_of(out.function, user).front().vectors : 1;
  const std::string starts = std::to_string(length - vectors + 1);
  return fmt::format("({} ? {} : 0)", spell_test(out, Subject::Subscript, id, index, starts, array),
                     out.name(index));
}

std::string spell_safe_cube(Writer& out, ValueId id) {
  const ValueId cube = out.function[out.function[id].operands[0]].operands[1];
  if (!is_checked(out.function[id])) {
    return out.name(cube);
  }
  const std::string cubes = std::to_string(out.function.header.cluster_dim.count());
  return fmt::format("({} ? {} : 0)", spell_test(out, Subject::Cube, id, cube, cubes),
                     out.name(cube));
}

std::string spell_tensor_check(Writer& out, ValueId id, std::size_t array) {
  const ValueId index = out.function[id].operands[array + 1];
  const ValueId tensor = out.function[id].operands[array];
  const auto covered =
      static_cast<int>(subscripts_of(out.function, out.function[id]).back().vectors);
  return spell_test(out, Subject::Subscript, id, index,
                    range_of_tensor(out, tensor, out.type_of(index).dtype, covered), array);
}

std::string spell_safe_coordinate(Writer& out, ValueId copy, ValueId coordinate) {
  if (!is_checked(out.function[copy]) || size_of(out.type_of(coordinate).dtype) < 8) {
    return out.name(coordinate);
  }
  const std::string_view range =
      has_sign(out.type_of(coordinate).dtype) ? "1ll << 32, -(1ll << 31)" : "1ll << 31";
  return fmt::format("({} ? {} : 0x7fffff00)",
                     spell_test(out, Subject::Coordinate, copy, coordinate, range),
                     out.name(coordinate));
}

std::string spell_safe_divisor(Writer& out, ValueId division, const std::string& lane) {
  out.body.checks.push_back({division, Subject::Divisor, boolean});
  return fmt::format("(checks.inside({0}, {1} != 0, 1, true) ? {1} : 1)", out.body.checks.size(),
                     lane);
}

void emit_bounded(Writer& out, ValueId id) {
  const Instruction& bounded = out.function[id];
  if (!is_checked(bounded)) {
    return out.define(id, out.operand(id, 0));
  }
  // No array has the lowest index, so the access that follows is skipped too.
  const StorageType dtype = out.type_of(id).dtype;
  const Scalar lowest = Scalar::from_bits(1ULL << ((8 * size_of(dtype)) - 1), dtype);
  const std::string length =
      fmt::format("max({}, {}(0))", out.operand(id, 2), out.prelude.type(dtype));
  const std::string test = spell_test(out, Subject::Subscript, id, bounded.operands[1], length);
  out.define(id, fmt::format("{} ? {} : {}", test, out.operand(id, 0),
                             spell_integer(out.prelude, lowest)));
}

void emit_assert(Writer& out, ValueId id) {
  out.line("{}; // assert",
           spell_test(out, Subject::Assertion, id, out.function[id].operands[0], "1, true"));
}

} // namespace kiln::detail::cuda
