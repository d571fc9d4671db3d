// Lays an array out twice: once to find its widest number, and once with all padded to that.
#include "array_text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::cli {
namespace {

// NumPy's default print options.
constexpr std::size_t most_shown_in_full = 1000;
constexpr std::int64_t edge_items = 3;
constexpr std::size_t line_width = 75;

class Layout {
public:
  Layout(const Array& array, std::size_t width) : array_(array), width_(width) { add_block(0, 0); }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::size_t width() const { return width_; }

private:
  /// `block` counts, in row-major order, the blocks that span the axes from `axis` inwards.
  void add_block(int axis, std::int64_t block) {
    if (axis == array_.shape.size()) {
      const std::string number = to_string(array_[block]);
      width_ = std::max(width_, number.size());
      text_ += fmt::format("{:>{}}", number, width_);
      return;
    }
    const std::int64_t extent = array_.shape[axis];
    const bool is_abbreviated = array_.size() > most_shown_in_full && extent > 2 * edge_items;
    text_ += '[';
    for (std::int64_t i = 0; i < extent; ++i) {
      if (i > 0) {
        separate(axis);
      }
      if (is_abbreviated && i == edge_items) {
        text_ += "...";
        i = extent - edge_items - 1;
      } else {
        add_block(axis + 1, (block * extent) + i);
      }
    }
    text_ += ']';
  }

  void separate(int axis) {
    const int inner_axes = array_.shape.size() - axis - 1;
    const std::size_t column = text_.size() - (text_.rfind('\n') + 1);
    if (inner_axes == 0 && column + 1 + width_ + array_.shape.size() <= line_width) {
      text_ += ' ';
    } else {
      text_.append(std::max(inner_axes, 1), '\n').append(axis + 1, ' ');
    }
  }

  const Array& array_;
  std::size_t width_;
  std::string text_;
};

} // namespace

std::string to_text(const Array& array) {
  return array.bytes.empty() ? "[]" : Layout(array, Layout(array, 0).width()).text();
}

} // namespace kiln::cli
