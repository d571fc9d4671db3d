// From positions to coordinates. What an operand does not need is removed as dead code.
#include "kernels/src/map/broadcast_reader.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {

Place<Number> Cursor::element(const Buffer<Number>& tensor, int lane) const {
  const View<Number> view(tensor);
  if (coords_.size() > 1) {
    return view[coords_[lane]];
  }
  std::vector<Int> coords(coords_[0].begin(), coords_[0].end() - 1);
  coords.push_back(quotient(coords_[0].back() + lane, tensor.vector_size()));
  return view[coords];
}

Place<Number> Cursor::vector(const Buffer<Number>& tensor, Transfer transfer) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a Traversal set it.
  return transfer == Transfer::Dense ? Out<Number>(tensor.value())[position_.value()]
                                     : element(tensor, 0);
}

Number Cursor::read(const Source& source) const {
  if (source.scalar) {
    return *source.scalar;
  }
  const In<Number>& tensor = is_in_tail_ && source.tail ? *source.tail : source.memory();
  if (source.transfer != Transfer::Lanes) {
    return vector(tensor, source.transfer);
  }
  std::vector<Number> elements;
  elements.reserve(lanes_);
  for (int k = 0; k < lanes_; ++k) {
    elements.emplace_back(element(tensor, k));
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
      vector(tensor, sink.transfer) = lane_slice(values[i], 0, lanes_);
      continue;
    }
    for (int k = 0; k < lanes_; ++k) {
      element(tensor, k) = lane(values[i], k);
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
