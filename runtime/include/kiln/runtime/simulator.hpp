// What only the simulator takes and gives.
#pragma once

#include <cstdint>
#include <optional>

namespace kiln {

struct SimulatorOptions {
  /// Varies the order in which planes and cubes run.
  std::optional<std::uint64_t> seed{};

  friend bool operator==(const SimulatorOptions&, const SimulatorOptions&) = default;
};

} // namespace kiln
