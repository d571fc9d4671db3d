// An input that is the same along an axis is read at one place there, so that its loads merge.
#include "kernels/src/matmul/epilogue.hpp"

#include "kernels/src/matmul/products.hpp"

namespace kiln::detail::matmul {
namespace {

/// The positions among the tensors of those that vary only with the column.
std::vector<std::size_t> column_tensors(const Epilogue& epilogue) {
  std::vector<std::size_t> positions;
  std::size_t tensor = 0;
  for (const EpilogueInput& input : epilogue.inputs) {
    if (input.spread == Spread::Columns) {
      positions.push_back(tensor);
    }
    tensor += input.spread == Spread::HostScalar ? 0 : 1;
  }
  return positions;
}

/// Lane by lane, since NVRTC takes longer over the same steps on vectors.
Number activated(const Number& pair, ops::Activation activation) {
  if (activation == ops::Activation::None) {
    return pair;
  }
  return join({ops::activate(lane(pair, 0), activation), ops::activate(lane(pair, 1), activation)});
}

} // namespace

TileEpilogue::TileEpilogue(Scope& s, const Epilogue& epilogue, const Work& work)
    : s_(s), epilogue_(epilogue), work_(work), out_(epilogue.out, work.slab) {
  for (const In<Number>& tensor : epilogue.tensors) {
    matrices_.emplace_back(tensor, work.slab);
  }
}

Number TileEpilogue::read(std::size_t tensor, Spread spread, const Int& row,
                          const Int& column) const {
  const In<Number>& values = epilogue_.tensors[tensor];
  const Matrix& matrix = matrices_[tensor];
  if (spread == Spread::Elements) { // It may be the output, so no unit reads another's elements.
    return read_run(s_, values, matrix, work_.top + row, work_.left + column, 2);
  }
  const Int zero = s_.constant(0, index_type);
  if (spread == Spread::Columns) {
    return join({read_column(tensor, column), read_column(tensor, column + 1)});
  }
  return values[matrix.nearest(spread == Spread::Rows ? work_.top + row : zero, zero)];
}

Number TileEpilogue::read_column(std::size_t tensor, const Int& column) const {
  return epilogue_
      .tensors[tensor][matrices_[tensor].nearest(s_.constant(0, index_type), work_.left + column)];
}

std::vector<std::vector<Number>> TileEpilogue::read_columns(const Int& column) const {
  std::vector<std::vector<Number>> pairs;
  for (const std::size_t tensor : column_tensors(epilogue_)) {
    pairs.push_back({read_column(tensor, column), read_column(tensor, column + 1)});
  }
  return pairs;
}

std::vector<Number> TileEpilogue::read_inputs(const Int& row, const Int& column) const {
  std::vector<Number> values;
  auto scalar = epilogue_.scalars.begin();
  auto staged = staged_.begin();
  std::size_t tensor = 0;
  for (const EpilogueInput& input : epilogue_.inputs) {
    if (input.spread == Spread::HostScalar) {
      values.push_back(*scalar++);
      continue;
    }
    if (input.spread == Spread::Columns && staged_start_) {
      values.emplace_back((*staged++)[*staged_start_ + (column >> 1)]);
    } else {
      values.push_back(read(tensor, input.spread, row, column));
    }
    ++tensor;
  }
  return values;
}

Number TileEpilogue::finish(const Number& sums, const Int& row, const Int& column) const {
  const std::vector<Number> inputs = read_inputs(row, column);
  const auto computed = [&](std::size_t i) { return cast(inputs[i], epilogue_.dtype); };
  std::vector<Number> values{cast(sums, epilogue_.dtype)};
  std::size_t i = 0;
  for (; i < inputs.size() && epilogue_.inputs[i].effect != Effect::Argument; ++i) {
    const Effect effect = epilogue_.inputs[i].effect;
    if (effect == Effect::Weight) {
      values.push_back(accumulated(values.back(), scaled(computed(i), computed(i + 1))));
      ++i;
    } else {
      values.push_back(effect == Effect::Scale ? scaled(values.back(), computed(i))
                                               : accumulated(values.back(), computed(i)));
    }
  }
  std::vector<Number> operands{activated(values.back(), epilogue_.activation)};
  for (; i < inputs.size(); ++i) {
    operands.push_back(inputs[i]);
  }
  return epilogue_.function ? apply(*epilogue_.function, operands, row, column)
                            : cast(operands.front(), epilogue_.out.dtype());
}

Number TileEpilogue::apply(const KeyedFunction& function, const std::vector<Number>& operands,
                           const Int& row, const Int& column) const {
  const StorageType dtype = epilogue_.out.dtype();
  const Bool has_second = out_.contains(work_.top + row, work_.left + column + 1);
  std::vector<Number> inside;
  for (const Number& x : operands) {
    const bool may_be_half_outside = x.vector_size() == 2 && epilogue_.out.vector_size() == 1;
    inside.push_back(may_be_half_outside ? select(has_second, x, lane(x, 0)) : x);
  }
  return s_.guard(out_.contains(work_.top + row, work_.left + column), s_.constant(0, dtype, 2),
                  [&] { return cast(function.expand(s_, inside).front(), dtype); });
}

void TileEpilogue::store(const Number& run, const Int& row, const Int& column) const {
  const Out<Number>& out = epilogue_.out;
  for (int lane = 0; lane < run.vector_size(); lane += out.vector_size()) {
    const Int at_row = work_.top + row;
    const Int at_column = work_.left + column + lane;
    const Number part = lane_slice(run, lane, lane + out.vector_size());
    s_.if_(out_.contains(at_row, at_column), [&] { out[out_.at(at_row, at_column)] = part; });
  }
}

} // namespace kiln::detail::matmul
