// Any elementwise function in one kernel, and the copies that are special cases of it.
//
// Operands are any views, and broadcast against each other as in NumPy. A result that is allocated
// is contiguous. An output that is given has the result's shape, and may be the very same view as
// an operand, but may not otherwise overlap one, another output or itself.
#pragma once

#include <kiln/kernels/elementwise.hpp>
#include <kiln/runtime/stream.hpp>

#include <span>
#include <string>

namespace kiln::ops {

/// A parameter that takes a list in braces, a vector or an array, and copies none of them.
template <class T> class ListOf {
public:
  ListOf(std::initializer_list<T> list) : elements_(list.begin(), list.size()) {}
  template <std::convertible_to<std::span<const T>> List>
  ListOf(const List& list) : elements_(list) {}
  /// A range of another type is converted.
  template <std::input_iterator Iterator>
  ListOf(Iterator first, Iterator last) : converted_(first, last), elements_(converted_) {}
  ListOf(const ListOf&) = delete;
  ListOf& operator=(const ListOf&) = delete;
  ~ListOf() = default;

  [[nodiscard]] std::span<const T> elements() const { return elements_; }

private:
  std::vector<T> converted_;
  std::span<const T> elements_;
};

/// For maps and copies.
struct MapOptions {
  /// "autotune", "heuristic", or a routine with knobs, as in "flat,unroll=2". Empty for the
  /// default.
  std::string strategy{};
};

/// For a function with one result.
[[nodiscard]] KILN_API Tensor map(const Stream& stream, const Elementwise& function,
                                  const ListOf<TensorOrScalar>& operands,
                                  const MapOptions& options = {});

/// For a function with any number of results.
[[nodiscard]] KILN_API std::vector<Tensor> map_all(const Stream& stream,
                                                   const Elementwise& function,
                                                   const ListOf<TensorOrScalar>& operands,
                                                   const MapOptions& options = {});

/// Writes each result to an output of its dtype. If no operand is a tensor, they may have any
/// shape.
KILN_API void map(const Stream& stream, const Elementwise& function,
                  const ListOf<TensorOrScalar>& operands, const ListOf<Tensor>& outputs,
                  const MapOptions& options = {});

class Operation;

/// The map as a value. Its function and its operands are the `read` and the inputs of a
/// `FusedArgs`.
KILN_API const Operation& map_operation();

/// The same elements in a new tensor.
[[nodiscard]] KILN_API Tensor copy(const Stream& stream, const Tensor& x,
                                   const MapOptions& options = {});

/// Writes them to `out`, converted to its dtype as `cast` does in a kernel.
KILN_API void copy(const Stream& stream, const Tensor& x, const Tensor& out,
                   const MapOptions& options = {});

/// A copy with another dtype.
[[nodiscard]] KILN_API Tensor cast(const Stream& stream, const Tensor& x, StorageType dtype,
                                   const MapOptions& options = {});

/// A copy with the axes in reverse order. For any other order, copy `x.permute(axes)`.
[[nodiscard]] KILN_API Tensor transpose(const Stream& stream, const Tensor& x,
                                        const MapOptions& options = {});

/// Writes it to `out`, as `copy` does.
KILN_API void transpose(const Stream& stream, const Tensor& x, const Tensor& out,
                        const MapOptions& options = {});

} // namespace kiln::ops
