// How the host calls a kernel that was compiled for the CPU, and how that kernel calls back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace kiln::detail::native {

/// What all the cubes of a launch share. Generated code reads the fields by their offsets.
struct LaunchBlock {
  /// In the order of the kernel's Signature.
  std::byte* const* tensors;
  const std::byte* scalars;
  std::array<std::int64_t, 3> cubes;
  /// Says that a unit failed the check of this instruction: its index was not among the `length`
  /// from `start`.
  void (*report_fault)(const LaunchBlock* launch, std::int64_t instruction, std::int64_t cube,
                       std::int64_t unit, std::int64_t index, std::int64_t start,
                       std::int64_t length);
  /// Runs a `print` for one unit. Each lane of each operand has a word.
  void (*print)(const LaunchBlock* launch, std::int64_t instruction, const std::uint64_t* lanes);
};

// NOLINTBEGIN(performance-enum-size): generated code takes and gives each as an i32.
/// What a call of the entry point starts with.
enum class Start : std::int32_t { Afresh, WhereItPaused };

/// How it ended. Only a kernel that polls can pause, and it is given one cube at a time.
enum class Ending : std::int32_t { Paused, Finished };
// NOLINTEND(performance-enum-size)

/// Runs the cubes from `first` to before `end`, one after another, in a workspace of their own.
using EntryPoint = Ending(const LaunchBlock* launch, std::byte* workspace, std::int64_t first,
                          std::int64_t end, Start start);

/// What a kernel asks of its caller.
struct Needs {
  std::int64_t workspace_bytes;
  /// Not 0 if the kernel has a loop that may wait for another unit.
  std::int64_t polls;
};

inline constexpr std::size_t workspace_alignment = 64;

/// The two symbols of a kernel's object file.
inline constexpr const char* entry_symbol = "kiln_entry";
inline constexpr const char* needs_symbol = "kiln_needs";

} // namespace kiln::detail::native
