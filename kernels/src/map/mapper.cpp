// Lays a call out, plans it and launches it.
#include "kernels/src/map/mapper.hpp"

#include "kernels/src/common/menu.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// Stores follow the first output's memory, since they lose more by scattering than loads do.
BroadcastLayout lay_out(std::span<const TensorOrScalar> operands, std::span<const Tensor> outputs) {
  return {operands, outputs, outputs.front().shape(), memory_order(outputs.front())};
}

/// The result's axis along which an input has its neighbours, if the result has its own along
/// another.
std::optional<int> transposed_axis(std::span<const TensorOrScalar> operands, const Tensor& result) {
  for (const Tensor& operand : tensors_among(operands)) {
    const Tensor view = operand.broadcast_to(result.shape());
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.strides()[axis] == 1 && result.strides()[axis] > 1) {
        return axis;
      }
    }
  }
  return std::nullopt;
}

MapPlan plan_for(const ops::CallInfo& call, const BroadcastLayout& layout,
                 std::string_view strategy) {
  const std::optional<int> lanes = call.strategy == ops::general ? std::nullopt : call.vector_size;
  return plan_map(layout, {call.operation, strategy, lanes}, call.target);
}

} // namespace

Mapper::Mapper(const std::string& name)
    : kernels_(name), tuner_(library_tuner("map", name, map_candidates())) {}

void Mapper::launch(const Stream& stream, const ops::CallInfo& call, const MapProblem& problem,
                    const BroadcastLayout& layout, std::string_view strategy) const {
  if (const MapPlan plan = plan_for(call, layout, strategy); plan.cubes > 0) {
    kernels_.launch(stream, layout, plan, problem.function(plan.lanes));
  }
}

void Mapper::plan(const Stream& stream, const ops::CallInfo& call,
                  const MapProblem& problem) const {
  const BroadcastLayout layout = lay_out(problem.operands, call.outputs);
  if (call.strategy != ops::general) {
    return launch(stream, call, problem, layout, call.strategy);
  }
  const GeneralMap row = general_maps(layout).front();
  launch(stream, call, problem, row.layout, row.strategy);
}

void Mapper::menu(const Stream& stream, const ops::CallInfo& call,
                  const MapProblem& problem) const {
  if (call.strategy != ops::general) {
    const Tensor& first = call.outputs.front();
    for (const Dims& shape : map_menu_shapes(first, transposed_axis(problem.operands, first))) {
      Resizer resize(stream, first.shape(), shape);
      const std::vector<Tensor> outputs = replaced(call.outputs, resize);
      launch(stream, call, problem, lay_out(replaced(problem.operands, resize), outputs),
             call.strategy);
    }
    return;
  }
  // Between them, a dense copy and a transposition can take every general row.
  const auto square = [&](const Tensor& like) { return stream.empty(like.dtype(), {64, 64}); };
  const auto transposed = [&](const Tensor& like) { return square(like).transpose(); };
  for (const auto& inputs :
       {replaced(problem.operands, square), replaced(problem.operands, transposed)}) {
    for (const GeneralMap& row : general_maps(lay_out(inputs, replaced(call.outputs, square)))) {
      launch(stream, call, problem, row.layout, row.strategy);
    }
  }
}

ops::TuningProblem Mapper::tuning(const ops::CallInfo& call, const MapProblem& problem) const {
  TuningKey key = map_tuning_key(lay_out(problem.operands, call.outputs));
  if (problem.function_hash != 0) {
    key.layout += fmt::format(" of {:016x}", problem.function_hash);
  }
  if (call.vector_size) {
    key.layout += fmt::format(" forced to x{}", *call.vector_size);
  }
  return {tuner_, std::move(key)};
}

std::string Mapper::describe(const ops::CallInfo& call, const MapProblem& problem) {
  return detail::describe(plan_for(call, lay_out(problem.operands, call.outputs), call.strategy));
}

} // namespace kiln::detail
