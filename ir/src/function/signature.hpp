// Where a launch puts a kernel's arguments, and where its shared arrays lie. Every back end
// follows this, so the launch path is the same for all of them.
#pragma once

#include "ir/src/function.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/ir/window.hpp>

#include <bitset>
#include <cstddef>
#include <optional>
#include <vector>

namespace kiln::detail {

/// The views in which a kernel can find its way, given what it asks about them.
enum class Layouts : std::uint8_t {
  Strided,    ///< The kernel reads strides. Each other axis is dense within the axes after it.
  Any,        ///< The kernel never subscripts, or reads only `buffer_start` and `buffer_len`.
  Forward,    ///< The kernel reads only `buffer_len`, so no element may lie before the first.
  Contiguous, ///< Any other kernel.
};

/// A tensor parameter. Its address is passed on its own.
struct TensorSlot {
  ValueId parameter{};
  /// Whether it is an `Out`.
  bool is_written = false;
  Layouts layouts = Layouts::Any;
  /// The axes whose strides the kernel reads.
  std::bitset<max_parameter_rank> strided_axes{};
  /// The lanes of its widest `aligned` access. The tensor must allow such vectors.
  int aligned_lanes = 1;
  /// If accesses to it are checked, the slots in `scalars` of its lowest subscript, unless that
  /// is always 0, and of the number of subscripts.
  std::optional<std::size_t> start{};
  std::optional<std::size_t> length{};
};

/// One number in the by-value parameter: a scalar argument, or a fact about a tensor.
struct ScalarSlot {
  /// `Parameter`, or a fact.
  Op op{};
  ValueId parameter{};
  /// Which of the launch's scalars or tensors that parameter is.
  std::size_t argument = 0;
  int axis = 0;
  /// Never `index`.
  StorageType dtype{};
  std::size_t offset = 0;

  /// Whether it is a fact about one axis.
  [[nodiscard]] bool has_axis() const { return is_tensor_fact(op) && !info(op).attributes.empty(); }
};

/// A `tensor_map` or an `im2col_map`. A launch encodes it, and passes it after the tensors.
struct MapSlot {
  /// Which of the launch's tensors it maps.
  std::size_t argument = 0;
  /// The box's extents, or with a window, its pixels and its channels.
  llvm::SmallVector<std::int64_t, 5> box{};
  /// Empty for a `tensor_map`.
  std::vector<WindowAxis> window{};
  Swizzle swizzle{};
  bool is_remainder = false;
  /// Whether a `tma_store` or a `tma_add` goes through it.
  bool is_stored = false;
};

struct Signature {
  std::vector<TensorSlot> tensors{};
  /// In the order in which a launch pushes them. Facts that the kernel never reads are left out.
  std::vector<ScalarSlot> scalars{};
  /// The size of the by-value parameter, with the padding that a C struct would have at its end.
  std::size_t scalar_bytes = 0;
  std::vector<MapSlot> maps{};
  std::size_t shared_bytes = 0;
  /// What the address of the first of those bytes must be a multiple of.
  std::size_t shared_alignment = 0;
  /// The size of each unit's local arrays.
  std::size_t local_bytes = 0;
  /// Whether it tests anything as it runs. On a GPU it then takes a `FaultChannel`.
  bool has_checks = false;
  /// Whether the kernel has an `await_previous`, and so may start before the previous one ends.
  bool starts_early = false;
  /// Whether units load from a shared array that TMA fills.
  bool loads_from_boxes = false;
  /// Whether it loads by TMA, and would do the same in clusters of any size.
  bool may_be_grouped = false;
  /// The cubes that its registers must leave room for on a multiprocessor, or 0 for any number.
  std::int64_t resident_cubes = 0;
  /// Unless 0, the registers that a unit may have, whatever the size of the cube. Only a role that
  /// is compiled alone has such a limit.
  std::int64_t register_limit = 0;
  /// By `index_of`: the slot that a parameter, a fact or a map has in `tensors`, `scalars` or
  /// `maps`, or the byte offset of a shared or a local array.
  std::vector<std::size_t> position{};
};

/// Throws if the parameters or the arrays are more than the target takes.
Signature make_signature(const Function& function);

/// Scalars are grouped by dtype, and this numbers the groups. The widest go first, so none is
/// padded.
constexpr std::size_t packing_rank(StorageType dtype) {
  std::size_t rank = 0;
  for (const DTypeInfo& other : dtype_table) {
    const bool is_earlier = other.bytes == info(dtype).bytes && &other < &info(dtype);
    rank += other.bytes > info(dtype).bytes || is_earlier ? 1 : 0;
  }
  return rank;
}

/// Before this architecture, a kernel never starts early, so `await_previous` does nothing.
inline constexpr int first_with_early_starts = 90;

/// The bytes of an encoded tensor map, and their alignment among the parameters.
inline constexpr std::size_t tensor_map_bytes = 128;
inline constexpr std::size_t tensor_map_alignment = 64;

inline constexpr std::size_t fault_channel_bytes = 16;

/// The bytes of a `shared` or a `local`.
std::size_t array_bytes(const Function& function, const Instruction& array);

} // namespace kiln::detail
