// Type rules for planes, clusters, printing and inline PTX.
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/print_format.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <kiln/ir/quote.hpp>

#include <charconv>

namespace kiln::detail::rules {
namespace {

/// What CUDA's printf takes.
constexpr int max_printed_lanes = 32;

bool fits_a_register(StorageType dtype) { return size_of(dtype) > 1 && dtype != index_type; }

/// Throws if the text names a register past the last.
void check_registers(const Instruction& ptx, int registers) {
  const std::string& text = ptx.name;
  for (auto at = text.find('%'); at != std::string::npos; at = text.find('%', at + 2)) {
    unsigned number = 0;
    const std::errc error = std::from_chars(&text[at + 1], &text[text.size()], number).ec;
    if (error == std::errc::result_out_of_range ||
        (error == std::errc{} && std::cmp_greater_equal(number, registers))) {
      fail(ErrorKind::InvalidKernel, ptx.location,
           "the inline PTX {} names more than its {} registers; %0 and on are the lanes of the "
           "result, then those of each operand",
           quote(text), registers);
    }
  }
}

} // namespace

Type shuffle(const Function& function, const Instruction& instruction) {
  require_integer(function, instruction, 1, "the unit");
  return value_operand(function, instruction, 0);
}

Type ballot(const Function& function, const Instruction& instruction) {
  if (value_operand(function, instruction, 0) != Type{.dtype = boolean}) {
    refuse(function, instruction, "each unit votes with one bool");
  }
  return {.dtype = u32};
}

Type election(const Function& /*function*/, const Instruction& /*instruction*/) {
  return {.dtype = boolean};
}

Type cluster_wide(const Function& function, const Instruction& instruction) {
  function.header.target.require(Feature::Clusters, instruction.location);
  return nothing;
}

Type residency(const Function& function, const Instruction& instruction) {
  constexpr std::int64_t most_on_every_gpu = 16;
  const FunctionHeader& header = function.header;
  const std::int64_t planes = std::max<std::int64_t>((header.cube_dim.count() + 31) / 32, 1);
  const std::int64_t room = header.target.max_units_per_multiprocessor / 32 / planes;
  require_attribute(function, instruction, 0, 1, std::min(room, most_on_every_gpu));
  return nothing;
}

Type printing(const Function& function, const Instruction& instruction) {
  const std::size_t holes = split_print_format(instruction).size() - 1;
  if (holes != instruction.operands.size()) {
    fail(ErrorKind::InvalidKernel, instruction.location,
         "the format {} has {} of {{}} for {} values; write one for each", quote(instruction.name),
         holes, instruction.operands.size());
  }
  int lanes = 0;
  for (std::size_t i = 0; i < holes; ++i) {
    lanes += value_operand(function, instruction, i).lanes;
  }
  if (lanes > max_printed_lanes) {
    refuse(function, instruction,
           fmt::format("one print takes {} lanes in all, so use several", max_printed_lanes));
  }
  return nothing;
}

Type assertion(const Function& function, const Instruction& instruction) {
  if (value_operand(function, instruction, 0) != Type{.dtype = boolean}) {
    refuse(function, instruction, "a condition is one bool; join lanes with lane_all");
  }
  return nothing;
}

Type ptx(const Function& function, const Instruction& instruction) {
  const bool is_pure = instruction.op == Op::PurePtx;
  const Type result = instruction.type.space == Space::None ? nothing : instruction.type.element();
  bool all_fit = result == nothing || fits_a_register(result.dtype);
  int registers = result == nothing ? 0 : result.lanes;
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const Type type = function[instruction.operands[i]].type;
    if (is_tensor(type) || type.space == Space::Shared) {
      registers += 1;
      continue;
    }
    all_fit = all_fit && fits_a_register(value_operand(function, instruction, i).dtype);
    registers += type.lanes;
  }
  if (!all_fit) {
    refuse(function, instruction,
           "a register has 16, 32 or 64 bits, so cast a bool, a byte or an index");
  }
  if (is_pure && result == nothing) {
    refuse(function, instruction, "with no result, it cannot be pure");
  }
  check_registers(instruction, registers);
  const Target& target = function.header.target;
  if (is_specific(instruction) && instruction.attributes[0] < Target::first_with_specific_form) {
    fail(ErrorKind::InvalidKernel, instruction.location,
         "sm_{0} has no specific form, as those came with sm_{1}a; ask for plain sm_{0}",
         instruction.attributes[0], Target::first_with_specific_form);
  }
  if (!runs_on(instruction, target) && !is_portable(instruction)) {
    fail(ErrorKind::InvalidKernel, instruction.location,
         "{} cannot run the inline PTX {}, which needs {}; give it a portable body", target.name(),
         quote(instruction.name),
         target.is_cpu() ? "a GPU"
                         : fmt::format("sm_{}{}", instruction.attributes[0],
                                       is_specific(instruction) ? "a" : ""));
  }
  return result;
}

} // namespace kiln::detail::rules
