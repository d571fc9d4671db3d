// Products of tiles. Both factors have their rows along k: `a` is [m, k] and `b` is [n, k], and the
// product is `a` times the transpose of `b`.
#pragma once

#include <kiln/frontend/tile_memory.hpp>

#include <variant>

namespace kiln {

/// The instructions for a product, the fastest first.
enum class DotInstruction : std::uint8_t { Wgmma, Mma, Fma };

struct DotOptions {
  /// Whether the tensor cores may multiply f32, which they cut to 10 bits of fraction.
  bool tf32 = false;
  /// A product takes the first that it can, from this one on.
  DotInstruction fastest = DotInstruction::Wgmma;
};

/// Whether the target's tensor cores multiply factors of this dtype.
[[nodiscard]] KILN_API bool has_tensor_cores(const Target& target, StorageType factors,
                                             DotOptions options = {});

/// The dtype in which products of this one add up: f32, f64 or i32.
[[nodiscard]] KILN_API StorageType sum_dtype(StorageType factors);

namespace detail {

struct SumRegisters;

/// A parameter that takes a factor in shared memory or in registers.
struct Factor {
  Factor(const SharedTile& shared, Location line = Location::current()) : tile(shared), at(line) {}
  template <Tiled T>
  Factor(const T& source, Location line = Location::current()) : tile(source.get(line)), at(line) {}

  std::variant<SharedTile, Tile> tile;
  Location at;
};

} // namespace detail

/// A tile variable of f32, f64 or i32 in the layout that the tensor cores add products to. It
/// starts at zero, unless it is given a tile.
///
/// A left factor in registers stays there if it was computed from an accumulator with the same
/// rows. Any other factor in registers is first copied to shared memory.
class KILN_API Accumulator : public detail::TileUpdates<Accumulator> {
public:
  Accumulator(const Scope& s, StorageType dtype, TileShape shape, DotOptions options = {},
              Location at = Location::current());
  /// Starts at the value of a tile, such as a `dot`.
  Accumulator(const Tile& initial, DotOptions options = {}, Location at = Location::current());
  /// A second one with the same value is `Accumulator(first.get())`.
  Accumulator(const Accumulator&) = delete;
  Accumulator(Accumulator&&) = default;
  ~Accumulator() = default;
  Accumulator& operator=(const Accumulator&) = delete;

  /// Adds a product. Both factors have one dtype, or are both fp8, or both bytes.
  void add_dot(const detail::Factor& a, const detail::Factor& b) const;
  /// Only starts to add it, so that the code after it overlaps the product. The accumulator's next
  /// use waits for it, and so does the end of the enclosing branch or loop body.
  void add_dot_async(const detail::Factor& a, const detail::Factor& b) const;

  /// The accumulator's value at this point.
  [[nodiscard]] Tile get(Location at = Location::current()) const;
  /// The value broadcasts to the accumulator's shape.
  void set(const detail::TileOperand& value) const;

  /// A column with a number for each row, in the layout that reducing these rows gives. It is the
  /// first value for a running maximum or sum.
  [[nodiscard]] Tile per_row(Scalar value, Location at = Location::current()) const;

  [[nodiscard]] TileShape shape() const;
  [[nodiscard]] StorageType dtype() const;

private:
  friend KILN_API Accumulator dot_async(const detail::Factor& a, const detail::Factor& b,
                                        DotOptions options);
  explicit Accumulator(std::shared_ptr<const detail::SumRegisters> sum) : sum_(std::move(sum)) {}

  std::shared_ptr<const detail::SumRegisters> sum_;
};

/// Starts a product into a new accumulator, as `add_dot_async` does. That is of i32 for integers,
/// of f64 for f64, and else of f32.
[[nodiscard]] KILN_API Accumulator dot_async(const detail::Factor& a, const detail::Factor& b,
                                             DotOptions options = {});

/// The product, in the dtype and the layout of such an accumulator.
[[nodiscard]] inline Tile dot(const detail::Factor& a, const detail::Factor& b,
                              DotOptions options = {}) {
  return dot_async(a, b, options).get(a.at);
}

} // namespace kiln
