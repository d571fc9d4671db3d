// Keys, the cache's use, and a plan's launch, which gives each of its tensors an address.
#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/plan_cache.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"
#include "runtime/src/support/workers.hpp"

#include <kiln/runtime/background.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallString.h>

namespace kiln {

using detail::Access;
using detail::PlanRecorder;

namespace {

template <class T> llvm::StringRef bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

bool are_alike(const Plan::Operand& first, const Plan::Operand& second) {
  const auto parts = [](const Plan::Operand& operand) {
    const Tensor& view = operand.view;
    return std::tuple(operand.memory, operand.argument, operand.offset, view.shape(),
                      view.strides(),
                      operand.memory == Plan::Memory::Captured ? view.address() : 0);
  };
  return parts(first) == parts(second);
}

bool are_alike_steps(const Plan::Step& first, const Plan::Step& second) {
  return detail::program_of(first) == detail::program_of(second) && first.cubes == second.cubes &&
         first.scalars == second.scalars &&
         std::ranges::equal(first.tensors, second.tensors, are_alike);
}

std::string text_of(Dim3 extents) {
  return extents.count() == extents.x ? std::to_string(extents.x)
                                      : fmt::format("{}x{}x{}", extents.x, extents.y, extents.z);
}

std::string text_of(const Plan::Operand& operand) {
  constexpr std::array places{"argument", "temporary memory", "scratch", "a captured tensor"};
  return fmt::format("  {} {} in {}{}{}\n", operand.is_written ? "writes" : "reads",
                     describe(operand.view), places.at(static_cast<std::size_t>(operand.memory)),
                     operand.memory == Plan::Memory::Argument ? fmt::format(" {}", operand.argument)
                                                              : "",
                     operand.offset != 0 ? fmt::format(" at byte {}", operand.offset) : "");
}

[[noreturn]] void refuse_arguments(const Plan& plan, const CallKey& given) {
  const auto list = [](const auto& tensors) {
    return fmt::format("{}", fmt::join(llvm::map_range(tensors, describe), "; "));
  };
  fail(ErrorKind::InvalidArgument,
       "a plan for ({}) cannot take ({}); they must be alike in dtype, shape, strides and "
       "alignment, and share memory in the same way",
       list(plan.arguments()), list(llvm::make_pointee_range(given.tensors())));
}

} // namespace

void CallKey::add_tensor(const Tensor& tensor) {
  const int rank = tensor.rank();
  const bool is_small = Access::fits_32_bit_indices(tensor); // A short key is quick to hash.
  std::int64_t* words = layouts_.grow(1 + (is_small ? rank : 2 * rank));
  *words++ = static_cast<std::int64_t>(tensor.dtype()) | (rank << 8) |
             (tensor.vector_size() << 16) | (is_small ? 1 << 24 : 0) |
             static_cast<std::int64_t>((tensor.address() % alignment) << 32);
  const std::int64_t* stride = tensor.strides().begin();
  for (const std::int64_t extent : tensor.shape()) {
    if (is_small) {
      *words++ = (*stride++ << 32) | extent;
    } else {
      *words++ = extent;
      *words++ = *stride++;
    }
  }
  const AddressRange own = Access::addresses(tensor);
  std::int64_t position = 0;
  for (const Tensor* earlier : tensors_.span()) {
    const bool is_in_same_allocation = Access::storage(*earlier) == Access::storage(tensor);
    const auto distance = static_cast<std::int64_t>(tensor.address() - earlier->address());
    if (own.meets(Access::addresses(*earlier))) {
      // It is negative, so that it cannot be the start of the next tensor.
      layouts_.push_back(~((2 * position) + (is_in_same_allocation ? 1 : 0)));
      layouts_.push_back(distance);
    } else if (is_in_same_allocation) {
      distances_.push_back((std::ssize(tensors_) << 32) | position);
      distances_.push_back(distance);
    }
    ++position;
  }
  tensors_.push_back(&tensor);
}

Plan::Plan(Device device, std::shared_ptr<const detail::PlanData> data)
    : device_(std::move(device)), data_(std::move(data)) {}

Plan Plan::record(const Stream& stream, const CallKey& arguments, const Work& work,
                  Specialization specialization) {
  return PlanRecorder::record(
      stream, arguments, work,
      {.specialization = specialization, .refuses_stray_work = arguments.is_reusable_});
}

Plan Plan::record_kernels(const Stream& stream, const CallKey& arguments, const Work& work,
                          Specialization specialization) {
  return PlanRecorder::record(
      stream, arguments, work,
      {.specialization = specialization, .lists_kernels = true, .refuses_stray_work = false});
}

Plan Plan::recall(const Stream& stream, const CallKey& key, const std::function<Plan()>& make,
                  Location caller) {
  if (!key.is_reusable_) {
    return make();
  }
  const std::array frame{key.layouts_.size(), key.values_.size(),
                         reinterpret_cast<std::size_t>(caller.file),
                         static_cast<std::size_t>(caller.line)};
  llvm::SmallString<1024> bytes(bytes_of<std::size_t>(frame));
  bytes += bytes_of(key.layouts_.span());
  bytes += bytes_of(key.values_.span());
  detail::PlanCache& cache = Access::state(stream.device()).plans();
  if (std::shared_ptr<const detail::PlanData> found = cache.find(bytes)) {
    return {stream.device(), std::move(found)};
  }
  // A plan that depends on the distances is under a longer key, even if there are none.
  const std::size_t usual_size = bytes.size();
  bytes += bytes_of(key.distances_.span());
  bytes += '.';
  if (std::shared_ptr<const detail::PlanData> found = cache.find(bytes)) {
    return {stream.device(), std::move(found)};
  }
  const std::uint64_t generation = cache.generation();
  Plan made = make();
  if (key.is_reusable_ && made.data_->is_reusable && !made.awaits_tuning()) {
    bytes.truncate(made.data_->needs_distances ? bytes.size() : usual_size);
    cache.add(bytes, made.data_, generation);
  }
  return made;
}

const std::vector<Tensor>& Plan::arguments() const { return data_->arguments; }

const std::vector<Plan::Step>& Plan::steps() const { return data_->steps; }

std::size_t Plan::temporary_bytes() const { return data_->temporary_bytes; }

std::size_t Plan::scratch_bytes() const { return data_->scratch_words * sizeof(std::uint64_t); }

bool Plan::awaits_tuning() const { return data_->awaits_tuning; }

void Plan::compile() const {
  detail::Backend& backend = Access::state(device_).backend();
  std::set<detail::Program*> started{nullptr};
  std::vector<std::future<void>> loads;
  detail::Workers workers;
  for (detail::Program* program : llvm::map_range(steps(), detail::program_of)) {
    if (started.insert(program).second) {
      const auto load = std::make_shared<std::packaged_task<void()>>(
          [program, &backend] { program->executable(backend); });
      loads.push_back(load->get_future());
      workers.run([load] { (*load)(); });
    }
  }
  std::ranges::for_each(loads, &std::future<void>::get);
}

void Plan::launch(const Stream& stream, const CallKey& arguments) const {
  if (stream.device() != device_) {
    fail(ErrorKind::InvalidArgument, "a plan of one device ({}) cannot be used on another ({})",
         device_.name(), stream.device().name());
  }
  if (!std::ranges::equal(arguments.layouts_.span(), data_->layouts) ||
      (data_->needs_distances &&
       !std::ranges::equal(arguments.distances_.span(), data_->distances))) {
    refuse_arguments(*this, arguments);
  }
  if (data_->lists_kernels && preparation_of(stream) == Preparation::None) {
    fail(ErrorKind::InvalidArgument, "this plan only lists kernels; compile it, and do not run it");
  }
  detail::StreamState& state = Access::state(stream);
  state.prepare(arguments.tensors());
  if (PlanRecorder* const outer = state.recorder(); outer != nullptr) {
    outer->note_inner_plan(*data_, arguments.is_reusable_);
  }
  const detail::Workspace temporaries(state, data_->temporary_bytes);
  std::optional<Tensor> scratch;
  if (data_->scratch_words > 0) {
    scratch = state.scratch(data_->scratch_words);
  }
  detail::launch_steps(state, steps(), [&](const Operand& operand) -> const Tensor& {
    if (operand.memory == Memory::Argument) {
      return *arguments.tensors()[operand.argument];
    }
    return operand.memory == Memory::Scratch ? scratch.value() : temporaries.memory();
  });
}

void Plan::launch(const Stream& stream, std::span<const Tensor> arguments) const {
  CallKey key;
  for (const Tensor& argument : arguments) {
    key.add_tensor(argument);
  }
  launch(stream, key);
}

bool operator==(const Plan& first, const Plan& second) {
  return std::ranges::equal(first.steps(), second.steps(), are_alike_steps);
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (const Plan::Step& step : plan.steps()) {
    const detail::Program* const program = detail::program_of(step);
    text += program == nullptr
                ? "fill with zeros\n"
                : fmt::format("{}: {} cubes of {} units\n", program->function().header.name,
                              text_of(step.cubes), text_of(program->function().header.cube_dim));
    for (const Plan::Operand& operand : step.tensors) {
      text += text_of(operand);
    }
  }
  return text;
}

Preparation preparation_of(const Stream& stream) {
  const detail::Compiler& compiler = Access::state(stream.device()).compiler();
  const PlanRecorder* const recorder = Access::state(stream).recorder();
  if (recorder != nullptr && recorder->is_warm_up()) {
    return compiler.has_only_bundles() || compiler.is_building() ? Preparation::Bundle
                                                                 : Preparation::WarmUp;
  }
  return compiler.is_building() ? Preparation::Bundle : Preparation::None;
}

std::future<void> compile_in_background(const Device& device,
                                        std::function<void(const Stream&)> work) {
  if (!work) {
    fail(ErrorKind::InvalidArgument, "compile_in_background needs a function to call");
  }
  const auto compile = [device, workload = std::move(work)] {
    PlanRecorder::record(device.stream(), {}, workload,
                         {.purpose = PlanRecorder::Purpose::WarmUp,
                          .lists_kernels = true,
                          .refuses_stray_work = false})
        .compile();
  };
  try {
    return std::async(std::launch::async, compile);
  } catch (const std::system_error& error) {
    detail::fail_to_start_thread(error);
  }
}

} // namespace kiln
