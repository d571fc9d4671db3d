// Kernels that each have one fault, and a switch that mends it.
#pragma once

#include <kiln/kiln.hpp>

#include <functional>
#include <string>
#include <vector>

namespace kiln::test {

/// The arguments of every faulty kernel. Each has 256 elements of i32.
struct Props {
  Tensor x;     ///< 0 to 255.
  Tensor y;     ///< Zeros.
  Tensor flags; ///< Zeros.
  Tensor blank; ///< Nothing has written it.
};

/// Those arguments as the kernel sees them.
struct Stage {
  In<Int> x;
  Out<Int> y;
  Out<Int> flags;
  Out<Int> blank;
  /// `unit_pos`.
  Int i;
  bool is_mended;
  std::vector<std::string>& marks;

  /// The report must name the line after the call.
  void mark(Location at = Location::current()) const {
    marks.push_back(to_string(Location{.file = at.file, .line = at.line + 1}));
  }
};

struct FaultyKernel {
  std::string name;
  void (*body)(Scope&, const Stage&);
  Grid grid;
  /// Part of the report.
  std::string says;
  /// Whether a GPU might never finish it.
  bool spins = false;
  /// For a fault that lies in the launch: changes the grid or the arguments, until it is mended.
  std::function<void(Grid&, Props&)> spoil{};
  /// Such as "race".
  std::string kind{};

  /// Launches it unchecked, and waits. `marks` gets the lines that a report must name.
  void run(const Device& device, bool is_mended, std::vector<std::string>& marks) const;
};

using FaultyKernels = std::vector<FaultyKernel>;

FaultyKernels races_in_shared_memory();
FaultyKernels races_in_tensors();
FaultyKernels uninitialised_reads();
FaultyKernels stray_accesses();
FaultyKernels absences();
FaultyKernels deadlocks();
FaultyKernels bad_arithmetic();
FaultyKernels hasty_copies();
FaultyKernels hasty_products();
FaultyKernels miscounts();

/// All of those, each with its kind.
FaultyKernels faulty_kernels();

} // namespace kiln::test
