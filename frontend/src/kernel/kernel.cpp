// Expands a C++ function for a variant, and holds its parameters against the launch's arguments.
#include "frontend/src/tile/context.hpp"
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/variants.hpp"
#include "runtime/src/memory/access.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/ir/quote.hpp>

#include <llvm/ADT/ScopeExit.h>

namespace kiln {
namespace detail {
namespace {

/// The Builder takes a parameter from anyone, but a launch has only its own arguments.
void match_parameters(const Function& function, const KernelArguments& arguments, Location at) {
  std::size_t tensors = 0;
  std::size_t scalars = 0;
  for (const ValueId id : function.parameters()) {
    const Instruction& parameter = function[id];
    const bool takes_tensor = is_tensor(parameter.type);
    if (takes_tensor ? tensors == arguments.tensors.size() : scalars == arguments.scalars.size()) {
      fail(ErrorKind::InvalidKernel, parameter.location,
           "this parameter has no argument; add it to the kernel's C++ function instead");
    }
    const Tensor* tensor = takes_tensor ? arguments.tensors.span()[tensors] : nullptr;
    const Type given = takes_tensor ? Type{tensor->dtype(), tensor->vector_size(),
                                           arguments.spaces.span()[tensors++]}
                                    : Type{.dtype = arguments.scalars.span()[scalars++]->dtype()};
    if (parameter.type != given || (takes_tensor && parameter.attributes[0] != tensor->rank())) {
      fail(ErrorKind::InvalidLaunch, at,
           "kernel {} declares {} for an argument of another type or rank, {}; declare each "
           "argument as it was added, in the same order",
           quote(function.header.name), to_string(parameter.type), to_string(given));
    }
  }
  if (tensors + scalars != arguments.tensors.size() + arguments.scalars.size()) {
    fail(ErrorKind::InvalidLaunch, at,
         "kernel {} has an argument with no parameter; declare each one that was added",
         quote(function.header.name));
  }
}

} // namespace
} // namespace detail

class ErasedKernel::State {
public:
  State(std::string name, KernelOptions options)
      : options_(std::move(options)),
        variants_(std::move(name), {.fixed = options_.fixed,
                                    .bounded = options_.bounded,
                                    .warn_at_variants = options_.warn_at_variants}) {}

  [[nodiscard]] const std::string& name() const { return variants_.name(); }
  [[nodiscard]] bool is_fixed() const { return options_.fixed; }

  [[nodiscard]] detail::Request request(const Grid& grid, const KernelArguments& arguments,
                                        Location at) const {
    return {.kernel = name(),
            .grid = grid,
            .tensors = arguments.tensors.span(),
            .scalars = arguments.scalars.span(),
            .location = at};
  }

  detail::Variants::Variant find(detail::DeviceState& device, const detail::Request& request,
                                 KernelArguments& arguments, const Expand& expand) {
    return variants_.find(device, request, arguments.key, arguments.spaces.span(),
                          [&](detail::FunctionHeader header) {
                            return expanded(std::move(header), request, arguments, expand);
                          });
  }

private:
  /// A kernel with tiles is expanded again until its settings suit what it does.
  [[nodiscard]] detail::Function expanded(detail::FunctionHeader header,
                                          const detail::Request& request,
                                          const KernelArguments& arguments, const Expand& expand) {
    const detail::DefaultFloatEnvironment environment; // For the constants that it computes.
    header.strict = options_.strict;
    header.checked = options_.checked;
    const auto read_form = [&] {
      variants_.depend_on_form();
      return detail::LaunchForm(request, arguments.spaces.span());
    };
    detail::TileSettings settings{.cube_dim = header.cube_dim,
                                  .may_choose_units = request.grid.leaves_units()};
    for (;;) {
      header.cube_dim = settings.cube_dim;
      const auto expansion = std::make_shared<detail::Expansion>(header);
      const auto end = llvm::make_scope_exit([&] { expansion->abandon(); });
      detail::TileContext tiles(*expansion, settings, read_form);
      Declarer declarer(expansion->builder(), name(), options_.parameter_names, request.location);
      expand(declarer);
      if (std::optional<detail::TileSettings> better = tiles.finish()) {
        settings = std::move(*better);
        continue;
      }
      detail::Function function = expansion->finish();
      detail::match_parameters(function, arguments, request.location);
      return function;
    }
  }

  KernelOptions options_;
  detail::Variants variants_;
};

ErasedKernel::ErasedKernel(std::string name, KernelOptions options)
    : state_(std::make_shared<State>(std::move(name), std::move(options))) {}

const std::string& ErasedKernel::name() const { return state_->name(); }

void ErasedKernel::launch(const Stream& stream, const Grid& grid, KernelArguments&& arguments,
                          const Expand& expand, Location at) const {
  detail::Request request = state_->request(grid, arguments, at);
  request.specialization = detail::Access::state(stream).specialization();
  if (detail::PlanRecorder* const recorder = detail::Access::state(stream).recorder();
      recorder != nullptr && !state_->is_fixed()) {
    recorder->forbid_reuse();
  }
  const detail::Variants::Variant variant =
      state_->find(detail::Access::state(stream.device()), request, arguments, expand);
  detail::launch(stream, *variant.program, request);
}

CompiledKernel ErasedKernel::compile(const Device& device, const Grid& grid,
                                     KernelArguments&& arguments, const Expand& expand,
                                     Location at) const {
  detail::DeviceState& state = detail::Access::state(device);
  return state_->find(state, state_->request(grid, arguments, at), arguments, expand).load(state);
}

} // namespace kiln
