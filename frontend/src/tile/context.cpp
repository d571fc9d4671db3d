// No product stays in flight past the end of the block that started it. So the list of those in
// flight holds on every path, and on every lap of a loop.
#include "frontend/src/tile/context.hpp"

#include "frontend/src/tile/loader.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/tensor_map.hpp>

namespace kiln::detail {
namespace {

/// The most groups that a `wgmma_wait` can leave pending.
constexpr std::size_t most_pending_products = 7;
/// With this many sums in each unit, the assembler would spill to fit one more cube.
constexpr std::int64_t sums_that_need_all_registers = 64;

} // namespace

TileContext::TileContext(Expansion& expansion, const TileSettings& settings,
                         llvm::function_ref<LaunchForm()> read_form)
    : expansion_(expansion), scope_(expansion.builder()), settings_(settings),
      read_form_(read_form) {
  expansion.watcher = this;
}

TileContext& TileContext::of(const ir::Builder& builder, Location at) {
  // NOLINTNEXTLINE(*-static-cast-downcast): it is the only kind of watcher.
  auto* const context = static_cast<TileContext*>(Expansion::of(builder).watcher);
  if (context == nullptr) {
    fail(ErrorKind::InvalidKernel, at,
         "a tile belongs to one expansion of a kernel; make it there, and not in a traced function "
         "or an earlier launch");
  }
  if (!context->form_) {
    context->form_.emplace(context->read_form_());
    if (context->form_->has_many_cubes) {
      context->expansion_.function().header.index_dtype = i64;
    }
  }
  return *context;
}

std::optional<TileSettings> TileContext::finish() {
  if (!form_ || !expansion_.open_blocks().empty()) {
    return std::nullopt;
  }
  before_exit(0);
  const Function& function = expansion_.function();
  if (std::optional<TileSettings> next = next_settings(settings_, survey_, function, *form_)) {
    return next;
  }
  for (const auto& [key, array] : workspaces_) {
    Block& body = expansion_.function().body;
    body.insert(body.begin() + std::ssize(function.parameters()), Expansion::id_of(array.value()));
  }
  access_order_.remove_needless_barriers(expansion_.function());
  if (has_started_stores_) {
    wait_for_stores(scope_, StoreProgress::Read);
  }
  if (settings_.has_loader) {
    expansion_.function().header.cluster_dim = cluster();
    add_loader(scope_, {.set_up = set_up_,
                        .loading = loading_,
                        .barrier_number = barrier_numbers(expansion_.teams(), 1, {})});
  } else if (survey_.largest_sum >= sums_that_need_all_registers * settings_.cube_dim.count() &&
             !has_op(function, function.body, {Op::Residency, Op::RegisterBudget})) {
    scope_.set_residency(1);
  }
  return std::nullopt;
}

Dim3 TileContext::cluster() const {
  return settings_.has_pairs ? Dim3(2) : expansion_.header().cluster_dim;
}

Int TileContext::own_cube() const {
  return settings_.has_pairs ? scope_.cube_pos(Axis::X) & 1 : scope_.cube_pos_in_cluster();
}

LaunchForm::TensorForm TileContext::form_of(const ir::Value& tensor) const {
  const Function& function = expansion_.function();
  const auto is_earlier_tensor = [&](ValueId id) {
    return id < Expansion::id_of(tensor) && is_tensor(function[id].type);
  };
  const auto position = std::ranges::count_if(function.parameters(), is_earlier_tensor);
  const auto forms = form_->tensors.span(); // NOLINT(*-optional-access): `of` has read it.
  return position < std::ssize(forms) ? forms[position] : LaunchForm::TensorForm{.lanes = 1};
}

void TileContext::require_whole_team(std::string_view what, Location at) {
  if (const std::optional<ValueId> owner = divergence_.find(expansion_)) {
    const Instruction& branch = expansion_.function()[*owner];
    fail(ErrorKind::InvalidKernel, at,
         "all {} units of a team must reach {}, but the {} at {} depends on the unit; let them all "
         "come this way, and choose elements with select",
         expansion_.teams().size, what, is_loop(branch.op) ? "loop" : "branch",
         to_string(branch.location));
  }
}

void TileContext::require_agreement(const Int& coordinate, Location at) {
  if (divergence_.varies(expansion_, Expansion::id_of(coordinate.value()))) {
    fail(ErrorKind::InvalidKernel, at,
         "all {} units of a team must name the same box, but this one's corner or end depends on "
         "the unit; use the position of the cube or of the team",
         expansion_.teams().size);
  }
}

int TileContext::barrier_numbers(UnitGroups user, int count, Location at) {
  const auto [found, is_new] = barrier_numbers_.try_emplace(user, least_barrier_number_ - count);
  least_barrier_number_ -= is_new ? count : 0;
  if (least_barrier_number_ < 1) {
    fail(ErrorKind::InvalidKernel, at,
         "these teams need more than the cube's 15 named barriers; use fewer or larger teams");
  }
  return found->second;
}

Int TileContext::warpgroup() {
  const auto own = [&] { return cast(scope_.unit_pos(), u32) / warpgroup_size; };
  if (settings_.has_loader && !warpgroup_) {
    set_up([&] { warpgroup_.emplace(plane_broadcast(own())); });
  }
  return warpgroup_ ? *warpgroup_ : own();
}

void TileContext::start_product(const std::vector<Local<Number>>& sums) {
  products_.push_back({sums, expansion_.open_blocks().size()});
}

void TileContext::await_products(const std::vector<Local<Number>>& sums) {
  const auto adds_there = [&](const Product& product) {
    return Expansion::id_of(product.sums.front().value()) == Expansion::id_of(sums.front().value());
  };
  await_first(std::ranges::find_if(products_.rbegin(), products_.rend(), adds_there).base() -
              products_.begin());
}

void TileContext::before_exit(std::size_t depth) {
  await_first(!products_.empty() && products_.back().depth >= depth ? products_.size() : 0);
}

void TileContext::before_jump(Op jump) {
  before_exit(0);
  divergence_.note_jump(expansion_, jump);
}

void TileContext::await_first(std::size_t count) {
  if (count == 0) {
    return;
  }
  count = std::max(count + most_pending_products, products_.size()) - most_pending_products;
  std::vector<WgmmaSum> sums;
  std::vector<Product> running;
  for (std::size_t i = 0; i < products_.size(); ++i) {
    if (i < count) {
      sums.insert(sums.end(), products_[i].sums.begin(), products_[i].sums.end());
    }
    // One that started further out is still in flight on the paths that skip this block.
    if (i >= count || products_[i].depth < expansion_.open_blocks().size()) {
      running.push_back(products_[i]);
    }
  }
  wgmma_wait(scope_, sums, static_cast<int>(products_.size() - count), {});
  products_ = std::move(running);
}

Shared<Number> TileContext::workspace(StorageType dtype, std::int64_t length) {
  const std::tuple key{expansion_.teams(), dtype, length};
  if (!workspaces_.contains(key)) {
    workspaces_.emplace(key, scope_.shared(dtype, length, {.name = "workspace"}));
    expansion_.current_block().pop_back(); // `finish` puts it at the start of the kernel.
  }
  return workspaces_.at(key);
}

void TileContext::set_up(llvm::function_ref<void()> declare) {
  const auto first = static_cast<std::ptrdiff_t>(expansion_.position());
  declare();
  if (settings_.has_loader) {
    Block& block = expansion_.current_block();
    set_up_.insert(set_up_.end(), block.begin() + first, block.end());
    block.resize(first);
  }
}

void TileContext::await_launch_in_loader() {
  if (!has_started_loading_) {
    set_up([&] { has_started_loading_.emplace(scope_.constant(false, boolean)); });
  }
  Var<Bool>& has_started = *has_started_loading_; // NOLINT(bugprone-unchecked-optional-access)
  in_loader([&] {
    scope_.if_(!has_started, [&] {
      await_previous_launch(scope_);
      has_started = true;
    });
  });
}

void TileContext::in_loader(llvm::function_ref<void()> load) {
  const ValueId first = expansion_.next_id();
  load();
  loading_.push_back({first, expansion_.next_id()});
}

} // namespace kiln::detail
