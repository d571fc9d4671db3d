// Every size here takes 32-bit indices. Larger tensors compile their own kernels.
#include "kernels/src/common/menu.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

#include <array>
#include <numeric>
#include <set>

namespace kiln::detail {
namespace {

constexpr std::int64_t most_menu_elements = std::int64_t{1} << 30;
/// A norm's kernels for short rows follow their length more closely than a power of two does.
constexpr std::int64_t longest_finely_divided = 1024;
/// These go from a problem that leaves the device idle to one that fills it many times.
constexpr std::array menu_rows{1, 3, 8, 32, 256, 257, 4096, 4098, 1 << 17, (1 << 17) + 1};
/// Across memory, a narrower tensor has kernels of its own for each width.
constexpr std::int64_t least_menu_columns = 64;
/// Added to a power of two, these give whole vectors of 16 bytes, 8 bytes, 4 bytes, and none.
constexpr std::array alignments{0, 4, 2, 1};

/// Extents from `least` at each alignment, with several from each power of two to the next.
std::set<std::int64_t> menu_extents(std::int64_t least, std::int64_t finely_up_to = 0) {
  std::set<std::int64_t> extents;
  for (std::int64_t power = least; power <= most_menu_elements / 2; power *= 2) {
    const std::int64_t step = std::max<std::int64_t>(power / (power <= finely_up_to ? 8 : 2), 1);
    for (const int spare : alignments) {
      for (std::int64_t extent = power; extent < 2 * power; extent += step) {
        extents.insert(extent + spare);
      }
      // Just under a power, a ragged row's spare vectors take it into the next class.
      extents.insert(std::max(power - 4, least) + spare);
    }
  }
  return extents;
}

/// The extents of an axis across memory: the wide ones, and the call's own.
std::set<std::int64_t> menu_widths(std::int64_t own) {
  std::set<std::int64_t> widths = menu_extents(least_menu_columns);
  widths.insert(own);
  return widths;
}

/// Collects the shapes of a tensor in which a few axes vary.
class ShapeList {
public:
  struct Extent {
    std::optional<std::int64_t> axis;
    std::int64_t extent;
  };

  explicit ShapeList(const Dims& like) : like_(like) {}

  /// The other axes have one element, so that they merge away, and then two, in case they cannot.
  void add(std::initializer_list<Extent> extents) {
    for (const std::int64_t others : {1, 2}) {
      std::vector<std::int64_t> shape(like_.size());
      std::ranges::transform(like_, shape.begin(), [&](auto own) { return own > 1 ? others : 1; });
      for (const auto& [axis, extent] : extents) {
        if (axis) {
          shape[*axis] = extent;
        }
      }
      if (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) <=
          most_menu_elements) {
        shapes_.insert(shape);
      }
    }
  }

  [[nodiscard]] std::vector<Dims> shapes() const { return {shapes_.begin(), shapes_.end()}; }

private:
  Dims like_;
  std::set<std::vector<std::int64_t>> shapes_;
};

bool is_same_tensor(const Tensor& first, const Tensor& second) {
  return first.address() == second.address() && first.dtype() == second.dtype() &&
         first.shape() == second.shape() && first.strides() == second.strides();
}

} // namespace

std::vector<Dims> menu_shapes(const Tensor& x, const Dims& axes) {
  // The innermost of the axes, and the others that lie furthest outside and inside it.
  std::optional<std::int64_t> along;
  std::optional<std::int64_t> outer;
  std::optional<std::int64_t> inner;
  for (const std::int64_t axis : memory_order(x)) {
    if (llvm::is_contained(axes, axis)) {
      along = axis;
      outer = outer ? outer : inner;
      inner.reset();
    } else {
      inner = axis;
    }
  }
  ShapeList list(x.shape());
  if (!inner) {
    for (const std::int64_t length : menu_extents(1, longest_finely_divided)) {
      for (const std::int64_t rows : menu_rows) {
        list.add({{outer, rows}, {along, length}});
      }
      list.add({{outer, most_menu_elements / length}, {along, length}});
    }
    return list.shapes();
  }
  std::set<std::int64_t> lengths = menu_extents(1);
  // Across memory, a row's length does not affect its alignment.
  std::erase_if(lengths, [](std::int64_t length) { return length > 8 && length % 4 != 0; });
  for (const std::int64_t columns : menu_widths(x.shape(static_cast<int>(*inner)))) {
    // A single column lies along memory.
    for (const std::int64_t length :
         columns == 1 ? menu_extents(1, longest_finely_divided) : lengths) {
      list.add({{outer, 1}, {along, length}, {inner, columns}});
      list.add({{outer, 2}, {along, length}, {inner, columns}});
    }
  }
  return list.shapes();
}

std::vector<Dims> map_menu_shapes(const Tensor& result, std::optional<int> transposed) {
  if (result.rank() == 0) {
    return {};
  }
  const Dims order = memory_order(result);
  const int inner = static_cast<int>(order[-1]);
  const std::set<std::int64_t> heights =
      transposed ? menu_widths(result.shape(*transposed))
                 : std::set<std::int64_t>(menu_rows.begin(), menu_rows.end());
  ShapeList list(result.shape());
  for (const std::int64_t columns :
       transposed ? menu_widths(result.shape(inner)) : menu_extents(1)) {
    for (const std::int64_t rows : heights) {
      list.add({{transposed.value_or(order[0]), rows}, {inner, columns}});
    }
  }
  if (transposed) { // An input with few rows, at the call's own width.
    for (std::int64_t columns = 1; columns < least_menu_columns; ++columns) {
      list.add({{transposed, result.shape(*transposed)}, {inner, columns}});
    }
  }
  return list.shapes();
}

Tensor Resizer::operator()(const Tensor& tensor) {
  for (const auto& [given, resized] : made_) {
    if (is_same_tensor(given, tensor)) {
      return resized;
    }
  }
  Dims shape = tensor.shape();
  Dims positions = shape;
  Dims stored;
  for (const std::int64_t axis : memory_order(tensor)) {
    const int own = static_cast<int>(axis) - tensor.rank();
    const bool repeats = shape[own] > 1 && tensor.strides()[own] == 0;
    shape[own] = shape[own] == from_[own] ? to_[own] : 1;
    positions[own] = stored.size();
    stored.push_back(repeats ? 1 : shape[own]);
  }
  const Tensor dense = stream_.empty(tensor.dtype(), stored).permute(positions);
  return made_.emplace_back(tensor, dense.broadcast_to(shape)).second;
}

} // namespace kiln::detail
