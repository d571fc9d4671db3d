// Memory as a kernel sees it: its input and output tensors, and shared and local arrays.
#pragma once

#include <kiln/frontend/var.hpp>

#include <cstdint>

namespace kiln {

template <class H> class Place;

namespace detail {

/// One element of an array, whatever its kind.
class KILN_API Element {
public:
  Element(ir::Value array, const Term& index);

  [[nodiscard]] ir::Value load(CacheHint hint = {}) const;
  void store(const Term& value, CacheHint hint = {}) const;
  [[nodiscard]] ir::Value load_vector(int lanes, CacheHint hint = {}) const;
  void store_vector(const Term& value, CacheHint hint = {}) const;
  ir::Value atomic(ir::Op op, std::initializer_list<Term> values, MemoryOrder order,
                   MemoryScope scope) const;

  [[nodiscard]] const ir::Value& array() const { return array_; }
  [[nodiscard]] const ir::Value& index() const { return index_; }
  [[nodiscard]] Location location() const { return at_; }

  /// What to add to the element to subtract `value`.
  [[nodiscard]] Term opposite(const Term& value) const;

private:
  ir::Value array_;
  ir::Value index_;
  Location at_;
};

/// A parameter that takes `array[i]`, whatever the array's kind.
struct AnyPlace : Element {
  template <class H> AnyPlace(Place<H>&& place) : Element(std::move(place).element()) {}
};

/// What every array tells of itself.
template <class H> class Array {
public:
  explicit Array(ir::Value value) : value_(std::move(value)) {}
  Array(const Array&) = default;
  ~Array() = default;
  /// Rebinding would happen during expansion, whatever branch the device takes.
  Array& operator=(const Array&) = delete;

  [[nodiscard]] DType<H::kind> dtype() const { return {value_.type().dtype}; }
  /// The lanes of what one subscript moves.
  [[nodiscard]] int vector_size() const { return value_.type().lanes; }
  /// For the Builder.
  [[nodiscard]] const ir::Value& value() const { return value_; }

private:
  ir::Value value_;
};

/// `len`, `buffer_start`, `buffer_len`, or with an axis, `shape` or `stride`.
KILN_API ir::Value tensor_fact(const ir::Value& tensor, ir::Op op, std::optional<int> axis,
                               Location at);

/// What a tensor tells of itself. But for its rank, these are run-time values.
template <class H> class Buffer : public Array<H> {
public:
  using Array<H>::Array;

  /// The vectors in the tensor.
  [[nodiscard]] Int len(Location at = Location::current()) const {
    return Int(tensor_fact(this->value(), ir::Op::Len, {}, at));
  }
  /// The vectors in its memory, from its lowest element to its highest. For a gapped or a
  /// broadcast view, that is not `len`.
  [[nodiscard]] Int buffer_len(Location at = Location::current()) const {
    return Int(tensor_fact(this->value(), ir::Op::BufferLen, {}, at));
  }
  /// The lowest subscript in that memory: 0, unless an axis is reversed.
  [[nodiscard]] Int buffer_start(Location at = Location::current()) const {
    return Int(tensor_fact(this->value(), ir::Op::BufferStart, {}, at));
  }

  [[nodiscard]] int rank(Location at = Location::current()) const {
    return this->value().builder().rank(this->value(), at);
  }
  /// In elements. A negative axis counts from the end.
  [[nodiscard]] Int shape(int axis, Location at = Location::current()) const {
    return Int(tensor_fact(this->value(), ir::Op::Shape, axis, at));
  }
  /// In elements. A negative axis counts from the end.
  [[nodiscard]] Int stride(int axis, Location at = Location::current()) const {
    return Int(tensor_fact(this->value(), ir::Op::Stride, axis, at));
  }

  /// A subscript with a hint for the caches.
  [[nodiscard]] H load(Operand<Kind::Int> index, CacheHint hint) const {
    return H(Element(this->value(), index).load(hint));
  }
  /// `lanes` consecutive elements from `first`, at any alignment. The tensor must not be
  /// vectorized.
  [[nodiscard]] H load_vector(Operand<Kind::Int> first, int lanes) const {
    return H(Element(this->value(), first).load_vector(lanes));
  }
};

} // namespace detail

/// `out[i]`: an element that can be read or written. It is usable only as a temporary, so that
/// no load drifts past a barrier. To keep the value, name its handle: `Float x = out[i]`.
template <class H> class Place : public detail::Updates<Place<H>&&, H::kind> {
public:
  explicit Place(detail::Element element) : element_(std::move(element)) {}
  Place(const Place&) = delete;
  ~Place() = default;

  /// A scalar is given to every lane.
  void operator=(Operand<H::kind> value) && { element_.store(value); }
  /// Stands in for the copy assignment, so that `out[i] = shared[j]` takes the one above.
  Place& operator=(const Place&) & = delete;

  [[nodiscard]] ir::Value expand_read(Location /*at*/) && { return element_.load(); }
  /// For the functions that take a place, such as the atomics.
  [[nodiscard]] const detail::Element& element() && { return element_; }

private:
  detail::Element element_;
};

namespace detail {

/// An array whose length is a host constant.
template <class H> class FixedArray : public Array<H> {
public:
  FixedArray(ir::Value value, std::int64_t length) : Array<H>(std::move(value)), length_(length) {}

  /// In vectors.
  [[nodiscard]] std::int64_t len() const { return length_; }

  Place<H> operator[](Operand<Kind::Int> index) const {
    return Place<H>(Element(this->value(), index));
  }

private:
  std::int64_t length_;
};

} // namespace detail

/// A tensor that the kernel reads. Subscripts count vectors from its first element.
template <class H> class In : public detail::Buffer<H> {
public:
  using detail::Buffer<H>::Buffer;

  H operator[](Operand<Kind::Int> index) const {
    return H(detail::Element(this->value(), index).load());
  }
};

/// A tensor that the kernel may write, and read too.
template <class H> class Out : public detail::Buffer<H> {
public:
  using detail::Buffer<H>::Buffer;

  Place<H> operator[](Operand<Kind::Int> index) const {
    return Place<H>(detail::Element(this->value(), index));
  }

  /// An assignment with a hint for the caches.
  void store(Operand<Kind::Int> index, Operand<H::kind> value, CacheHint hint) const {
    detail::Element(this->value(), index).store(value, hint);
  }
  /// Stores a vector's lanes as consecutive elements from `first`, as `load_vector` reads them.
  void store_vector(Operand<Kind::Int> first, Operand<H::kind> value) const {
    detail::Element(this->value(), first).store_vector(value);
  }
};

/// An array that the units of one cube share. It starts with no values.
template <class H> class Shared : public detail::FixedArray<H> {
public:
  using detail::FixedArray<H>::FixedArray;

  /// `lanes` consecutive elements from `first`, at any alignment. The array must not be vectorized.
  [[nodiscard]] H load_vector(Operand<Kind::Int> first, int lanes) const {
    return H(detail::Element(this->value(), first).load_vector(lanes));
  }
  /// Stores a vector's lanes as consecutive elements from `first`, as `load_vector` reads them.
  void store_vector(Operand<Kind::Int> first, Operand<H::kind> value) const {
    detail::Element(this->value(), first).store_vector(value);
  }

  /// This array's counterpart in the cube whose `cube_pos_in_cluster` is `cube`. Use it only
  /// between two cluster barriers, so that the other cube has started and has not ended.
  [[nodiscard]] Shared of_cube(Operand<Kind::Int> cube) const {
    const ir::Builder builder = this->value().builder();
    return {builder.append(ir::Op::Remote, {this->value(), cube.expand(builder, index_type)},
                           cube.location()),
            this->len()};
  }
};

/// An array of each unit. It starts with no values. If every subscript is a constant once loops
/// are unrolled, a GPU keeps it in registers.
template <class H> class Local : public detail::FixedArray<H> {
public:
  using detail::FixedArray<H>::FixedArray;
};

} // namespace kiln
