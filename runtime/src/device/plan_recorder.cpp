// Tensors are told apart by their allocations, and arguments that share one by their addresses.
// Each view is written down by its place in one of those.
#include "runtime/src/device/plan_recorder.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/memory/storage.hpp"

#include <kiln/runtime/allocator.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/MathExtras.h>
#include <llvm/Support/SaveAndRestore.h>

namespace kiln::detail {
namespace {

thread_local const Backend* guarded_backend = nullptr;

} // namespace

PlanRecorder::PlanRecorder(const CallKey& arguments, const Options& options, bool is_warm_up)
    : plan_{.lists_kernels = options.lists_kernels}, options_(options), is_warm_up_(is_warm_up) {
  llvm::append_range(plan_.layouts, arguments.layouts_.span());
  llvm::append_range(plan_.distances, arguments.distances_.span());
  plan_.arguments.reserve(arguments.tensors().size());
  for (const auto [i, argument] : llvm::enumerate(arguments.tensors())) {
    plan_.arguments.push_back(Access::without_memory(*argument, argument->address()));
    places_.push_back({Access::storage(*argument), Plan::Memory::Argument, i, argument->address()});
  }
}

Plan PlanRecorder::record(const Stream& stream, const CallKey& arguments, const Plan::Work& work,
                          const Options& options) {
  const PlanRecorder* const outer = Access::state(stream).recorder();
  const auto recorder = std::make_shared<PlanRecorder>(
      arguments, options,
      options.purpose == Purpose::WarmUp || (outer != nullptr && outer->is_warm_up()));

  const int guards = options.refuses_stray_work ? 1 : 0;
  const llvm::SaveAndRestore<const Backend*> guard(
      guarded_backend, guards > 0 ? &Access::state(stream.device()).backend() : guarded_backend);
  guarded_recordings += guards;
  const auto end = llvm::make_scope_exit([&] { guarded_recordings -= guards; });
  work(Access::stream(stream.device(), std::make_shared<StreamState>(recorder)));

  const auto lock = recorder->lock_while_open();
  recorder->is_open_ = false;
  return Access::plan(stream.device(), std::make_shared<PlanData>(std::move(recorder->plan_)));
}

void PlanRecorder::refuse_if_guarded(const Backend& backend) {
  if (guarded_backend == &backend) {
    fail(ErrorKind::InvalidArgument,
         "a plan, or a candidate that is being tuned, queues work on another stream; use the "
         "stream that it is given");
  }
}

std::unique_lock<Mutex> PlanRecorder::lock_while_open() {
  std::unique_lock lock(mutex_);
  if (!is_open_) {
    fail(ErrorKind::InvalidArgument,
         "this stream was for planning, and its plan is finished; keep no copy of it");
  }
  return lock;
}

/// Steps run in order, so a temporary's memory is free once the work has dropped its tensors.
std::size_t PlanRecorder::first_free_offset(std::size_t bytes) {
  llvm::erase_if(places_, [](const Place& place) { return place.storage.use_count() == 1; });
  std::vector<std::pair<std::size_t, std::size_t>> taken;
  for (const Place& place : places_) {
    if (place.memory == Plan::Memory::Temporary && !plan_.lists_kernels) {
      taken.emplace_back(place.storage->address() - place.origin, place.storage->bytes());
    }
  }
  std::ranges::sort(taken);
  std::size_t start = 0;
  for (const auto& [begin, size] : taken) {
    if (start + bytes > begin) {
      start = std::max(start, llvm::alignTo(begin + size, Allocator::alignment));
    }
  }
  return start;
}

Tensor PlanRecorder::add_temporary(StorageType dtype, const Dims& shape) {
  Tensor tensor = Tensor::placeholder(dtype, shape);
  const auto lock = lock_while_open();
  const std::size_t bytes = llvm::alignTo(bytes_for(dtype, shape), Allocator::alignment);
  const std::size_t start = first_free_offset(bytes);
  places_.push_back(
      {Access::storage(tensor), Plan::Memory::Temporary, 0, tensor.address() - start});
  plan_.temporary_bytes = std::max(plan_.temporary_bytes, start + bytes);
  return tensor;
}

Tensor PlanRecorder::add_scratch(std::int64_t words) {
  Tensor tensor = Tensor::placeholder(u64, {words});
  const auto lock = lock_while_open();
  places_.push_back({Access::storage(tensor), Plan::Memory::Scratch, 0, tensor.address()});
  plan_.scratch_words = std::max({plan_.scratch_words, words, std::int64_t{1}});
  return tensor;
}

const PlanRecorder::Place* PlanRecorder::place_of(const PlacedTensor& tensor) {
  const auto shares_memory = [&](const Place& place) { return place.storage == tensor.storage(); };
  const Place* const first = llvm::find_if(places_, shares_memory);
  if (first == places_.end() || first->memory != Plan::Memory::Argument) {
    return first == places_.end() ? nullptr : first;
  }
  // A view that never left the argument it was made of lies in that, and in no other unless the
  // two overlap. The key then has their distance.
  const AddressRange view = Access::addresses(*tensor.layout, tensor.address);
  const Place* const holder = llvm::find_if(places_, [&](const Place& place) {
    return shares_memory(place) && addresses_of(plan_.arguments[place.argument]).holds(view);
  });
  if (holder == places_.end() || Access::has_strayed(*tensor.layout) ||
      Access::has_strayed(*tensor.owner)) {
    plan_.needs_distances = true;
    return first;
  }
  return holder;
}

Plan::Operand PlanRecorder::operand_for(const PlacedTensor& tensor, bool is_written) {
  if (const Place* const place = place_of(tensor)) {
    return {place->memory, place->argument,
            static_cast<std::int64_t>(tensor.address - place->origin),
            Access::without_memory(*tensor.layout, tensor.address), is_written};
  }
  if (options_.purpose == Purpose::Plan) {
    fail(ErrorKind::InvalidArgument,
         "a plan uses {}, which is not a tensor of its call; pass it as an operand or an option, "
         "or make it on the stream that the plan is given",
         describe(*tensor.layout));
  }
  return {Plan::Memory::Captured, 0, 0,
          Access::moved(*tensor.layout, tensor.storage(), tensor.address), is_written};
}

void PlanRecorder::add_step(Program* program, const Launch& launch) {
  Plan::Step step{.kernel = std::nullopt,
                  .cubes = launch.cubes,
                  .tensors = {},
                  .scalars = {launch.scalars.begin(), launch.scalars.end()}};
  if (program != nullptr) {
    step.kernel = Access::compiled(program->shared_from_this());
  }
  const auto lock = lock_while_open();
  if (plan_.lists_kernels && !programs_.insert(program).second) {
    return;
  }
  const Storage* scratch = nullptr;
  step.tensors.reserve(launch.tensors.size());
  for (const auto [i, tensor] : llvm::enumerate(launch.tensors)) {
    step.tensors.push_back(
        operand_for(tensor, program == nullptr || program->signature().tensors[i].is_written));
    const Storage* const storage = tensor.storage().get();
    if (step.tensors.back().memory == Plan::Memory::Scratch) {
      if (scratch != nullptr && scratch != storage) {
        refuse_shared_scratch();
      }
      scratch = storage;
    }
  }
  plan_.steps.push_back(std::move(step));
}

void PlanRecorder::note_inner_plan(const PlanData& inner, bool is_key_reusable) {
  const auto lock = lock_while_open();
  plan_.awaits_tuning = plan_.awaits_tuning || inner.awaits_tuning;
  plan_.needs_distances = plan_.needs_distances || inner.needs_distances;
  plan_.is_reusable = plan_.is_reusable && inner.is_reusable && is_key_reusable;
}

void PlanRecorder::forbid_reuse() {
  const auto lock = lock_while_open();
  plan_.is_reusable = false;
}

void PlanRecorder::note_awaited_tuning() {
  const auto lock = lock_while_open();
  plan_.awaits_tuning = true;
}

} // namespace kiln::detail
