// Every size here takes 32-bit indices. Larger tensors compile their own kernels.
#include "kernels/src/common/menu.hpp"

#include <kiln/runtime/layout.hpp>

#include <algorithm>
#include <array>
#include <set>

namespace kiln::detail {
namespace {

constexpr std::int64_t most_menu_elements = std::int64_t{1} << 30;
/// A CPU's kernels for short rows follow their length more closely than a power of two does.
constexpr std::int64_t longest_finely_divided = 1024;
/// Each list goes from a problem that leaves the device idle to one that fills it many times.
constexpr std::array menu_rows{1, 3, 32, 256, 4096, 1 << 17, (1 << 17) + 1};
constexpr std::array menu_columns{128, 4096, 1 << 19};
constexpr std::array menu_sides{256, 1024, 1536, 2048, 3072, 4096};

/// Whole vectors of 16 bytes, whole words of narrow elements, and neither.
void add_alignments(std::set<std::int64_t>& extents, std::int64_t extent) {
  extents.insert({extent, extent + 1, extent + 2, extent + 4});
}

std::set<std::int64_t> menu_lengths() {
  std::set<std::int64_t> lengths;
  for (std::int64_t power = 1; power <= most_menu_elements / 2; power *= 2) {
    const std::int64_t step =
        std::max<std::int64_t>(power <= longest_finely_divided ? power / 8 : power / 2, 1);
    for (std::int64_t length = power; length < 2 * power; length += step) {
      add_alignments(lengths, length);
    }
    // Just under a power, a ragged row's spare vectors take it into the next class.
    add_alignments(lengths, std::max<std::int64_t>(power - 4, 1));
  }
  return lengths;
}

} // namespace

std::vector<Dims> menu_shapes(bool has_outer_axes, bool has_inner_axes) {
  std::vector<Dims> shapes;
  const auto add = [&](std::int64_t outer, std::int64_t length, std::int64_t inner) {
    Dims shape;
    for (const auto& [is_there, extent] :
         {std::pair{has_outer_axes, outer}, std::pair{true, length},
          std::pair{has_inner_axes, inner}}) {
      if (is_there) {
        shape.push_back(extent);
      }
    }
    if (element_count(shape) <= most_menu_elements && (shapes.empty() || shapes.back() != shape)) {
      shapes.push_back(shape);
    }
  };
  for (const std::int64_t length : menu_lengths()) {
    if (!has_inner_axes) {
      for (const std::int64_t rows : menu_rows) {
        add(rows, length, 1);
      }
    } else if (std::has_single_bit(static_cast<std::uint64_t>(length))) {
      for (const std::int64_t columns : menu_columns) {
        for (const std::int64_t spare : {0, 1, 2}) {
          add(2, length, columns + spare);
        }
      }
    }
  }
  return shapes;
}

std::vector<std::pair<std::int64_t, std::int64_t>> menu_extents(int rank) {
  std::vector<std::pair<std::int64_t, std::int64_t>> extents;
  for (const std::int64_t side : menu_sides) {
    for (const std::int64_t outer_spare : {0, 1}) {
      for (const std::int64_t inner_spare : {0, 1, 2, 4}) {
        extents.emplace_back(side + outer_spare, (rank > 1 ? side : side * side) + inner_spare);
      }
    }
  }
  return extents;
}

} // namespace kiln::detail
