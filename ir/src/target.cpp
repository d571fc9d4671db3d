// The targets that stand in for a device when only an architecture is named.
#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/ir/target.hpp>

#include <array>
#include <charconv>

namespace kiln {
namespace {

struct TypicalGpu {
  int architecture;
  int multiprocessors;
  int units_per_multiprocessor;
  std::int64_t shared_kib;
  int cubes_per_cluster;
};

/// An architecture without a row takes the row before it. A cube's shared memory is the largest
/// carve-out in `cuda_occupancy.h`, less the KiB that the system keeps from sm_80 on.
constexpr auto typical_gpus = std::to_array<TypicalGpu>({
    {75, 40, 1024, 64, 1},     // T4
    {80, 108, 2048, 163, 1},   // A100
    {86, 84, 1536, 99, 1},     // A40
    {87, 16, 1536, 163, 1},    // Orin
    {88, 84, 1536, 99, 1},     // As an A40
    {89, 142, 1536, 99, 1},    // L40
    {90, 132, 2048, 227, 16},  // H100
    {100, 148, 2048, 227, 16}, // B200
    {110, 20, 1536, 227, 8},   // Thor
    {120, 170, 1536, 99, 8},   // RTX 5090
});

struct FeatureInfo {
  std::string_view name;
  int first_architecture;
  /// Whether only that architecture's specific form has it.
  bool is_specific = false;
};

/// In the order of Feature.
constexpr auto features = std::to_array<FeatureInfo>({
    {"bf16 instructions", 80},
    {"fp8 instructions", 89},
    {"clusters", 90},
    {"asynchronous copies", 80},
    {"TMA, mbarriers or store_matrices", 90},
    {"warpgroup instructions", 90, true},
    {"tensor cores", 75},
    {"inline PTX", 75},
});

/// Eight cores with AVX2. Shared memory is ordinary memory: more than any GPU has, and about what
/// a core has of L2.
constexpr Target typical_cpu{.multiprocessors = 8,
                             .max_units_per_multiprocessor = 1024,
                             .max_shared_bytes = std::int64_t{512} << 10,
                             .vector_bytes = 32,
                             .vector_registers = 16};

} // namespace

Target Target::named(std::string_view name) {
  if (name == typical_cpu.name()) {
    return typical_cpu;
  }
  constexpr std::string_view prefix = "sm_";
  Target target;
  if (name.starts_with(prefix)) {
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), target.architecture);
  }
  target.architecture_specific =
      name.ends_with('a') && target.architecture >= first_with_specific_form;
  if (target.name() != name || target.architecture < typical_gpus.front().architecture) {
    fail(ErrorKind::InvalidArgument,
         "{} is not an architecture that Kiln supports; name sm_75 or a later one, such "
         "as sm_80 or sm_90a, or cpu",
         quote(name));
  }
  for (const TypicalGpu& gpu : typical_gpus) {
    if (gpu.architecture <= target.architecture) {
      target.multiprocessors = gpu.multiprocessors;
      target.max_units_per_multiprocessor = gpu.units_per_multiprocessor;
      target.max_shared_bytes = gpu.shared_kib * 1024;
      target.max_cubes_per_cluster = gpu.cubes_per_cluster;
    }
  }
  return target;
}

bool Target::has(Feature feature) const {
  const FeatureInfo& row = features.at(static_cast<std::size_t>(feature));
  return row.is_specific ? architecture == row.first_architecture && architecture_specific
                         : architecture >= row.first_architecture;
}

void Target::require(Feature feature, Location at) const {
  const FeatureInfo& lacking = features.at(static_cast<std::size_t>(feature));
  if (has(feature)) {
    return;
  }
  if (is_cpu()) {
    fail(ErrorKind::InvalidKernel, at,
         "the cpu has no {}; use a GPU or the simulator, or ask target.has() and do without",
         lacking.name);
  }
  fail(ErrorKind::InvalidKernel, at, "{} has no {}, which {} ask target.has() and do without",
       name(), lacking.name,
       lacking.is_specific
           ? fmt::format("only sm_{}a has;", lacking.first_architecture)
           : fmt::format("came with sm_{}; use a newer GPU, or", lacking.first_architecture));
}

std::string Target::name() const {
  return is_cpu() ? "cpu" : fmt::format("sm_{}{}", architecture, architecture_specific ? "a" : "");
}

} // namespace kiln
