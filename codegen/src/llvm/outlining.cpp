// A shared function's body is the usual lowering of an instruction, with each value that it reads
// standing for one of the function's arguments.
#include "codegen/src/llvm/outlining.hpp"

#include "ir/src/ops/op_table.hpp"

#include <fmt/core.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SaveAndRestore.h>

#include <map>

namespace kiln::detail::native {
namespace {

using llvm::SaveAndRestore;
using llvm::Value;

/// A check in place runs faster than a call, and takes about a millisecond more to compile.
constexpr std::size_t most_checks_in_place = 32;

/// The launch and the workspace, as the entry point has them, and the instruction's number.
constexpr unsigned fixed_arguments = 3;

void list_checks(const Function& function, const Block& block, int loops,
                 std::map<int, std::vector<ValueId>, std::greater<>>& by_depth) {
  for (const ValueId id : block) {
    if (has_check(function, function[id])) {
      by_depth[loops].push_back(id);
    }
    for (const Block& nested : function[id].blocks) {
      list_checks(function, nested, loops + (is_loop(function[id].op) ? 1 : 0), by_depth);
    }
  }
}

/// Where the lowering keeps each value that the instruction reads. Two operands may share one.
llvm::SmallVector<Value**> inputs_of(Lowering& out, ValueId id) {
  llvm::SmallVector<Value**> inputs;
  for (const ValueId operand : out.function[id].operands) {
    inputs.push_back(&out.value_slot(operand));
    if (is_tensor(out.function[operand].type)) {
      const TensorSlot& slot = out.signature.tensors[out.signature.position[index_of(operand)]];
      for (const std::optional<std::size_t> bound : {slot.start, slot.length}) {
        if (bound) {
          inputs.push_back(&out.scalar_slot(*bound));
        }
      }
    }
  }
  if (out.mask != out.all_units()) {
    inputs.push_back(&out.mask);
  }
  return inputs;
}

/// The name of an outlined function. It holds all that the lowering of the instruction depends on,
/// besides its inputs' values.
std::string shared_name(const Lowering& out, ValueId id, llvm::ArrayRef<Value**> inputs) {
  const Instruction& instruction = out.function[id];
  std::string name = fmt::format("{}.{}", info(instruction.op).name, instruction.type.lanes);
  for (const std::int64_t attribute : instruction.attributes) {
    name += fmt::format(".{}", attribute);
  }
  for (const ValueId operand : instruction.operands) {
    const Instruction& input = out.function[operand];
    const Spread spread = out.spread(operand);
    const bool is_array = input.op == Op::Shared || input.op == Op::Local;
    name += fmt::format(".{}.{}.{}.{}.{}", to_string(out.type_of(operand)),
                        is_array ? input.attributes[0] : 0, static_cast<int>(spread.kind),
                        spread.stride, spread.is_aligned);
  }
  for (Value** input : inputs) {
    name += fmt::format(".{}", llvm::find(inputs, input) - inputs.begin());
  }
  return name + (inputs.back() == &out.mask ? ".masked" : "");
}

/// Defines an outlined function, which gives the mask of the units that fail, and then the
/// instruction's result if there is one. Bools come as bytes: as bits, LLVM 19 returns a long
/// vector lane by lane, and may never finish combining two of those.
llvm::Function* define_shared(Lowering& out, ValueId id, const std::string& name,
                              llvm::ArrayRef<Value**> inputs, llvm::ArrayRef<Value*> arguments,
                              llvm::function_ref<void(Lowering&, ValueId)> lower) {
  Builder& b = out.b;
  llvm::SmallVector<llvm::Type*, 2> results{out.mask->getType()};
  const bool has_result = out.function[id].type.space == Space::Value;
  if (has_result) {
    results.push_back(out.in_memory(out.result_type(id)));
  }
  const auto types = llvm::map_to_vector(arguments, [](Value* value) { return value->getType(); });
  auto* shared =
      llvm::Function::Create(llvm::FunctionType::get(llvm::StructType::get(b.getContext(), results),
                                                     types, /*isVarArg=*/false),
                             llvm::Function::InternalLinkage, name, out.entry->getParent());
  shared->setCallingConv(llvm::CallingConv::Fast);
  shared->addFnAttr(llvm::Attribute::NoUnwind);

  const llvm::IRBuilderBase::InsertPointGuard guard(b);
  const SaveAndRestore entry(out.entry, shared);
  const SaveAndRestore<Value*> site(out.shared_site, shared->getArg(fixed_arguments - 1));
  b.SetInsertPoint(out.new_block("entry"));
  const SaveAndRestore<Value*> faulted(out.faulted, out.new_variable(results[0], out.no_units()));
  for (const auto [input, argument] :
       llvm::zip(inputs, llvm::drop_begin(shared->args(), fixed_arguments))) {
    *input = &argument;
  }
  lower(out, id);
  const std::array<Value*, 2> values{out.read_mask(out.faulted),
                                     has_result ? out.to_memory(out.value(id)) : nullptr};
  b.CreateAggregateRet(values.data(), static_cast<unsigned>(results.size()));
  for (const auto [input, argument] : llvm::zip(inputs, arguments.drop_front(fixed_arguments))) {
    *input = argument;
  }
  return shared;
}

} // namespace

std::vector<bool> choose_outlined(const Function& function) {
  std::map<int, std::vector<ValueId>, std::greater<>> by_depth;
  list_checks(function, function.body, 0, by_depth);
  // The innermost loops' checks run most often, so they are the first to stay in place.
  std::vector<bool> is_outlined(function.instructions.size());
  std::size_t count = 0;
  for (const auto& [depth, checks] : by_depth) {
    count += checks.size();
    for (const ValueId id : checks) {
      is_outlined[index_of(id)] = count > most_checks_in_place;
    }
  }
  return is_outlined;
}

void lower_outlined(Lowering& out, ValueId id, llvm::function_ref<void(Lowering&, ValueId)> lower) {
  const llvm::SmallVector<Value**> inputs = inputs_of(out, id);
  llvm::SmallVector<Value*> arguments{out.launch(), out.entry->getArg(1), out.site(id)};
  for (Value** input : inputs) {
    arguments.push_back(*input);
  }
  const std::string name = shared_name(out, id, inputs);
  llvm::Function* shared = out.entry->getParent()->getFunction(name);
  if (shared == nullptr) {
    shared = define_shared(out, id, name, inputs, arguments, lower);
  }
  llvm::CallInst* call = out.b.CreateCall(shared, arguments);
  call->setCallingConv(shared->getCallingConv());
  out.add_to_mask(out.faulted, out.b.CreateExtractValue(call, 0));
  if (out.function[id].type.space == Space::Value) {
    out.define(id, out.from_memory(out.b.CreateExtractValue(call, 1), out.result_type(id)));
  }
}

} // namespace kiln::detail::native
