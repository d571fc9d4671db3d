// From positions to coordinates and offsets. What an operand does not need is removed as dead code.
#include "kernels/src/map/broadcast_reader.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {

Int Cursor::offset(const Buffer<Number>& tensor, int lane) const {
  const bool follows_first = coords_.size() == 1;
  const std::vector<Int>& coords = coords_[follows_first ? 0 : lane];
  std::vector<Int> sums{tensor.stride(-1) * (follows_first ? lane : 0)};
  for (int axis = 0; axis < std::ssize(coords); ++axis) {
    sums.push_back(sums.back() + (coords[axis] * tensor.stride(axis)));
  }
  return sums.back();
}

Int Cursor::subscript(const Buffer<Number>& tensor, Transfer transfer) const {
  if (transfer == Transfer::Dense) {
    return position_.value(); // NOLINT(bugprone-unchecked-optional-access): a Traversal set it.
  }
  return quotient(offset(tensor, 0), lanes_);
}

Number Cursor::read(const Source& source) const {
  if (source.scalar) {
    return *source.scalar;
  }
  const In<Number>& tensor = is_in_tail_ && source.tail ? *source.tail : source.memory();
  if (source.transfer == Transfer::Repeated) {
    return tensor[offset(tensor, 0)];
  }
  if (source.transfer != Transfer::Lanes) {
    return tensor[subscript(tensor, source.transfer)];
  }
  std::vector<Number> elements;
  elements.reserve(lanes_);
  for (int k = 0; k < lanes_; ++k) {
    elements.push_back(tensor[offset(tensor, k)]);
  }
  return join(elements);
}

std::vector<Number> Cursor::read(const std::vector<Source>& sources) const {
  std::vector<Number> values;
  values.reserve(sources.size());
  for (const Source& source : sources) {
    values.push_back(read(source));
  }
  return values;
}

void Cursor::write(const std::vector<Sink>& sinks, const std::vector<Number>& values) const {
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    const Sink& sink = sinks[i];
    const Out<Number>& tensor = is_in_tail_ && sink.tail ? *sink.tail : sink.tensor;
    if (sink.transfer != Transfer::Lanes) {
      tensor[subscript(tensor, sink.transfer)] = lane_slice(values[i], 0, lanes_);
      continue;
    }
    for (int k = 0; k < lanes_; ++k) {
      tensor[offset(tensor, k)] = lane(values[i], k);
    }
  }
}

Cursor Traversal::at(const Int& position) const {
  Cursor cursor(unravel(position * lanes, extents), lanes);
  for (int k = 1; k < lanes && !has_whole_rows; ++k) {
    cursor.coords_.push_back(unravel((position * lanes) + k, extents));
  }
  cursor.position_.emplace(position);
  return cursor;
}

Cursor Traversal::in_tail(const Int& whole_vectors, const Int& element) const {
  Cursor cursor(unravel((whole_vectors * lanes) + element, extents), 1);
  cursor.position_.emplace(element);
  cursor.is_in_tail_ = true;
  return cursor;
}

std::vector<Number> BroadcastReader::read_where(const Scope& s, const Bool& condition,
                                                const Int& position) const {
  const Cursor cursor = traversal.at(position);
  std::vector<Number> values;
  for (const Source& source : sources) {
    const int lanes = source.transfer == Transfer::Repeated ? 1 : traversal.lanes;
    values.push_back(source.scalar
                         ? *source.scalar
                         : s.guard(condition, s.constant(0, source.memory().dtype(), lanes),
                                   [&] { return cursor.read(source); }));
  }
  return values;
}

} // namespace kiln::detail
