// Lays out a kernel's parameters and shared arrays.
#include "ir/src/signature.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace kiln::detail {
namespace {

void place_parameters(const Function& function, Signature& signature) {
  for (const ValueId id : function.body) {
    if (function[id].op != Op::Parameter) {
      break;
    }
    const Type type = function.lowered(function[id].type);
    if (type.space == Space::Value) {
      const std::size_t slot = signature.position[index_of(id)] = signature.scalars.size();
      signature.scalars.push_back(
          {.op = Op::Parameter, .parameter = id, .argument = slot, .dtype = type.dtype});
    } else {
      signature.position[index_of(id)] = signature.tensors.size();
      signature.tensors.push_back({.parameter = id});
    }
  }
}

void place_tensor_facts(const Function& function, Signature& signature) {
  std::map<std::tuple<ValueId, Op, int>, std::size_t> slots;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& fact = function[id];
    if (fact.op != Op::Len && fact.op != Op::BufferLen && fact.op != Op::Shape &&
        fact.op != Op::Stride) {
      return;
    }
    const ValueId tensor = fact.operands[0];
    const int axis = fact.attributes.empty() ? 0 : static_cast<int>(fact.attributes[0]);
    const auto [slot, is_new] =
        slots.try_emplace({tensor, fact.op, axis}, signature.scalars.size());
    if (is_new) {
      signature.scalars.push_back({.op = fact.op,
                                   .parameter = tensor,
                                   .argument = signature.position[index_of(tensor)],
                                   .axis = axis,
                                   .dtype = function.header.index_dtype});
    }
    signature.position[index_of(id)] = slot->second;
  });
}

void find_layouts(const Function& function, Signature& signature) {
  // An instruction that takes a tensor and a second operand subscripts the tensor.
  walk(function, function.body, [&](ValueId id) {
    const std::vector<ValueId>& operands = function[id].operands;
    const Space space = operands.size() > 1 ? function[operands[0]].type.space : Space::None;
    if (space == Space::In || space == Space::Out) {
      signature.tensors[signature.position[index_of(operands[0])]].layouts = Layouts::Contiguous;
    }
  });
  for (const ScalarSlot& slot : signature.scalars) {
    if (slot.op == Op::Stride || slot.op == Op::BufferLen) {
      Layouts& layouts = signature.tensors[slot.argument].layouts;
      layouts = std::min(layouts, slot.op == Op::Stride ? Layouts::Any : Layouts::Forward);
    }
  }
}

void pack_scalars(Signature& signature) {
  std::vector<ScalarSlot*> packed;
  packed.reserve(signature.scalars.size());
  for (ScalarSlot& slot : signature.scalars) {
    packed.push_back(&slot);
  }
  std::ranges::sort(packed, {},
                    [](const auto* slot) { return std::pair{packing_rank(slot->dtype), slot}; });
  for (ScalarSlot* slot : packed) {
    slot->offset = signature.scalar_bytes;
    signature.scalar_bytes += size_of(slot->dtype);
  }
  if (!packed.empty()) {
    signature.scalar_bytes = llvm::alignTo(signature.scalar_bytes, size_of(packed.front()->dtype));
  }
}

void place_shared_arrays(const Function& function, Signature& signature) {
  const Target& target = function.header.target;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& array = function[id];
    if (array.op != Op::Shared) {
      return;
    }
    const Type type = function.lowered(array.type);
    const std::size_t offset = llvm::alignTo(signature.shared_bytes, widest_access);
    signature.position[index_of(id)] = offset;
    signature.shared_bytes =
        offset + (size_of(type.dtype) * static_cast<std::size_t>(type.lanes * array.attributes[0]));
    if (std::cmp_greater(signature.shared_bytes, target.max_shared_bytes)) {
      fail(ErrorKind::InvalidLaunch, array.location,
           "with this array, kernel {} needs {} bytes of shared memory, and {} has {} for a cube; "
           "use smaller arrays",
           quote(function.header.name), signature.shared_bytes, target.name(),
           target.max_shared_bytes);
    }
  });
}

} // namespace

Signature make_signature(const Function& function) {
  Signature signature{.position = std::vector<std::size_t>(function.instructions.size())};
  place_parameters(function, signature);
  place_tensor_facts(function, signature);
  find_layouts(function, signature);
  pack_scalars(signature);
  place_shared_arrays(function, signature);

  const std::size_t bytes = (signature.tensors.size() * sizeof(void*)) + signature.scalar_bytes;
  if (std::cmp_greater(bytes, function.header.target.max_parameter_bytes)) {
    fail(ErrorKind::InvalidLaunch,
         "the arguments of kernel {} take {} bytes, and the limit is {}; pass fewer",
         quote(function.header.name), bytes, function.header.target.max_parameter_bytes);
  }
  return signature;
}

std::size_t alignment_of(StorageType dtype, int lanes) {
  const std::size_t bytes = size_of(dtype) * static_cast<std::size_t>(lanes);
  return std::min(std::size_t{1} << std::countr_zero(bytes), widest_access);
}

} // namespace kiln::detail
