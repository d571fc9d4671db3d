// Asynchronous copies, and the barriers that pace them.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/checks.hpp"
#include "codegen/src/cuda/interface.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"

#include <cstdlib>

namespace kiln::detail::cuda {
namespace {

/// L2's policies, as `createpolicy` would make them.
constexpr const char* evict_first = "0x12f0000000000000ull";
constexpr const char* evict_last = "0x14f0000000000000ull";

void issue(Writer& out, std::string text, std::vector<Register> inputs = {}) {
  out.line("{}",
           spell_assembly(
               {.text = std::move(text), .inputs = std::move(inputs), .motion = Motion::Pinned}));
}

/// An integer or a pointer, converted to fit a register of `dtype`.
Register in_register(Writer& out, StorageType dtype, std::string_view expression) {
  return {dtype, fmt::format("{}({})", out.prelude.type(dtype), expression)};
}

/// `text * factor - less`, in unsigned arithmetic: only the result need fit its register.
std::string spell_scaled(Writer& out, std::string text, std::int64_t factor,
                         std::int64_t less = 0) {
  if (factor != 1 || less != 0) {
    text = in_register(out, u32, text).expression;
  }
  if (factor != 1) {
    text += fmt::format(" * {}", factor);
  }
  if (less != 0) {
    text += fmt::format(" {} {}", less > 0 ? '-' : '+', std::abs(less));
  }
  return text;
}

/// Innermost first. For an output position, TMA takes the place in the input of its first tap.
std::vector<Register> spell_coordinates(Writer& out, ValueId copy,
                                        llvm::ArrayRef<ValueId> coordinates,
                                        llvm::ArrayRef<WindowAxis> window) {
  std::vector<Register> registers;
  for (std::size_t axis = coordinates.size(); axis-- > 0;) {
    const WindowAxis along = axis >= 1 && axis <= window.size() ? window[axis - 1] : WindowAxis{};
    registers.push_back(
        in_register(out, i32,
                    spell_scaled(out, spell_safe_coordinate(out, copy, coordinates[axis]),
                                 along.stride, along.padding_before)));
  }
  return registers;
}

/// Issues a copy of TMA's, with its hint for L2 as a last operand.
void issue_hinted(Writer& out, const Instruction& copy, std::string opcode, std::string arguments,
                  std::vector<Register> inputs) {
  if (const auto hint = static_cast<CacheHint>(copy.attributes[0]); hint != CacheHint::Default) {
    opcode += ".L2::cache_hint";
    arguments += fmt::format(", %{}", inputs.size());
    inputs.push_back({u64, hint == CacheHint::Keep ? evict_last : evict_first});
  }
  issue(out, fmt::format("{} {};", opcode, arguments), std::move(inputs));
}

void emit_arrival(Writer& out, ValueId id) {
  const Instruction& arrival = out.function[id];
  const bool is_remote = out.type_of(arrival.operands[0]).space == Space::Cluster;
  std::string address = spell_shared_address(out, id);
  if (is_remote) {
    address = call_instruction(out.prelude, "address_in_cube", "mapa.shared::cluster.u32", u32,
                               {{u32, address}, {u32, spell_safe_cube(out, id)}});
  }
  const bool counts_at_run_time = arrival.operands.size() > 2;
  const bool expects = counts_at_run_time || arrival.attributes[0] != 0;
  // An arrival can overtake the plane's earlier loads, and TMA then overwrites what they would
  // read.
  if (out.signature.loads_from_boxes && !expects) {
    issue(out, "fence.proxy.async.shared::cta;", {});
  }
  std::vector<Register> inputs{{u32, address}};
  std::string bytes = expects ? fmt::format(", {}", arrival.attributes[0]) : "";
  if (counts_at_run_time) {
    inputs.push_back(in_register(out, u32, out.operand(id, 2)));
    bytes = ", %1";
  }
  // Its scope stays the cube's: the cluster's would make it wait for the unit's global writes.
  issue(out,
        fmt::format("mbarrier.arrive{}.shared::{}.b64 _, [%0]{};", expects ? ".expect_tx" : "",
                    is_remote ? "cluster" : "cta", bytes),
        inputs);
}

/// Empty for what the target does without.
std::string spell_pacing(const FunctionHeader& header, const Instruction& instruction) {
  const std::int64_t number = instruction.attributes.empty() ? 0 : instruction.attributes[0];
  const bool can_overlap = header.target.architecture >= first_with_early_starts;
  switch (instruction.op) {
  case Op::CopyCommit: return "cp.async.commit_group;";
  case Op::CopyWait: return fmt::format("cp.async.wait_group {};", number);
  case Op::TmaCommit: return "cp.async.bulk.commit_group;";
  case Op::TmaWait:
    return fmt::format("cp.async.bulk.wait_group{} {};",
                       instruction.attributes[1] == 0 ? "" : ".read", number);
  case Op::ProxyFence: return "fence.proxy.async.shared::cta;";
  case Op::WgmmaCommit: return "wgmma.commit_group.sync.aligned;";
  case Op::RegisterBudget:
    return fmt::format("setmaxnreg.{}.sync.aligned.u32 {};",
                       number < starting_registers(header) ? "dec" : "inc", number);
  case Op::NamedBarrier: return fmt::format("bar.sync %0, {};", number);
  case Op::NamedArrive: return fmt::format("bar.arrive %0, {};", number);
  case Op::AwaitPrevious: return can_overlap ? "griddepcontrol.wait;" : "";
  case Op::AllowNext: return can_overlap ? "griddepcontrol.launch_dependents;" : "";
  default: unhandled(instruction.op);
  }
}

} // namespace

void emit_copy_async(Writer& out, ValueId id) {
  const Instruction& copy = out.function[id];
  const std::int64_t bytes = vector_bytes(out.type_of(copy.operands[0]));
  std::string reads = out.operand(id, 4);
  if (is_checked(copy)) {
    reads += " && " + spell_tensor_check(out, id, 2);
  }
  // Only copies of 16 bytes can go past L1. What is not read is filled with zeros.
  const bool skips_l1 =
      bytes == 16 && static_cast<CacheHint>(copy.attributes[0]) != CacheHint::Keep;
  issue(out,
        fmt::format("cp.async.{}.shared.global [%0], [%1], {}, %2;", skips_l1 ? "cg" : "ca", bytes),
        {{u32, spell_shared_address(out, id)},
         in_register(out, u64,
                     spell_aligned(out.operand(id, 2), out.operand(id, 3),
                                   subscripts_of(out.function, copy).back().vectors)),
         {u32, fmt::format("{} ? {} : 0", reads, bytes)}});
}

void emit_mbarrier(Writer& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  switch (instruction.op) {
  case Op::MbarrierInit:
    return issue(
        out,
        fmt::format("mbarrier.init.shared::cta.b64 [%0], {}; fence.mbarrier_init.release.cluster;",
                    instruction.attributes[0]),
        {{u32, spell_shared_address(out, id)}});
  case Op::MbarrierArrive: return emit_arrival(out, id);
  case Op::MbarrierWait:
    return issue(
        out,
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; "
        "@!p bra again; }",
        {{u32, spell_shared_address(out, id)}, in_register(out, u32, out.operand(id, 2) + " & 1")});
  default: unhandled(instruction.op);
  }
}

void emit_tensor_map(Writer& out, ValueId id) {
  out.set_name(id, map_name(out.signature.position[index_of(id)]));
  out.line("if ({} == 0) {}", unit_number(out.function.header.cube_dim),
           spell_assembly({.text = "prefetch.tensormap [%0];",
                           .inputs = {in_register(out, u64, '&' + out.name(id))},
                           .motion = Motion::Pinned}));
}

void emit_tma(Writer& out, ValueId id) {
  const Instruction& copy = out.function[id];
  const TmaOperands operands(out.function, copy);
  const auto window =
      BoxGeometry(out.function, out.function[copy.operands[TmaOperands::map]]).window;
  std::vector<Register> inputs{{u32, spell_shared_address(out, id)},
                               in_register(out, u64, '&' + out.operand(id, TmaOperands::map))};
  llvm::append_range(inputs, spell_coordinates(out, id, operands.coordinates, window));
  const std::size_t rank = operands.coordinates.size();
  const std::string box = fmt::format("[%1, {{{}}}]", register_list(2, rank));
  const auto add = [&](Register input) {
    inputs.push_back(std::move(input));
    return fmt::format("%{}", inputs.size() - 1);
  };

  const bool adds = copy.op == Op::TmaAdd;
  std::string opcode = fmt::format("global.shared::cta{}.bulk_group", adds ? ".add" : "");
  std::string arguments = box + ", [%0]";
  if (copy.op == Op::TmaLoad) {
    // On sm_120, a copy to the cluster's memory is a system call.
    opcode = fmt::format("shared::{}.global{}.mbarrier::complete_tx::bytes",
                         operands.cubes ? "cluster" : "cta", window.empty() ? "" : ".im2col");
    arguments = fmt::format("[%0], {}, [{}]", box,
                            add({u32, spell_shared_address(out, id, TmaOperands::mbarriers)}));
  }
  if (!window.empty()) {
    arguments += fmt::format(", {{{}}}", register_list(inputs.size(), window.size()));
    for (const auto [tap, axis] : llvm::zip(llvm::reverse(operands.taps), llvm::reverse(window))) {
      inputs.push_back(in_register(out, u16, spell_scaled(out, out.name(tap), axis.dilation)));
    }
  }
  if (operands.cubes) {
    opcode += ".multicast::cluster";
    arguments += ", " + add(in_register(out, u16, out.name(*operands.cubes)));
  }
  issue_hinted(out, copy,
               fmt::format("cp{}.async.bulk.tensor.{}d.{}", adds ? ".reduce" : "", rank, opcode),
               arguments, inputs);
}

void emit_bulk_copy(Writer& out, ValueId id) {
  const Instruction& copy = out.function[id];
  const std::int64_t bytes = copy.attributes[BulkOperands::length] * swizzle_piece_bytes;
  const bool is_load = copy.op == Op::BulkLoad;
  std::vector<Register> inputs{
      {u32, spell_shared_address(out, id)},
      in_register(out, u64,
                  spell_aligned(out.operand(id, BulkOperands::tensor),
                                out.operand(id, BulkOperands::tensor + 1), 1))};
  if (is_load) {
    inputs.push_back({u32, spell_shared_address(out, id, BulkOperands::mbarriers)});
  }
  if (is_checked(copy)) {
    out.line("if ({})", spell_tensor_check(out, id, BulkOperands::tensor));
  }
  if (!is_load) {
    return issue_hinted(out, copy, "cp.async.bulk.global.shared::cta.bulk_group",
                        fmt::format("[%1], [%0], {}", bytes), inputs);
  }
  issue_hinted(out, copy, "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes",
               fmt::format("[%0], [%1], {}, [%2]", bytes), inputs);
  if (is_checked(copy)) { // Whoever waits for the bytes of a skipped load must not wait for ever.
    out.line("else");
    issue(out, fmt::format("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%0], {};", bytes),
          {inputs.back()});
  }
}

void emit_pacing(Writer& out, ValueId id) {
  std::vector<Register> inputs;
  for (const ValueId operand : out.function[id].operands) {
    inputs.push_back(in_register(out, u32, out.name(operand)));
  }
  if (std::string text = spell_pacing(out.function.header, out.function[id]); !text.empty()) {
    issue(out, std::move(text), std::move(inputs));
  }
}

} // namespace kiln::detail::cuda
