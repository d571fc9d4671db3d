// The kernel is expanded once, as its own units run it. The loader's code is a slice of that.
#include "frontend/src/tile/loader.hpp"

#include "ir/src/function/slice.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/warpgroup.hpp>

#include <unordered_map>

namespace kiln::detail {
namespace {

/// The registers of the loader and of the other units, by the number of their warpgroups. With one,
/// both have all that a unit can.
constexpr std::array<std::pair<int, int>, 4> role_registers{
    {{0, 0}, {40, 232}, {32, 160}, {32, 112}}};

class RoleSplitter {
public:
  RoleSplitter(Expansion& expansion, std::span<const IdRange> loading)
      : expansion_(expansion), function_(expansion.function()), loading_(loading) {
    Block roots;
    walk(function_, function_.body, [&](ValueId id) {
      if (is_loading(id)) {
        roots.push_back(id);
      }
    });
    is_needed_ = slice_of(function_, roots);
  }

  /// Adding an instruction moves the others, so this holds no reference to one.
  Block loader_copy(const Block& block) {
    Block copies;
    for (const ValueId id : block) {
      if (!is_needed_[index_of(id)]) {
        continue;
      }
      Instruction copy = function_[id];
      for (ValueId& operand : copy.operands) {
        operand = copies_.contains(operand) ? copies_.at(operand) : operand;
      }
      std::vector<Block> blocks = std::exchange(copy.blocks, {});
      copies.push_back(copies_[id] = expansion_.add_detached(std::move(copy)));
      for (Block& inner : blocks) {
        inner = loader_copy(inner);
      }
      function_[copies.back()].blocks = std::move(blocks);
    }
    return copies;
  }

  /// Drops the loading instructions, and keeps the loader out of the cube's barriers.
  void keep_own_code(Block& block, const Instruction& named_barrier) const {
    std::erase_if(block, [&](ValueId id) { return is_loading(id); });
    for (const ValueId id : block) {
      Instruction& instruction = function_[id];
      if (instruction.op == Op::Barrier) {
        instruction.op = named_barrier.op;
        instruction.operands = named_barrier.operands;
        instruction.attributes = named_barrier.attributes;
      }
      for (Block& inner : instruction.blocks) {
        keep_own_code(inner, named_barrier);
      }
    }
  }

private:
  [[nodiscard]] bool is_loading(ValueId id) const {
    return std::ranges::any_of(loading_, [&](IdRange range) { return range.contains(id); });
  }

  Expansion& expansion_;
  Function& function_;
  std::span<const IdRange> loading_;
  std::vector<bool> is_needed_;
  std::unordered_map<ValueId, ValueId> copies_;
};

} // namespace

void add_loader(const Scope& s, const LoaderParts& parts) {
  Expansion& expansion = Expansion::of(s.builder());
  Function& function = expansion.function();
  const auto paste = [&](const Block& block) {
    Block& current = expansion.current_block();
    current.insert(current.end(), block.begin(), block.end());
  };
  RoleSplitter splitter(expansion, parts.loading);
  Block own(function.body.begin() + std::ssize(function.parameters()), function.body.end());
  function.body.resize(function.parameters().size());
  const Block loader = splitter.loader_copy(own);

  const auto units = static_cast<int>(function.header.cube_dim.x);
  function.header.cube_dim.x += warpgroup_size;
  const bool has_cluster = function.header.cluster_dim.count() > 1;
  paste(parts.set_up);
  const Int number = s.constant(parts.barrier_number, index_type);
  splitter.keep_own_code(own, {.op = Op::NamedBarrier,
                               .operands = {Expansion::id_of(number.value())},
                               .attributes = {units}});
  has_cluster ? s.cluster_barrier() : s.barrier();

  // The loader works out its first corner before it waits, unless that needs a tensor's elements.
  const bool reads_tensors = has_op(function, loader, {Op::Load, Op::LoadVector});
  const auto load = [&](const Int& /*warpgroup*/) {
    if (reads_tensors) {
      await_previous_launch(s);
    }
    allow_next_launch(s);
    s.if_(s.plane_elect(), [&] { paste(loader); });
  };
  const auto consume = [&](const Int& /*warpgroup*/) {
    await_previous_launch(s);
    allow_next_launch(s);
    paste(own);
  };
  const int warpgroups = units / warpgroup_size;
  const auto [few, many] = role_registers.at(warpgroups - 1);
  split_roles(s, {{warpgroups, many, consume}, {1, few, load}});
  if (has_cluster) { // Another cube may still arrive on this one's mbarriers.
    s.cluster_barrier();
  }
}

} // namespace kiln::detail
