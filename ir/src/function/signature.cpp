// Lays out a kernel's parameters and arrays.
#include "ir/src/function/signature.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace kiln::detail {
namespace {

/// A GPU sets this much aside for every unit that it can hold: 16 GiB on an H100.
constexpr std::size_t max_local_bytes = 65536;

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
      signature.tensors.push_back({.parameter = id, .is_written = type.space == Space::Out});
    }
  }
}

/// Gives each fact about a tensor one slot, however often it is needed.
class FactSlots {
public:
  FactSlots(const Function& function, Signature& signature)
      : function_(function), signature_(signature) {}

  std::size_t slot(ValueId tensor, Op fact, int axis = 0, StorageType dtype = index_type) {
    const auto [found, is_new] =
        slots_.try_emplace({tensor, fact, axis}, signature_.scalars.size());
    if (is_new) {
      signature_.scalars.push_back({.op = fact,
                                    .parameter = tensor,
                                    .argument = signature_.position[index_of(tensor)],
                                    .axis = axis,
                                    .dtype = function_.lowered(dtype)});
    }
    return found->second;
  }

private:
  const Function& function_;
  Signature& signature_;
  std::map<std::tuple<ValueId, Op, int>, std::size_t> slots_;
};

Layouts layouts_allowed_by(Op fact) {
  switch (fact) {
  case Op::Stride: return Layouts::Strided;
  case Op::BufferStart: return Layouts::Any;
  case Op::BufferLen: return Layouts::Forward;
  default: return Layouts::Contiguous;
  }
}

int axis_of_fact(const Instruction& fact) {
  return fact.attributes.empty() ? 0 : static_cast<int>(fact.attributes[0]);
}

void add_map(const Function& function, ValueId id, std::size_t argument, Signature& signature) {
  const BoxGeometry box(function, function[id]);
  signature.position[index_of(id)] = signature.maps.size();
  signature.maps.push_back({.argument = argument,
                            .box = {box.extents.begin(), box.extents.end()},
                            .window = {box.window.begin(), box.window.end()},
                            .swizzle = box.swizzle,
                            .is_remainder = box.is_remainder});
}

/// The assembler ignores a register budget unless it is told that one cube will do.
void note_residency(const Instruction& user, Signature& signature) {
  const std::int64_t cubes = user.op == Op::Residency ? user.attributes[0] : 1;
  if (signature.resident_cubes != 0 && signature.resident_cubes != cubes) {
    fail(ErrorKind::InvalidKernel, user.location,
         "this sets a residency of {}, and the kernel has one of {} already; keep to one, which is "
         "1 with register budgets",
         cubes, signature.resident_cubes);
  }
  signature.resident_cubes = cubes;
}

/// The maps that `user` reads have their positions already.
void note_launch_needs(const Instruction& user, Signature& signature) {
  if (user.op == Op::AwaitPrevious) {
    signature.starts_early = true;
  } else if (user.op == Op::Residency || user.op == Op::RegisterBudget) {
    note_residency(user, signature);
  } else if (user.op == Op::TmaStore || user.op == Op::TmaAdd) {
    signature.maps[signature.position[index_of(user.operands[TmaOperands::map])]].is_stored = true;
  }
}

bool loads_from_boxes(const Function& function) {
  std::set<ValueId> filled;
  std::set<ValueId> loaded;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& user = function[id];
    if (is_tma_load(user.op)) {
      filled.insert(user.operands[0]);
    } else if (is_plain_load(user.op) || user.op == Op::LoadMatrices) {
      loaded.insert(user.operands[0]);
    }
  });
  return std::ranges::any_of(filled, [&](ValueId array) { return loaded.contains(array); });
}

bool may_be_grouped(const Function& function) {
  bool loads_boxes = false;
  bool sees_cluster = function.header.cluster_dim.count() > 1;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& user = function[id];
    loads_boxes |= user.op == Op::TmaLoad;
    sees_cluster |= user.op == Op::ClusterBarrier || user.op == Op::Remote || user.op == Op::Ptx ||
                    (user.op == Op::TmaLoad && TmaOperands(function, user).cubes);
  });
  return loads_boxes && !sees_cluster;
}

/// What a kernel does with one tensor.
struct TensorUse {
  bool is_subscripted = false;
  bool is_checked = false;
  /// Whether it reads the `len` or an extent, and so cares where each element lies.
  bool is_counted = false;
  Layouts asked = Layouts::Contiguous;
  std::bitset<max_parameter_rank> strided_axes{};

  void note_fact(const Instruction& fact) {
    is_counted = is_counted || layouts_allowed_by(fact.op) == Layouts::Contiguous;
    asked = std::min(asked, layouts_allowed_by(fact.op));
    if (fact.op == Op::Stride) {
      strided_axes.set(axis_of_fact(fact));
    }
  }

  [[nodiscard]] Layouts layouts() const {
    if (!is_subscripted) {
      return Layouts::Any;
    }
    return is_counted && asked != Layouts::Strided ? Layouts::Contiguous : asked;
  }
};

void place_tensor_facts(const Function& function, Signature& signature) {
  std::vector<TensorUse> uses(signature.tensors.size());
  FactSlots facts(function, signature);
  walk(function, function.body, [&](ValueId id) {
    const Instruction& user = function[id];
    note_launch_needs(user, signature);
    signature.has_checks = signature.has_checks || has_check(function, user);
    for (const ValueId tensor : user.operands) {
      if (!is_tensor(function[tensor].type)) {
        continue;
      }
      const std::size_t argument = signature.position[index_of(tensor)];
      TensorUse& use = uses[argument];
      if (is_tensor_fact(user.op)) {
        signature.position[index_of(id)] =
            facts.slot(tensor, user.op, axis_of_fact(user), user.type.dtype);
        use.note_fact(user);
      } else if (user.type.space == Space::Map) {
        add_map(function, id, argument, signature);
      } else {
        use.is_subscripted = true;
        if (const Subscript last = subscripts_of(function, user).back(); last.is_aligned) {
          int& lanes = signature.tensors[argument].aligned_lanes;
          lanes = std::max(lanes, static_cast<int>(last.vectors));
        }
        use.is_checked = use.is_checked || is_checked(user);
      }
    }
  });
  for (auto [tensor, use] : llvm::zip(signature.tensors, uses)) {
    tensor.layouts = use.layouts();
    tensor.strided_axes = use.strided_axes;
    if (use.is_checked && tensor.layouts <= Layouts::Any) {
      tensor.start = facts.slot(tensor.parameter, Op::BufferStart);
    }
    if (use.is_checked) {
      tensor.length = facts.slot(tensor.parameter,
                                 tensor.layouts == Layouts::Contiguous ? Op::Len : Op::BufferLen);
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

/// A shared array lies where a pass put it, or else after the others.
void place_shared_arrays(const Function& function, Signature& signature) {
  const Target& target = function.header.target;
  const std::vector<std::size_t> alignments = shared_alignments(function);
  for (const bool is_placed : {true, false}) {
    walk(function, function.body, [&](ValueId id) {
      const Instruction& array = function[id];
      if (array.op != Op::Shared || (array.attributes[1] != unplaced) != is_placed) {
        return;
      }
      const std::size_t alignment = alignments[index_of(id)];
      const std::size_t offset = is_placed ? static_cast<std::size_t>(array.attributes[1])
                                           : llvm::alignTo(signature.shared_bytes, alignment);
      if (offset % alignment != 0) {
        fail(ErrorKind::InvalidKernel, array.location,
             "this array holds tiles or boxes, so its offset must be a multiple of {}, not {}",
             alignment, offset);
      }
      signature.shared_alignment = std::max(signature.shared_alignment, alignment);
      signature.position[index_of(id)] = offset;
      signature.shared_bytes =
          std::max(signature.shared_bytes, offset + array_bytes(function, array));
      if (std::cmp_greater(signature.shared_bytes, target.max_shared_bytes)) {
        fail(
            ErrorKind::InvalidLaunch, array.location,
            "with this array, kernel {} needs {} bytes of shared memory, and {} has {} for a cube; "
            "use smaller arrays",
            quote(function.header.name), signature.shared_bytes, target.name(),
            target.max_shared_bytes);
      }
    });
  }
}

void place_local_arrays(const Function& function, Signature& signature) {
  walk(function, function.body, [&](ValueId id) {
    const Instruction& array = function[id];
    if (array.op != Op::Local) {
      return;
    }
    const std::size_t offset = llvm::alignTo(signature.local_bytes, widest_access);
    signature.position[index_of(id)] = offset;
    signature.local_bytes = offset + array_bytes(function, array);
    if (signature.local_bytes > max_local_bytes) {
      fail(ErrorKind::InvalidLaunch, array.location,
           "with this array, each unit of kernel {} has {} bytes of local arrays, and the limit is "
           "{}; keep large arrays in a tensor",
           quote(function.header.name), signature.local_bytes, max_local_bytes);
    }
  });
}

/// As a GPU lays them out. Every device has the same limit, so that all give the same error.
std::size_t parameter_bytes(const Signature& signature) {
  std::size_t bytes = signature.tensors.size() * sizeof(void*);
  if (!signature.maps.empty()) {
    bytes = llvm::alignTo(bytes, tensor_map_alignment) + (signature.maps.size() * tensor_map_bytes);
  }
  bytes += signature.scalar_bytes;
  return signature.has_checks ? llvm::alignTo(bytes, sizeof(void*)) + fault_channel_bytes : bytes;
}

} // namespace

Signature make_signature(const Function& function) {
  Signature signature{.position = std::vector<std::size_t>(function.instructions.size())};
  place_parameters(function, signature);
  place_tensor_facts(function, signature);
  signature.loads_from_boxes = loads_from_boxes(function);
  signature.may_be_grouped = may_be_grouped(function);
  pack_scalars(signature);
  place_shared_arrays(function, signature);
  place_local_arrays(function, signature);

  const std::size_t bytes = parameter_bytes(signature);
  if (std::cmp_greater(bytes, function.header.target.max_parameter_bytes)) {
    fail(ErrorKind::InvalidLaunch,
         "the arguments of kernel {} take {} bytes, and the limit is {}; pass fewer",
         quote(function.header.name), bytes, function.header.target.max_parameter_bytes);
  }
  return signature;
}

std::size_t array_bytes(const Function& function, const Instruction& array) {
  return size_of(function.lowered(array.type.dtype)) *
         static_cast<std::size_t>(array.type.lanes * array.attributes[0]);
}

} // namespace kiln::detail
