// Views: memory subscripted by coordinates, which layouts map to the elements underneath.
#pragma once

#include <kiln/frontend/buffers.hpp>

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace kiln {

/// One integer or literal for each axis: `{row, 3}`.
class KILN_API Coords {
public:
  Coords(std::initializer_list<Operand<Kind::Int>> coords) : terms_(coords.begin(), coords.end()) {}
  explicit Coords(std::span<const Operand<Kind::Int>> coords)
      : terms_(coords.begin(), coords.end()) {}
  Coords(const std::vector<Int>& coords, Location at = Location::current());

  /// For one axis, the braces may be left out.
  template <class T>
    requires detail::ExpressionOf<T, Kind::Int> || std::integral<std::remove_cvref_t<T>>
  Coords(T&& coord, Location at = Location::current()) // NOLINT(*-reference-overload)
      : terms_{Operand<Kind::Int>(std::forward<T>(coord), at)} {}

  /// Each as an `index`.
  [[nodiscard]] std::vector<Int> expand(const ir::Builder& builder) const;
  /// The coordinates of an origin, each as an `index`. A coordinate that an `index` cannot hold
  /// stays outside whatever is added to it.
  [[nodiscard]] std::vector<Int> expand_origin(const ir::Builder& builder) const;

  [[nodiscard]] std::size_t size() const { return terms_.size(); }

  /// The line that gave them.
  [[nodiscard]] Location location() const {
    return terms_.empty() ? Location{} : terms_.front().location();
  }

private:
  std::vector<detail::Term> terms_;
};

/// A shape, and where each of its coordinates lies in another view.
struct KILN_API Layout {
  using Map = std::function<Coords(const std::vector<Int>& coords)>;

  Coords shape;
  /// The map is called for each subscript, so it should capture by value.
  Map map;

  /// Over a view of one axis: the sum of each coordinate times its stride.
  static Layout strided(const Coords& shape, const Coords& strides);
};

namespace detail {

/// A view, whatever its kind.
class KILN_API Mapping {
public:
  /// A tensor with its own shape and strides.
  Mapping(ir::Value tensor, Location at);
  /// An array in row-major order.
  Mapping(ir::Value array, std::span<const std::int64_t> shape, Location at);

  [[nodiscard]] const ir::Value& array() const { return array_; }
  [[nodiscard]] const std::vector<Int>& shape() const { return steps_.back().shape; }
  [[nodiscard]] Int extent(int axis, Location at) const;
  [[nodiscard]] Int len(Location at) const;
  [[nodiscard]] std::vector<Int> coords_of(const Term& position) const;

  [[nodiscard]] Element element(const Coords& coords) const;
  [[nodiscard]] Bool contains(const Coords& coords) const;
  [[nodiscard]] ir::Value read_or(const Coords& coords, const Term& fallback, CacheHint hint) const;
  void write_if_inside(const Coords& coords, const Term& value, CacheHint hint) const;
  [[nodiscard]] ir::Value read_vector(const Coords& first, int lanes, const Term& fallback,
                                      CacheHint hint) const;
  void write_vector(const Coords& first, const Term& value, CacheHint hint) const;

  [[nodiscard]] Mapping through(const Layout& layout) const;
  [[nodiscard]] Mapping tile(const Coords& origin, const Coords& shape) const;
  [[nodiscard]] Mapping slice(const Term& start, const Term& stop) const;
  [[nodiscard]] Mapping permute(const std::vector<int>& axes, Location at) const;
  [[nodiscard]] Mapping reshape(const Coords& shape) const;
  [[nodiscard]] Mapping of_cube(const Term& cube) const;

private:
  /// Maps its coordinates to those of the step before it. The first maps them to a subscript.
  struct Step {
    std::vector<Int> shape;
    Layout::Map map;
    /// What a guarded access tests instead of `shape`. It is less where `map` could overflow.
    std::vector<Int> reach = shape;
    /// For each axis: the axis of the step before on which its neighbours are neighbours too, if
    /// that is known. It may be empty.
    std::vector<std::optional<int>> parallels{};
  };

  using Access = std::function<ir::Value(const std::vector<Int>& coords)>;

  [[nodiscard]] std::vector<Int> expand_at(std::size_t step, const Coords& coords,
                                           Location at) const;
  [[nodiscard]] Bool is_inside(std::size_t step, const std::vector<Int>& coords) const;
  /// Maps coordinates from a step to the one before only where they are inside it, and calls
  /// `access` with those of the first. Gives a guard if there is a fallback, and else an `if`.
  ir::Value descend(std::size_t step, const Coords& coords, Location at, const ir::Value* fallback,
                    const Access& access) const;
  [[nodiscard]] Int subscript(const std::vector<Int>& coords) const;

  using MoveVector = std::function<void(const Int& subscript)>;
  using MoveLanes = std::function<void(const std::vector<Coords>& coords)>;
  /// Expands `whole` for the units whose lanes are all inside, and neighbours in a tensor's memory.
  /// For the others, it expands `by_lane`.
  void move_vector(const Coords& first, int lanes, const MoveVector& whole,
                   const MoveLanes& by_lane) const;
  void if_neighbours(std::size_t step, const std::vector<Int>& first, int axis, int lanes,
                     const MoveVector& whole) const;

  ir::Value array_;
  std::vector<Step> steps_;
};

} // namespace detail

/// A tensor, a shared array or a local array, seen through any number of layouts. Coordinates count
/// elements, but along the last axis of the memory they count vectors. Each is checked against its
/// own extent, as a subscript is. Writing to a view of an `In` is an error.
template <class H> class View {
public:
  /// A view with the tensor's shape and strides.
  View(const detail::Buffer<H>& tensor, Location at = Location::current())
      : mapping_(tensor.value(), at) {}

  /// A view of an array, with one axis.
  View(const detail::FixedArray<H>& array, Location at = Location::current())
      : mapping_(array.value(), std::array{array.len()}, at) {}

  explicit View(detail::Mapping mapping) : mapping_(std::move(mapping)) {}
  View(const View&) = default;
  ~View() = default;

  /// Rebinding would happen during expansion, whatever branch the device takes.
  View& operator=(const View&) = delete;

  [[nodiscard]] DType<H::kind> dtype() const { return {mapping_.array().type().dtype}; }
  [[nodiscard]] int vector_size() const { return mapping_.array().type().lanes; }
  [[nodiscard]] int rank() const { return static_cast<int>(mapping_.shape().size()); }

  /// For what takes a view of any kind.
  [[nodiscard]] const detail::Mapping& mapping() const { return mapping_; }

  /// A negative axis counts from the end.
  [[nodiscard]] Int shape(int axis, Location at = Location::current()) const {
    return mapping_.extent(axis, at);
  }

  /// The product of the extents.
  [[nodiscard]] Int len(Location at = Location::current()) const { return mapping_.len(at); }

  /// The coordinates that come `position`th in row-major order. An extent of the tensor divides as
  /// fast as a `Divisor` does.
  [[nodiscard]] std::vector<Int> coords_of(Operand<Kind::Int> position) const {
    return mapping_.coords_of(position);
  }

  /// `view[{row, column}]`, or with one axis, `view[i]`.
  Place<H> operator[](const Coords& coords) const { return Place<H>(mapping_.element(coords)); }

  /// Whether the coordinates are inside this view, and inside each one under it.
  [[nodiscard]] Bool contains(const Coords& coords) const { return mapping_.contains(coords); }

  /// The element where `contains` holds. Elsewhere it is `fallback`, and nothing is loaded.
  [[nodiscard]] H read_or(const Coords& coords, Operand<H::kind> fallback,
                          CacheHint hint = {}) const {
    return H(mapping_.read_or(coords, fallback, hint));
  }

  /// Stores where `contains` holds.
  void write_if_inside(const Coords& coords, Operand<H::kind> value, CacheHint hint = {}) const {
    mapping_.write_if_inside(coords, value, hint);
  }

  /// The `lanes` elements from `first` along the last axis, as one vector. Each lane is what
  /// `read_or` gives, so the vector may hang over an edge. It is one load where they are all
  /// inside, neighbours in a tensor and aligned. The memory must not be vectorized.
  [[nodiscard]] H read_vector(const Coords& first, int lanes, Operand<H::kind> fallback,
                              CacheHint hint = {}) const {
    return H(mapping_.read_vector(first, lanes, fallback, hint));
  }

  /// Stores each lane that is inside, in the places that `read_vector` reads.
  void write_vector(const Coords& first, Operand<H::kind> value, CacheHint hint = {}) const {
    mapping_.write_vector(first, value, hint);
  }

  /// This view, seen through one more layout.
  [[nodiscard]] View through(const Layout& layout) const { return View(mapping_.through(layout)); }

  /// The box of that shape whose first corner is `origin`. It may hang over this view's edges.
  [[nodiscard]] View tile(const Coords& origin, const Coords& shape) const {
    return View(mapping_.tile(origin, shape));
  }

  /// From `start` to before `stop` along the first axis. Neither counts from the end.
  [[nodiscard]] View slice(Operand<Kind::Int> start, Operand<Kind::Int> stop) const {
    return View(mapping_.slice(start, stop));
  }

  /// The view whose axis i is this one's `axes[i]`.
  [[nodiscard]] View permute(const std::vector<int>& axes,
                             Location at = Location::current()) const {
    return View(mapping_.permute(axes, at));
  }

  /// The elements in row-major order, in another shape. No extent is inferred.
  [[nodiscard]] View reshape(const Coords& shape) const { return View(mapping_.reshape(shape)); }

  /// For a view of shared memory, this view in another cube of the cluster. See `Shared::of_cube`.
  [[nodiscard]] View of_cube(Operand<Kind::Int> cube) const { return View(mapping_.of_cube(cube)); }

private:
  detail::Mapping mapping_;
};

} // namespace kiln
