// TMA's im2col mode: one unit has what a filter's tap sees for a run of output pixels copied to
// shared memory. It needs `Feature::Tma`.
#pragma once

#include <kiln/frontend/barriers.hpp>
#include <kiln/ir/window.hpp>

#include <span>
#include <vector>

namespace kiln {

/// Host code: whether an `Im2colMap` takes these axes, of which there are 1 to 3, outermost first.
/// Strides go up to 8. How far the padding and the filter may reach depends on the number of axes.
KILN_API bool allows_im2col(std::span<const WindowAxis> window);

/// A tensor [N, spatial..., C], and a window that slides over it. Each launch encodes it as an
/// argument, and throws unless `allows_tma_load` and the padded tensor holds the whole filter.
///
/// A box has a row for each pixel, and lies in shared memory as that of a `TensorMap` does.
class KILN_API Im2colMap {
public:
  using Corner = std::vector<Operand<Kind::Int>>;

  /// A box has up to 1024 `pixels` of up to 256 `channels`, which may be more than C. Its rows are
  /// as wide as the swizzle's lines, or with none, any multiple of 16 bytes.
  template <class H>
  Im2colMap(const detail::Buffer<H>& tensor, const std::vector<WindowAxis>& window,
            std::int64_t pixels, std::int64_t channels, Swizzle swizzle = Swizzle::None,
            Location at = Location::current())
      : Im2colMap(tensor.value(), window, pixels, channels, swizzle, at) {}

  /// What a load brings to its mbarrier, wherever its box lies.
  [[nodiscard]] std::int64_t box_bytes() const { return box_bytes_; }

  /// Starts to copy a box to `to` and the vectors after it. Row i is what `tap` sees for the i-th
  /// output pixel from `first`, in row-major order of the image and the output positions. Padding,
  /// channels past C and images past N are zeros. The hint may be `Streaming` or `Keep`, for L2.
  ///
  /// `first` is {image, output positions..., channel}. The image may be past N, the positions lie
  /// inside the output, and the channel is at a multiple of 16 bytes. `tap` is an index into the
  /// filter for each spatial axis.
  void load(const detail::AnyPlace& to, const Corner& first, const Corner& tap,
            const Mbarrier& done, CacheHint hint = CacheHint::Default) const;

  /// A `load` into several cubes, at the same place and mbarrier in each. Bit i of `cubes` stands
  /// for the one whose `cube_pos_in_cluster` is i.
  void multicast(const detail::AnyPlace& to, const Corner& first, const Corner& tap,
                 const Mbarrier& done, Operand<Kind::Int> cubes,
                 CacheHint hint = CacheHint::Default) const;

private:
  Im2colMap(const ir::Value& tensor, const std::vector<WindowAxis>& window, std::int64_t pixels,
            std::int64_t channels, Swizzle swizzle, Location at);

  /// The two as one list. Throws if either has the wrong length.
  [[nodiscard]] Corner join(const Corner& first, const Corner& tap, Location at) const;

  ir::Value map_;
  std::size_t spatial_axes_;
  std::int64_t box_bytes_;
};

} // namespace kiln
