// The two kernels of a map.
#pragma once

#include "kernels/src/map/keyed_function.hpp"
#include "kernels/src/map/map_plan.hpp"

#include <kiln/frontend/kernel.hpp>

namespace kiln::detail {

class MapKernels {
public:
  /// Dumps and profilers show them under this name.
  explicit MapKernels(const std::string& name);

  /// The function has the plan's lanes.
  void launch(const Stream& stream, const BroadcastLayout& layout, const MapPlan& plan,
              const KeyedFunction& function) const;

private:
  using Sinks = const std::vector<Sink>&;

  Kernel<void(Scope&, const BroadcastReader&, Sinks, const KeyedFunction&, int unroll,
              bool has_tail)>
      flat_;
  Kernel<void(Scope&, const BroadcastReader&, Sinks, const KeyedFunction&, TransposedTile,
              const std::vector<bool>& are_transposed)>
      tiles_;
};

} // namespace kiln::detail
