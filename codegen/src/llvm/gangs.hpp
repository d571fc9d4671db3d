// A gang is a run of neighbouring units that go through the kernel together, as the elements of
// LLVM's vectors. This chooses its size, and finds what its units have in common.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail::native {

inline constexpr int plane_units = 32;

/// How a value differs among the active units of a gang.
struct Spread {
  enum class Kind : std::uint8_t {
    Uniform, ///< Not at all, so one copy serves.
    Ramp,    ///< An integer that grows by `stride` from unit to unit, so the first unit's serves.
    Varying,
  };

  Kind kind = Kind::Uniform;
  std::int64_t stride = 0;
  /// Whether a ramp with a stride of 1 starts at a multiple of the gang's size, from 0 up.
  bool is_aligned = false;

  [[nodiscard]] bool is_uniform() const { return kind == Kind::Uniform; }
  [[nodiscard]] bool is_ramp() const { return kind == Kind::Ramp; }
  [[nodiscard]] bool is_varying() const { return kind == Kind::Varying; }
  friend bool operator==(const Spread&, const Spread&) = default;
};

/// What is known of one instruction.
struct GangFacts {
  /// The spread of the instruction's result, or of the contents of its variable.
  Spread spread{};
  /// Whether some units may leave a loop, or one of its iterations, without the others.
  bool is_divergent = false;
  /// Whether some units may jump past the end of a branch or a loop without the others.
  bool loses_units = false;

  friend bool operator==(const GangFacts&, const GangFacts&) = default;
};

struct Gangs {
  /// The units of each: a power of two, and at most a plane.
  int size = 1;
  /// The gangs in each cube. The last may be short.
  int count = 1;
  /// Whether the kernel has a loop for which `is_polling` holds.
  bool polls = false;
  /// By `index_of`.
  std::vector<GangFacts> facts{};
};

Gangs form_gangs(const Function& function);

/// Whether this loop may be waiting for another unit: it has an atomic, and no fixed count of
/// iterations.
bool is_polling(const Function& function, ValueId loop);

} // namespace kiln::detail::native
