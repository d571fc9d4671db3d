// Enforces the limits on a tensor's axes.
#include "ir/src/fail.hpp"

#include <kiln/runtime/dims.hpp>

namespace kiln {

Dims::Dims(std::initializer_list<std::int64_t> values) {
  for (const std::int64_t value : values) {
    push_back(value);
  }
}

Dims::Dims(const std::vector<std::int64_t>& values) {
  for (const std::int64_t value : values) {
    push_back(value);
  }
}

void Dims::push_back(std::int64_t value) {
  if (size_ == max_rank) {
    fail(ErrorKind::InvalidArgument, "a tensor has at most {} axes; merge some", max_rank);
  }
  values_[static_cast<std::size_t>(size_++)] = value;
}

void Dims::refuse_axis(int axis) const {
  fail(ErrorKind::InvalidArgument, "{} has no axis {}", to_string(*this), axis);
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const std::int64_t value : dims) {
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  }
  return '[' + text + ']';
}

} // namespace kiln
