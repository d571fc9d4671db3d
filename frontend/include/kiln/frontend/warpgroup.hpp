// What a warpgroup does: four planes in a row, from one whose position is a multiple of 4. All its
// units must reach each of these functions. They need `Feature::Warpgroups`.
#pragma once

#include <kiln/frontend/scope.hpp>

#include <functional>
#include <vector>

namespace kiln {

/// The units of a warpgroup.
inline constexpr int warpgroup_size = 128;

/// How a factor of a `wgmma` lies in shared memory. It has 32 bytes along k. Its lines, which are
/// its rows or its columns, are cut into panels as wide as the swizzle, as TMA's boxes are.
struct WgmmaLayout {
  /// 64 for `a`. For `b`, one for each column of the sum: a multiple of 8, up to 256.
  int rows = 64;
  /// Only f16 and bf16 can be column-major.
  MatrixOrder order = MatrixOrder::RowMajor;
  Swizzle swizzle = Swizzle::Bytes128;
  /// The bytes from one panel to the next, if there are several.
  std::int64_t panel_stride_bytes = 0;
};

/// A factor of a `wgmma`.
class KILN_API WgmmaFactor {
public:
  /// In an array with vectors of 16 bytes. `first` is where its first element would be with no
  /// swizzle, which must be in the first of eight lines.
  WgmmaFactor(const detail::AnyPlace& first, const WgmmaLayout& layout);
  /// For `a` only: in registers. Each plane holds 16 rows, as for an `mma`.
  template <Kind K> WgmmaFactor(const Handle<K>& fragment) : value_(fragment.value()) {}

  /// For the Builder.
  [[nodiscard]] const ir::Value& value() const { return value_; }

private:
  ir::Value value_;
};

/// A parameter that takes a sum of 64 rows: a local array of f32 or i32, with a vector of 4 lanes
/// for each 8 columns. Each plane holds 16 rows, and each vector is as the sum of an `mma`.
struct WgmmaSum {
  template <class H> WgmmaSum(const Local<H>& sums) : value(sums.value()) {}

  ir::Value value;
};

/// Starts to add the product of `a` and `b` to `sum`, or where `adds` is false, to overwrite it.
KILN_API void wgmma(const WgmmaSum& sum, const WgmmaFactor& a, const WgmmaFactor& b,
                    Operand<Kind::Bool> adds = true, Location at = Location::current());

/// Goes before the first `wgmma` on these accumulators, and again after units have touched them.
KILN_API void wgmma_fence(const Scope& s, const std::vector<WgmmaSum>& sums,
                          Location at = Location::current());

/// Makes a group of the products that the warpgroup has started since its last.
KILN_API void wgmma_commit(const Scope& s, Location at = Location::current());

/// Waits until all but the newest `pending` groups are done. Their tiles are then free, and units
/// may touch those of `sums` that no pending group adds to.
KILN_API void wgmma_wait(const Scope& s, const std::vector<WgmmaSum>& sums, int pending = 0,
                         Location at = Location::current());

/// What some warpgroups in a row do.
struct WarpgroupRole {
  int warpgroups = 1;
  /// For each of their units: a multiple of 8, from 24 to 256. With 0, what the kernel starts with.
  int registers = 0;
  /// The body gets the warpgroup's position among those of the role.
  std::function<void(Int)> body{};
};

/// Gives each warpgroup of the cube its role, in order. Throws if the budgets are more than the
/// cube has: 504 in all for three warpgroups, and 512 for two or four.
KILN_API void split_roles(const Scope& s, const std::vector<WarpgroupRole>& roles,
                          Location at = Location::current());

} // namespace kiln
