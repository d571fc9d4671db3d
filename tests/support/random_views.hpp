// Views of every rank, size, order and alignment, from a seed.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

namespace kiln::test {

class RandomViews {
public:
  /// Gives new memory of so many elements.
  using Allocate = std::function<Tensor(std::int64_t)>;

  explicit RandomViews(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(engine_() % bound); }
  bool one_in(std::int64_t count) { return below(count) == 0; }

  /// Of at most 2^`bits` elements, and now and then of none.
  Dims shape(int bits, int least_rank = 0) {
    const std::int64_t rank = least_rank + below(one_in(4) ? max_rank + 1 - least_rank : 4);
    std::vector<std::int64_t> extents;
    for (std::int64_t left = below(bits + 1); std::ssize(extents) < rank;) {
      const std::int64_t axes = rank - std::ssize(extents);
      const std::int64_t taken = axes == 1 ? left : std::min(left, below((2 * left / axes) + 2));
      const std::int64_t power = std::int64_t{1} << taken;
      extents.push_back(one_in(40) ? 0 : power - (one_in(2) ? 0 : below((power + 1) / 2)));
      left -= taken;
    }
    std::ranges::shuffle(extents, engine_);
    return extents;
  }

  /// A view whose elements are all different, so that it can be written.
  Tensor view(const Dims& shape, const Allocate& allocate) {
    const bool is_plain = one_in(3);
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (!is_plain && one_in(2)) {
      std::ranges::shuffle(order, engine_);
    }
    Dims strides = shape;
    std::int64_t span = 1;
    for (const int axis : order) {
      strides[axis] = span + (!is_plain && one_in(4) ? 1 : 0);
      span = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
    }
    const std::int64_t offset = one_in(2) ? 0 : below(8);
    const Tensor view = allocate(span + offset).view(shape, strides, offset);
    return is_plain || shape.empty() || !one_in(4) ? view : view.flip(axis_of(shape));
  }

  /// Now and then, it repeats its elements along an axis.
  Tensor input(const Dims& shape, const Allocate& allocate) {
    Dims own = shape;
    if (!shape.empty() && one_in(6)) {
      own[axis_of(shape)] = 1;
    }
    return view(own, allocate).broadcast_to(shape);
  }

  int axis_of(const Dims& shape) { return static_cast<int>(below(shape.size())); }

  /// Some of the axes, or none, which stands for all.
  Dims axes_of(const Dims& shape) {
    Dims axes;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (one_in(2)) {
        axes.push_back(axis);
      }
    }
    return axes;
  }

private:
  std::mt19937_64 engine_;
};

} // namespace kiln::test
