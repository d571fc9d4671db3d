// Only the step's own block is searched for waits. A product that starts in an inner block ends
// there, or, if that is a pipeline's loop, at the wait that follows it.
#include "frontend/src/tile/step_order.hpp"

#include "ir/src/ops/op_table.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail {
namespace {

/// A `wgmma_wait` leaves at most this many groups pending.
constexpr std::ptrdiff_t most_deferred_products = 7;

} // namespace

Block StepCode::instructions() const {
  const Block& block = expansion_.current_block();
  return {block.begin() + static_cast<std::ptrdiff_t>(first_), block.end()};
}

std::size_t StepCode::position_of(Op op) const {
  const Block step = instructions();
  const auto op_of = [&](ValueId id) { return expansion_.function()[id].op; };
  return first_ + (std::ranges::find(step, op, op_of) - step.begin());
}

bool StepCode::has_only_products() const {
  const Function& function = expansion_.function();
  const Block step = instructions();
  const auto is_harmless = [&](ValueId id) {
    const Instruction& own = function[id];
    return own.op == Op::Wgmma
               ? function[own.operands[1]].op == Op::Tile
               : is_warpgroup_wide(own.op) ||
                     (own.blocks.empty() && info(own.op).effect <= Effect::MayFault);
  };
  const auto products =
      std::ranges::count(step, Op::WgmmaCommit, [&](ValueId id) { return function[id].op; });
  return products > 0 && products <= most_deferred_products &&
         std::ranges::all_of(step, is_harmless);
}

Instruction StepCode::take_waits() {
  const Function& function = expansion_.function();
  Instruction wait{.op = Op::WgmmaWait, .type = {.space = Space::None}, .attributes = {0}};
  for (const ValueId id : instructions()) {
    const Instruction& own = function[id];
    if (own.op == Op::Wgmma && !llvm::is_contained(wait.operands, own.operands[0])) {
      wait.operands.push_back(own.operands[0]);
      wait.location = own.location;
    } else if (own.op == Op::WgmmaCommit) {
      ++wait.attributes[0];
    } else if (own.op == Op::WgmmaWait) {
      std::erase(expansion_.current_block(), id);
    }
  }
  return wait;
}

std::size_t StepCode::end_of_use(ValueId array) const {
  const Function& function = expansion_.function();
  std::size_t end = first_;
  // The groups that have been committed since a product that reads the array began, its own too.
  std::optional<std::int64_t> groups;
  for (std::size_t position = first_; const ValueId id : instructions()) {
    const Instruction& own = function[id];
    const auto reads = [&](const Instruction& user) {
      return llvm::is_contained(user.operands, array) ||
             (user.op == Op::Wgmma && llvm::any_of(user.operands, [&](ValueId factor) {
                return llvm::is_contained(function[factor].operands, array);
              }));
    };
    ++position;
    if (find_in(function, {id}, reads)) {
      end = position;
      if (has_op(function, {id}, {Op::Wgmma})) {
        groups = own.op == Op::Wgmma ? 0 : 1;
      }
    } else if (groups && own.op == Op::WgmmaCommit) {
      ++*groups;
    } else if (groups && own.op == Op::WgmmaWait && own.attributes[0] < *groups) {
      end = position;
      groups.reset();
    }
  }
  return groups ? expansion_.position() : end;
}

std::optional<std::pair<std::size_t, std::size_t>> StepCode::products_to_alternate() const {
  const Function& function = expansion_.function();
  const Block step = instructions();
  const std::size_t start = position_of(Op::WgmmaFence);
  const std::size_t stop = position_of(Op::WgmmaWait);
  const auto started = std::ranges::count(std::span(step).first(stop - first_), Op::WgmmaCommit,
                                          [&](ValueId id) { return function[id].op; });
  // A warpgroup that waited for the other while it had the turn would wait for ever.
  const bool may_wait = has_op(function, step, {Op::Barrier, Op::NamedBarrier, Op::MbarrierWait});
  return started > 1 && !may_wait ? std::optional(std::pair{start, stop}) : std::nullopt;
}

std::vector<std::size_t> StepCode::places_for_copies(std::size_t count) const {
  std::vector<std::size_t> products;
  for (std::size_t position = first_; const ValueId id : instructions()) {
    ++position;
    if (expansion_.function()[id].op == Op::Mma) {
      products.push_back(position);
    }
  }
  // The assembler would leave the last quarter's share with no products to hide behind.
  std::vector<std::size_t> places;
  places.reserve(count);
  for (std::size_t copy = 0; copy < count; ++copy) {
    places.push_back(products.empty() ? first_ : products[copy * products.size() * 3 / 4 / count]);
  }
  return places;
}

void insert_at(Expansion& expansion, std::size_t position, llvm::function_ref<void()> append) {
  const auto old_size = static_cast<std::ptrdiff_t>(expansion.position());
  append();
  Block& block = expansion.current_block();
  std::rotate(block.begin() + static_cast<std::ptrdiff_t>(position), block.begin() + old_size,
              block.end());
}

} // namespace kiln::detail
