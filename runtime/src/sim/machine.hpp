// The state of a simulated launch: its code, its arguments, its cubes and their planes.
#pragma once

#include "ir/src/signature.hpp"
#include "runtime/src/backend.hpp"

#include <array>
#include <cstdint>
#include <vector>

namespace kiln::detail::sim {

inline constexpr int plane_size = 32;

/// Fills memory that nothing has written, so that a kernel which expects zeros there goes wrong.
inline constexpr std::byte unset_byte{0xcd};

/// One bit for each unit of a plane.
using Mask = std::uint32_t;

/// One lane of one value, for each unit of a plane, in the form that `Scalar::bits` describes.
using Row = std::array<std::uint64_t, plane_size>;

/// Calls `visit(unit)` for each unit of the mask, in order.
template <class Visit> void for_each_unit(Mask mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) {
    visit(static_cast<std::size_t>(std::countr_zero(mask)));
  }
}

inline std::byte* host_pointer(Address address) {
  return reinterpret_cast<std::byte*>(address); // NOLINT(performance-no-int-to-ptr)
}

/// A function whose values have been given rows.
struct Code final : Executable {
  Code(const Function& kernel, const Signature& layout);

  const Function& function;
  const Signature& signature;
  /// By `index_of`: the row of each value's first lane.
  std::vector<std::size_t> first_row;
  std::size_t rows = 0;
};

/// Memory that a kernel subscripts, with the vectors that it may reach: [begin, end).
struct Array {
  std::byte* data;
  std::int64_t begin;
  std::int64_t end;
};

/// A launch's arguments, copied so that a graph can keep them.
struct Run {
  explicit Run(const Launch& launch);

  Dim3 cubes;
  std::vector<Array> tensors;
  std::vector<std::byte> scalars;
};

/// What the planes of one cube have in common.
struct CubeContext {
  const Code& code;
  const Run& run;
  /// With x fastest.
  std::int64_t number = 0;
  std::vector<std::byte> shared{};
};

/// The values of one plane's units.
class Registers {
public:
  Registers(CubeContext& cube, int first_unit)
      : cube_(cube), first_unit_(first_unit), rows_(cube.code.rows) {}

  [[nodiscard]] CubeContext& cube() const { return cube_; }
  [[nodiscard]] const Function& function() const { return cube_.code.function; }
  /// The number, in the cube, of the plane's unit 0.
  [[nodiscard]] int first_unit() const { return first_unit_; }
  /// All of the plane's units. The last plane of a cube may be short.
  [[nodiscard]] Mask all_units() const;

  [[nodiscard]] Type type_of(ValueId id) const { return function().lowered(function()[id].type); }

  /// A scalar stands for every lane.
  Row& row(ValueId id, int lane = 0) {
    const int offset = function()[id].type.lanes == 1 ? 0 : lane;
    return rows_[cube_.code.first_row[index_of(id)] + static_cast<std::size_t>(offset)];
  }

  /// Gives the units of the mask the value of `from` in `to`.
  void copy(ValueId to, ValueId from, Mask mask);

  /// Reports a fault of one unit at an instruction's line.
  [[noreturn]] void fault(ValueId id, std::size_t unit, std::string_view what) const;

private:
  CubeContext& cube_;
  int first_unit_;
  std::vector<Row> rows_;
};

} // namespace kiln::detail::sim
