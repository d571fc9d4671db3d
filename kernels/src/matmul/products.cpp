// Shares a tile out among planes for the tensor cores, or among units for plain arithmetic.
#include "kernels/src/matmul/products.hpp"

#include "kernels/src/matmul/matrix.hpp"

namespace kiln::detail::matmul {
namespace {

/// A plane's share of one extent. 64 by 64 is the most that its registers hold.
int plane_extent(int extent) { return std::min(extent / 2, 64); }

/// One mma takes 32 bytes of each line.
constexpr int plane_slices = line_bytes(stage_swizzle) / 32;

/// The registers in which a slice of a factor waits for its products. Copies name the same
/// ones.
class WaitingSlice {
public:
  WaitingSlice(Scope& s, int count, StorageType dtype, int lanes) {
    for (int i = 0; i < count; ++i) {
      places_.push_back(s.local(dtype, 1, {.vector_size = lanes, .name = "slice"}));
    }
  }

  /// The product of zeros adds nothing, so a tile's first step is like any other.
  void clear() const {
    for (const Local<Number>& place : places_) {
      place[0] = 0;
    }
  }

  [[nodiscard]] std::vector<Number> get() const {
    std::vector<Number> slice;
    std::ranges::transform(places_, std::back_inserter(slice),
                           [](const Local<Number>& place) -> Number { return place[0]; });
    return slice;
  }

  [[nodiscard]] std::vector<Number> exchange(const std::vector<Number>& next) const {
    std::vector<Number> slice = get();
    for (std::size_t i = 0; i < places_.size(); ++i) {
      places_[i][0] = next[i];
    }
    return slice;
  }

private:
  std::vector<Local<Number>> places_;
};

/// The rows of one factor that a unit takes: whole vectors, with those of the other units between.
struct UnitRows {
  [[nodiscard]] Int row(int i) const {
    return (position * lanes) + ((i / lanes * units * lanes) + (i % lanes));
  }

  /// The unit's elements at one k, as one vector.
  [[nodiscard]] Number read(const StridedTile& stage, const Int& k) const {
    std::vector<Number> vectors;
    for (int i = 0; i < count; i += lanes) {
      vectors.emplace_back(stage[{row(i), k}]);
    }
    return join(vectors);
  }

  Int position;
  int units;
  int count;
  int lanes;
};

} // namespace

StorageType sum_dtype(StorageType operand) {
  if (kind_of(operand) == Kind::Int) {
    return i32;
  }
  return operand == f64 ? f64 : f32;
}

Number accumulated(const Number& total, const Number& term) {
  return kind_of(total.dtype()) == Kind::Int ? Number(wrapping_add(total.as<Int>(), term.as<Int>()))
                                             : total + term;
}

Number scaled(const Number& value, const Number& factor) {
  return kind_of(value.dtype()) == Kind::Int
             ? Number(wrapping_multiply(value.as<Int>(), factor.as<Int>()))
             : value * factor;
}

int plane_product_units(const Tiling& tiling) {
  return 32 * (tiling.m / plane_extent(tiling.m)) * (tiling.n / plane_extent(tiling.n));
}

CubeProduct plane_product(Scope& s, const Tiling& tiling, StorageType a_dtype,
                          StorageType b_dtype) {
  const int height = plane_extent(tiling.m);
  const int width = plane_extent(tiling.n);
  const int depth = tiling.k / plane_slices;
  const Int down = s.plane_pos() / (tiling.n / width);
  const Int across = s.plane_pos() % (tiling.n / width);
  const auto new_sum = [&] {
    return TileSum(s, TileTeam::Plane, sum_dtype(a_dtype), height, width);
  };
  const TileSum sum = new_sum();
  // The tensor cores keep too few bits of a sum of fp8 to add up the steps.
  const bool has_parts = is_fp8(a_dtype);
  const TileSum part = has_parts ? new_sum() : sum;
  const WaitingSlice left(s, height / TileSum::block_rows, a_dtype, lanes_in_piece(a_dtype));
  const WaitingSlice right(s, width / TileSum::block_rows, b_dtype, lanes_in_piece(b_dtype));

  const auto clear = [=, &s] {
    sum.expand_clear(s);
    part.expand_clear(s);
    left.clear();
    right.clear();
  };
  const auto end_part = [=, &s] {
    if (has_parts) {
      sum.expand_add(s, part);
      part.expand_clear(s);
    }
  };
  const auto add = [=, &s](const StridedTile& a, const StridedTile& b,
                           std::span<const DeferredCopy> copies) {
    // The assembler would leave the last slice's share with no products to hide behind.
    const auto started_before = [&](int slice) {
      return copies.size() * std::min(slice, plane_slices - 1) / (plane_slices - 1);
    };
    for (int slice = 0; slice < plane_slices; ++slice) {
      const TileFragments next = sum.expand_load_factors(s, a.part({down, slice}, height, depth),
                                                         b.part({across, slice}, width, depth));
      run_deferred(copies.first(started_before(slice + 1)).subspan(started_before(slice)));
      part.expand_multiply(s, {left.exchange(next.a), right.exchange(next.b)});
      if (slice == 0) {
        end_part();
      }
    }
  };
  const auto flush = [=, &s] {
    part.expand_multiply(s, {left.get(), right.get()});
    end_part();
  };
  const auto write = [=, &s](const TileEpilogue& epilogue) {
    sum.expand_for_each(
        s, epilogue.run_length(),
        [&](const Number& pair, const Int& row, const Int& column) {
          return epilogue.finish(pair, (down * height) + row, (across * width) + column);
        },
        [&](const Number& run, const Int& row, const Int& column) {
          epilogue.store(run, (down * height) + row, (across * width) + column);
        });
  };
  return {stage_swizzle, 0, clear, add, flush, write};
}

CubeProduct unit_product(Scope& s, const Tiling& tiling, StorageType sums) {
  // A plane is 4 units down and 8 across. Shared memory serves 16 bytes to each unit at twice the
  // rate where units 1 apart, or else 2 apart, read the same, so the two axes take those bits.
  constexpr int across = 8;
  const int down = unit_product_units(tiling) / across;
  const int lanes = lanes_in_piece(sums);
  const Int unit = s.unit_pos();
  const UnitRows rows{(unit >> 4 << 1) | (unit & 1), down, tiling.m / down, lanes};
  const UnitRows columns{(unit >> 1) & (across - 1), across, tiling.n / across, lanes};
  const Local<Number> sum =
      s.local(sums, rows.count, {.vector_size = columns.count, .name = "sum"});
  const WaitingSlice left(s, 1, sums, rows.count);
  const WaitingSlice right(s, 1, sums, columns.count);

  const auto clear = [=] {
    for (int i = 0; i < rows.count; ++i) {
      sum[i] = 0;
    }
    left.clear();
    right.clear();
  };
  const auto add_slice = [=](const Number& of_a, const Number& of_b) {
    for (int i = 0; i < rows.count; ++i) {
      sum[i] = accumulated(sum[i], lane(of_a, i) * of_b);
    }
  };
  const auto add = [=, &s](const StridedTile& a, const StridedTile& b,
                           std::span<const DeferredCopy> copies) {
    run_deferred(copies);
    // With no loop left, the assembler would move the loads for a later stage below the products.
    for (const Int k : s.range(tiling.k).unroll(4)) {
      const Number of_a = left.exchange({rows.read(a, k)}).front();
      add_slice(of_a, right.exchange({columns.read(b, k)}).front());
    }
  };
  const auto flush = [=] { add_slice(left.get().front(), right.get().front()); };
  const auto write = [=](const TileEpilogue& epilogue) {
    for (int i = 0; i < rows.count; ++i) {
      for (int first = 0; first < columns.count; first += lanes) {
        epilogue.write(lane_slice(sum[i], first, first + lanes), rows.row(i), columns.row(first));
      }
    }
  };
  return {Swizzle::None, unit_product_padding, clear, add, flush, write};
}

} // namespace kiln::detail::matmul
