// Lays a call out, has a strategy chosen, plans it and launches it.
#include "kernels/src/elementwise/mapper.hpp"

#include "kernels/src/elementwise/general_map.hpp"
#include "runtime/src/support/range.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// Stores follow the first output's memory, since they lose more by scattering than loads do.
BroadcastLayout lay_out(const MapCall& call, std::span<const Tensor> outputs) {
  return {call.operands, outputs, outputs.front().shape(), memory_order(outputs.front())};
}

TuningKey key_for(const MapCall& call, const BroadcastLayout& layout) {
  TuningKey key = map_tuning_key(layout);
  if (call.function_hash != 0) {
    key.layout += fmt::format(" of {:016x}", call.function_hash);
  }
  if (call.vector_size) {
    key.layout += fmt::format(" forced to x{}", *call.vector_size);
  }
  return key;
}

} // namespace

Mapper::Mapper(const std::string& name)
    : kernels_(name), tuner_(library_tuner("map", name, map_candidates())) {}

void Mapper::run(const Stream& stream, const MapCall& call) const {
  const BroadcastLayout layout = lay_out(call, call.outputs);
  const auto launch = [&](const Stream& on, std::string_view strategy,
                          std::span<const Tensor> outputs) {
    const MapPlan plan =
        plan_map(layout, {call.operation, strategy, call.vector_size}, on.device().target());
    if (plan.cubes == 0) {
      return;
    }
    if (outputs.data() == call.outputs.data()) {
      kernels_.launch(on, layout, plan, call.function(plan.lanes));
    } else { // The tuner's stand-ins lie just as the outputs do, so the plan holds for them.
      kernels_.launch(on, lay_out(call, outputs), plan, call.function(plan.lanes));
    }
  };
  // With nothing to do, there is nothing to tune.
  const bool is_idle = layout.size() == 0 && (call.strategy.empty() || call.strategy == autotune);
  const Range range(call.operation);
  run_strategy(tuner_, is_idle ? heuristic : call.strategy, stream, key_for(call, layout),
               call.outputs, std::cref(launch), [&](Forms forms) {
                 launch_general_map(stream, kernels_, layout, call.function, forms);
               });
}

std::string Mapper::describe_plan(const Device& device, const MapCall& call) const {
  const BroadcastLayout layout = lay_out(call, call.outputs);
  return describe_strategy(
      tuner_, call.strategy, device, key_for(call, layout), [&](std::string_view strategy) {
        return describe(
            plan_map(layout, {call.operation, strategy, call.vector_size}, device.target()));
      });
}

} // namespace kiln::detail
