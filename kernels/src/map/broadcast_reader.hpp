// Reads and writes views of one shape in a kernel, a vector at a time. The structs are kernel
// parameters, and a BroadcastLayout makes their arguments.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/views.hpp>

#include <optional>
#include <vector>

namespace kiln::detail {

/// How the lanes of one vector get to or from an operand.
enum class Transfer : std::uint8_t {
  Dense,    ///< As one vector, whose subscript is its position.
  Vectors,  ///< As one vector, at an offset that the strides give.
  Repeated, ///< As one element, which every lane shares.
  Lanes,    ///< As an element for each lane.
  Scalar,   ///< It is a number from the host.
};

/// An input. Only a dense one has a tail: its elements after the last whole vector, if any.
struct Source {
  std::optional<In<Number>> tensor;
  std::optional<In<Number>> tail;
  std::optional<Number> scalar;
  Transfer transfer;

  /// For any but a scalar.
  [[nodiscard]] const In<Number>& memory() const {
    return tensor.value(); // NOLINT(bugprone-unchecked-optional-access)
  }
};

/// An output.
struct Sink {
  Out<Number> tensor;
  std::optional<Out<Number>> tail;
  Transfer transfer;
};

/// The place of one vector, in all the operands.
class Cursor {
public:
  /// For a vector that starts at these coordinates and runs along the last axis. No operand may
  /// be dense.
  Cursor(std::vector<Int> coords, int lanes) : coords_{std::move(coords)}, lanes_(lanes) {}

  /// It has one lane if the source is repeated or a scalar.
  [[nodiscard]] Number read(const Source& source) const;
  [[nodiscard]] std::vector<Number> read(const std::vector<Source>& sources) const;
  void write(const std::vector<Sink>& sinks, const std::vector<Number>& values) const;

private:
  friend struct Traversal;

  /// The element that holds a lane. In a vectorized tensor, that is the whole vector.
  [[nodiscard]] Place<Number> element(const Buffer<Number>& tensor, int lane) const;
  /// The one element that holds every lane.
  [[nodiscard]] Place<Number> vector(const Buffer<Number>& tensor, Transfer transfer) const;

  /// The coordinates of each lane, or only of the first if the others follow it in its row.
  std::vector<std::vector<Int>> coords_;
  int lanes_;
  /// The subscript in a dense tensor, or in its tail.
  std::optional<Int> position_;
  bool is_in_tail_ = false;
};

/// Row-major order over a shape.
struct Traversal {
  /// Of each axis but the first.
  std::vector<Divisor> extents;
  int lanes;
  /// Whether every vector lies within one row.
  bool has_whole_rows;

  /// At a position among the whole vectors.
  [[nodiscard]] Cursor at(const Int& position) const;
  /// At one element of those that follow them.
  [[nodiscard]] Cursor in_tail(const Int& whole_vectors, const Int& element) const;
};

/// All the inputs of a function.
struct BroadcastReader {
  std::vector<Source> sources;
  Traversal traversal;

  /// Each one's vector at a position. A repeated one or a scalar has one lane.
  [[nodiscard]] std::vector<Number> read(const Int& position) const {
    return traversal.at(position).read(sources);
  }
  /// As `read` where the condition holds. Elsewhere it loads nothing, and gives zeros.
  [[nodiscard]] std::vector<Number> read_where(const Scope& s, const Bool& condition,
                                               const Int& position) const;
};

} // namespace kiln::detail
