// Lays a call out, plans it and launches it.
#include "kernels/src/map/mapper.hpp"

#include "kernels/src/common/menu.hpp"
#include "kernels/src/map/general_map.hpp"

#include <fmt/core.h>

#include <map>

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

/// A new tensor that lies and broadcasts to `whole` as this one does. Along the whole's first axis
/// it has `outer` elements, along its last `inner`, and along the others 2.
Tensor resized(const Stream& stream, const Tensor& tensor, const Dims& whole, std::int64_t outer,
               std::int64_t inner) {
  Dims stored;
  Dims back = tensor.shape();
  for (const std::int64_t axis : memory_order(tensor)) {
    const int own = static_cast<int>(axis) - tensor.rank();
    const std::int64_t unless_last = own == -whole.size() ? outer : 2;
    const std::int64_t extent = own == -1 ? inner : unless_last;
    back[own] = stored.size();
    stored.push_back(tensor.shape(own) == 1 && whole[own] != 1 ? 1 : extent);
  }
  return stream.empty(tensor.dtype(), stored).permute(back);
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
    return launch_general_map(stream, kernels_, lay_out(call, problem), problem.function,
                              Forms::All);
  }
  for (const auto& [outer, inner] : menu_extents(call.outputs.front().rank())) {
    std::map<std::uintptr_t, Tensor> written; // So that a call in place stays one.
    std::vector<Tensor> outputs;
    for (const Tensor& output : call.outputs) {
      outputs.push_back(resized(stream, output, call.outputs.front().shape(), outer, inner));
      written.emplace(output.address(), outputs.back());
    }
    std::vector<TensorOrScalar> operands = problem.operands;
    for (TensorOrScalar& operand : operands) {
      if (auto* tensor = std::get_if<Tensor>(&operand)) {
        const auto same = written.find(tensor->address());
        *tensor = same != written.end()
                      ? same->second
                      : resized(stream, *tensor, call.outputs.front().shape(), outer, inner);
      }
    }
    const BroadcastLayout layout(operands, outputs, outputs.front().shape(),
                                 memory_order(outputs.front()));
    const MapPlan plan = plan_for(call, layout);
    kernels_.launch(stream, layout, plan, problem.function(plan.lanes));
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
