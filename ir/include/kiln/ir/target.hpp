// What planners and kernels may know about a device.
#pragma once

#include <kiln/ir/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// Extents along x, y and z.
struct Dim3 {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  constexpr Dim3(std::int64_t along_x = 1, std::int64_t along_y = 1, std::int64_t along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}

  /// The product of the three.
  [[nodiscard]] constexpr std::int64_t count() const { return x * y * z; }
  friend bool operator==(const Dim3&, const Dim3&) = default;
};

/// What only some architectures have. A CPU has none of it.
enum class Feature : std::uint8_t {
  Bf16Instructions, ///< From sm_80. Before it, Kiln does the same in software.
  Fp8Instructions,  ///< From sm_89. Before it, Kiln does the same in software.
  Clusters,         ///< From sm_90.
  AsyncCopies,      ///< From sm_80: `copy_async`.
  Tma,              ///< From sm_90: tensor maps, mbarriers and `store_matrices`.
  Warpgroups,       ///< Only sm_90a: `wgmma` and register budgets.
  TensorCores,      ///< Every GPU: `mma` and `load_matrices`.
  InlinePtx,        ///< Every GPU: a `ptx` that has no portable body.
};

/// An architecture with its limits. A plain value: `sim` and `dry` can be given a real device's.
/// Start from that or from `named`, since the fields' defaults describe no device.
struct KILN_API Target {
  /// The compute capability times ten: 90 for Hopper. A CPU has 0.
  int architecture = 0;
  /// Whether code may use what only this architecture has: the "a" of sm_90a.
  bool architecture_specific = false;
  /// The first architecture that has such a form.
  static constexpr int first_with_specific_form = 90;

  /// On a CPU, its threads.
  int multiprocessors = 0;
  int max_units_per_multiprocessor = 0;
  int plane_size = 32;
  int max_units_per_cube = 1024;
  Dim3 max_units{1024, 1024, 64};
  Dim3 max_cubes{2147483647, 65535, 65535};
  int max_cubes_per_cluster = 1;
  /// Per cube.
  std::int64_t max_shared_bytes = 0;
  /// The size of all the parameters of one launch.
  std::int64_t max_parameter_bytes = 32764;
  /// The widest vector that one instruction loads: 16, 32 or 64.
  int vector_bytes = 16;
  /// How many registers of that width a CPU's thread has. A GPU has 0.
  int vector_registers = 0;
  /// Whether a CPU has an instruction for the `approx::dot` of two lanes of bf16.
  bool has_bf16_dot = false;

  /// A typical GPU of an architecture such as "sm_80" or "sm_90a", or for "cpu" a typical CPU.
  /// Throws below sm_75.
  static Target named(std::string_view name);
  /// Whether a cube runs on one thread, with its units in that thread's vectors.
  [[nodiscard]] bool is_cpu() const { return architecture == 0; }
  /// Whether the architecture has it.
  [[nodiscard]] bool has(Feature feature) const;

  /// Throws unless it has, naming the feature and the first architecture with it.
  void require(Feature feature, Location at = Location::current()) const;

  /// "sm_90a", or "cpu".
  [[nodiscard]] std::string name() const;

  friend bool operator==(const Target&, const Target&) = default;
};

} // namespace kiln
