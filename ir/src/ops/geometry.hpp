// What the instructions of the tensor cores and of TMA take and touch. The verifier, the CUDA
// lowering and the simulator all read it from here.
#pragma once

#include "ir/src/function.hpp"

#include <kiln/ir/window.hpp>

namespace kiln::detail {

inline constexpr int plane_units = 32;
inline constexpr int warpgroup_units = 128;

/// Where a swizzle puts the byte with this address in shared memory.
constexpr std::int64_t swizzled(std::int64_t address, Swizzle swizzle) {
  return address ^ ((address >> 3) & (line_bytes(swizzle) - swizzle_piece_bytes));
}

/// The bytes of a value, or of one element of an array.
std::int64_t vector_bytes(Type type);

/// A product of [m, k] and [n, k].
struct ProductShape {
  int m;
  int n;
  int k;
};

/// The shape of an `mma` or a `wgmma`, from the types of its operands.
ProductShape shape_of(const Function& function, const Instruction& product);

/// A `tile`: a matrix of `rows` rows and `wgmma_depth_bytes` along k. Its lines, which are its rows
/// or its columns, are cut into panels as wide as the swizzle. A panel's lines follow one another.
struct TileGeometry {
  explicit TileGeometry(const Instruction& tile);

  /// An element's offset in bytes from the tile's start, before the swizzle.
  [[nodiscard]] std::int64_t offset_of(std::int64_t row, std::int64_t k) const;
  /// The bytes of a whole line, across its panels.
  [[nodiscard]] std::int64_t width() const;
  /// Up to the end of its last element.
  [[nodiscard]] std::int64_t bytes() const;

  std::int64_t rows;
  MatrixOrder order;
  Swizzle swizzle;
  /// The bytes from one panel to the next.
  std::int64_t stride;
  std::int64_t element_bytes;
};

/// What one copy through a map moves. It lies in shared memory in row-major order.
struct BoxGeometry {
  static constexpr std::size_t max_rank = 5;

  BoxGeometry(const Function& function, const Instruction& map);

  /// The rank of the tensor.
  [[nodiscard]] std::size_t rank() const { return extents.size() + window.size(); }
  [[nodiscard]] std::int64_t row_bytes() const { return extents.back() * element_bytes; }
  [[nodiscard]] std::int64_t bytes() const;
  /// The alignment that the box needs in shared memory.
  [[nodiscard]] std::int64_t alignment() const;

  Swizzle swizzle;
  /// The box's extent along each axis of the tensor, or for an `im2col_map`, the pixels and the
  /// channels.
  llvm::ArrayRef<std::int64_t> extents;
  std::int64_t element_bytes;
  /// Whether a load brings only the box's first `remainder_rows`, and leaves anything in the rest.
  bool is_remainder;
  /// For an `im2col_map`, the filter's geometry along each spatial axis.
  llvm::SmallVector<WindowAxis, 3> window;
};

/// The most arrivals, and the most bytes, of an mbarrier's phase.
inline constexpr std::int64_t max_mbarrier_count = (1 << 20) - 1;

/// The rows of the last box, where boxes of `box_rows` cover an axis.
constexpr std::int64_t remainder_rows(std::int64_t extent, std::int64_t box_rows) {
  return ((extent - 1) % box_rows) + 1;
}

/// What the attributes of an `im2col_map` say of a spatial axis, even of one that it lacks.
WindowAxis window_axis(const Instruction& map, std::size_t axis);

/// Where the operands of a copy of a box stand, after the array and its subscript.
struct TmaOperands {
  static constexpr std::size_t map = 2;
  /// The position of a load's array of mbarriers. Their subscript follows it.
  static constexpr std::size_t mbarriers = 3;

  TmaOperands(const Function& function, const Instruction& copy);

  /// Through an `im2col_map`, those of the spatial axes are output positions.
  llvm::ArrayRef<ValueId> coordinates;
  /// Through an `im2col_map`: an index into the filter for each spatial axis.
  llvm::ArrayRef<ValueId> taps;
  /// For a multicast load, a mask with a bit for each cube that gets the box.
  std::optional<ValueId> cubes;
};

/// Where the operands of a `bulk_load` or a `bulk_store` stand. A subscript follows each.
struct BulkOperands {
  static constexpr std::size_t tensor = 2;
  static constexpr std::size_t mbarriers = 4;
  /// The attribute that counts the vectors.
  static constexpr std::size_t length = 1;
};

/// An operand that is an array. The next operand subscripts it.
struct Subscript {
  std::size_t array = 0;
  /// How many of the array's vectors the instruction reaches from there.
  std::int64_t vectors = 1;
  /// Whether the subscript must be a multiple of `vectors`, in a tensor that allows such vectors.
  bool is_aligned = false;
};

/// The subscripts of an instruction that `is_checkable`, other than `bounded`. Those of a copy are
/// for its shared array, then for any mbarrier, and last for any tensor that it subscripts.
llvm::SmallVector<Subscript, 2> subscripts_of(const Function& function,
                                              const Instruction& instruction);

/// The consecutive subscripts that a load, a store or an atomic moves. Only `load_vector` and
/// `store_vector` move several.
int subscripts_covered(const Function& function, const Instruction& access);

/// The declaration of an array, be it this cube's or another's.
ValueId declaration_of(const Function& function, ValueId array);

/// By `index_of`: what the address of each shared array must be a multiple of, given its uses.
std::vector<std::size_t> shared_alignments(const Function& function);

/// The registers with which each unit starts, in a kernel that has a `register_budget`.
int starting_registers(const FunctionHeader& header);

} // namespace kiln::detail
