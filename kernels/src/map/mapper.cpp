// Lays a call out, plans it and launches it.
#include "kernels/src/map/mapper.hpp"

#include "kernels/src/map/general_map.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// Stores follow the first output's memory, since they lose more by scattering than loads do.
BroadcastLayout lay_out(const ops::CallInfo& call, const MapProblem& problem) {
  const Tensor& first = call.outputs.front();
  return {problem.operands, call.outputs, first.shape(), memory_order(first)};
}

MapPlan plan_for(const ops::CallInfo& call, const BroadcastLayout& layout) {
  return plan_map(layout, {call.operation, call.strategy, call.vector_size}, call.target);
}

} // namespace

std::vector<Tensor> tensors_among(std::span<const TensorOrScalar> operands) {
  std::vector<Tensor> tensors;
  for (const TensorOrScalar& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      tensors.push_back(*tensor);
    }
  }
  return tensors;
}

Mapper::Mapper(const std::string& name)
    : kernels_(name), tuner_(library_tuner("map", name, map_candidates())) {}

void Mapper::plan(const Stream& stream, const ops::CallInfo& call,
                  const MapProblem& problem) const {
  const BroadcastLayout layout = lay_out(call, problem);
  if (call.strategy == ops::general) {
    launch_general_map(stream, kernels_, layout, problem.function, Forms::Fitting);
  } else if (const MapPlan plan = plan_for(call, layout); plan.cubes > 0) {
    kernels_.launch(stream, layout, plan, problem.function(plan.lanes));
  }
}

void Mapper::menu(const Stream& stream, const ops::CallInfo& call,
                  const MapProblem& problem) const {
  if (call.strategy == ops::general) {
    launch_general_map(stream, kernels_, lay_out(call, problem), problem.function, Forms::All);
  }
}

ops::TuningProblem Mapper::tuning(const ops::CallInfo& call, const MapProblem& problem) const {
  TuningKey key = map_tuning_key(lay_out(call, problem));
  if (problem.function_hash != 0) {
    key.layout += fmt::format(" of {:016x}", problem.function_hash);
  }
  if (call.vector_size) {
    key.layout += fmt::format(" forced to x{}", *call.vector_size);
  }
  return {tuner_, std::move(key)};
}

std::string Mapper::describe(const ops::CallInfo& call, const MapProblem& problem) {
  return detail::describe(plan_for(call, lay_out(call, problem)));
}

} // namespace kiln::detail
