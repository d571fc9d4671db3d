// Holds a launch against parsed text, and finds or makes the variant for it.
#include "ir/src/fail.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/variants.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/ir_kernel.hpp>

#include <llvm/ADT/StringExtras.h>

namespace kiln {
namespace detail {
namespace {

static_assert(IrKernel::max_text_bytes == max_text_bytes && max_rank == max_parameter_rank);

/// A launch's arguments as their parameters take them.
class BoundArguments {
public:
  BoundArguments(const Function& function, const std::vector<IrKernel::Argument>& arguments,
                 Location at)
      : function_(function), at_(at) {
    const std::span<const ValueId> parameters = function.parameters();
    if (arguments.size() != parameters.size()) {
      fail(ErrorKind::InvalidLaunch, at, "kernel {} has {} parameters, and got {} arguments",
           quote(function.header.name), parameters.size(), arguments.size());
    }
    values_.reserve(arguments.size()); // The lists below point into it.
    for (const ValueId parameter : parameters) {
      try {
        bind(function[parameter].type, arguments[values_.size()]);
      } catch (const Error& error) {
        refuse(parameter, error.what());
      }
    }
  }

  [[nodiscard]] Request request(const Grid& grid) const {
    return {.kernel = function_.header.name,
            .grid = grid,
            .tensors = tensors_,
            .scalars = scalars_,
            .location = at_};
  }

  [[nodiscard]] std::span<const Space> spaces() const { return spaces_; }

  /// A kernel that reads no shape or stride sees a row of vectors, so any rank will do for it.
  void check_ranks(const Signature& signature) const {
    for (const ScalarSlot& slot : signature.scalars) {
      const std::int64_t rank = function_[slot.parameter].attributes[0];
      if (slot.has_axis() && tensors_[slot.argument]->rank() != rank) {
        refuse(slot.parameter,
               fmt::format("it has rank {}, and got {}", rank, describe(*tensors_[slot.argument])));
      }
    }
  }

private:
  void bind(Type type, const IrKernel::Argument& argument) {
    const auto* tensor = std::get_if<Tensor>(&argument);
    if (is_tensor(type) ? tensor == nullptr || tensor->dtype() != type.dtype : tensor != nullptr) {
      fail(ErrorKind::InvalidLaunch, "it got {}",
           tensor == nullptr ? "a scalar" : "the tensor " + describe(*tensor));
    }
    if (tensor != nullptr) {
      values_.emplace_back(tensor->vectorized(type.lanes));
      tensors_.push_back(&std::get<Tensor>(values_.back()));
      spaces_.push_back(type.space);
    } else {
      values_.emplace_back(Scalar(std::get<Scalar>(argument), type.dtype, Location{}));
      scalars_.push_back(&std::get<Scalar>(values_.back()));
    }
  }

  [[noreturn]] void refuse(ValueId id, std::string_view cause) const {
    const Instruction& parameter = function_[id];
    fail(ErrorKind::InvalidLaunch, at_, "parameter {} of kernel {} is {} at {}: {}",
         parameter.name.empty() ? std::to_string(index_of(id) + 1) : quote(parameter.name),
         quote(function_.header.name), to_string(parameter.type), to_string(parameter.location),
         cause);
  }

  const Function& function_;
  Location at_;
  std::vector<IrKernel::Argument> values_;
  std::vector<const Tensor*> tensors_;
  std::vector<Space> spaces_;
  std::vector<const Scalar*> scalars_;
};

} // namespace
} // namespace detail

class IrKernel::State {
public:
  explicit State(detail::Function function)
      : function_(std::move(function)), variants_(function_.header.name, {}) {}

  [[nodiscard]] const detail::Function& function() const { return function_; }

  [[nodiscard]] Grid grid(Dim3 cubes) const {
    return {cubes, function_.header.cube_dim, function_.header.cluster_dim};
  }

  /// The verifier runs again on a new variant, and refuses what its target lacks.
  detail::Variants::Variant variant(detail::DeviceState& device, const detail::Request& request,
                                    std::span<const ir::Space> spaces) {
    detail::Key key;
    return variants_.find(device, request, key, spaces, [&](const detail::FunctionHeader& needed) {
      detail::Function function = function_;
      function.header.target = needed.target;
      function.header.overlapping |= needed.overlapping;
      if (needed.index_dtype == i64) {
        function.header.index_dtype = i64;
      }
      return function;
    });
  }

private:
  detail::Function function_;
  detail::Variants variants_;
};

IrKernel::IrKernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

IrKernel IrKernel::parse(std::string_view text, std::string_view file) {
  const detail::ForkDelay delay; // The parser locks a table of file names.
  return IrKernel(std::make_shared<State>(detail::parse(text, file)));
}

std::vector<std::string> IrKernel::pass_names() {
  std::vector<std::string> names;
  for (const detail::Pass& pass : detail::passes()) {
    if (std::ranges::count(names, pass.name) == 0) {
      names.emplace_back(pass.name);
    }
  }
  return names;
}

const std::string& IrKernel::name() const { return state_->function().header.name; }

std::vector<IrKernel::Parameter> IrKernel::parameters() const {
  std::vector<Parameter> parameters;
  for (const detail::ValueId id : state_->function().parameters()) {
    parameters.push_back(
        {.name = state_->function()[id].name, .type = state_->function()[id].type});
  }
  return parameters;
}

const Target& IrKernel::target() const { return state_->function().header.target; }

Dim3 IrKernel::cube_dim() const { return state_->function().header.cube_dim; }

Dim3 IrKernel::cluster_dim() const { return state_->function().header.cluster_dim; }

std::string IrKernel::text() const { return detail::print(state_->function()); }

IrKernel IrKernel::transformed(std::string_view pass) const {
  const std::span<const detail::Pass> passes = detail::passes();
  const auto found = std::ranges::find(passes, pass, &detail::Pass::name);
  if (found == passes.end()) {
    fail(ErrorKind::InvalidArgument, "there is no pass {}; name one of {}", quote(pass),
         llvm::join(pass_names(), ", "));
  }
  detail::Function function = state_->function();
  found->run(function);
  detail::verify(function);
  return IrKernel(std::make_shared<State>(std::move(function)));
}

void IrKernel::launch(const Stream& stream, Dim3 cubes, const std::vector<Argument>& arguments,
                      Location at) const {
  const detail::BoundArguments bound(state_->function(), arguments, at);
  const Grid grid = state_->grid(cubes);
  detail::Request request = bound.request(grid);
  request.specialization = detail::Access::state(stream).specialization();
  const detail::Variants::Variant variant =
      state_->variant(detail::Access::state(stream.device()), request, bound.spaces());
  bound.check_ranks(variant.program->signature());
  detail::launch(stream, *variant.program, request);
}

CompiledKernel IrKernel::compile(const Device& device) const {
  const Grid grid = state_->grid(cluster_dim());
  const detail::Request request{
      .kernel = name(), .grid = grid, .tensors = {}, .scalars = {}, .location = {}};
  detail::DeviceState& state = detail::Access::state(device);
  return state_->variant(state, request, {}).load(state);
}

} // namespace kiln
