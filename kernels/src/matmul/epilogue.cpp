// An input that is the same along an axis is read at one place there, so that its loads merge.
#include "kernels/src/matmul/epilogue.hpp"

#include "kernels/src/map/activation.hpp"

namespace kiln::detail::matmul {
namespace {

/// Lane by lane, since NVRTC takes longer over the same steps on vectors.
Number activated(const Number& pair, const Epilogue& epilogue) {
  if (epilogue.activation == ops::Activation::None) {
    return pair;
  }
  const StorageType stored = epilogue.function ? pair.dtype() : epilogue.out.dtype();
  return join({activate_for(stored, lane(pair, 0), epilogue.activation),
               activate_for(stored, lane(pair, 1), epilogue.activation)});
}

} // namespace

TileEpilogue::TileEpilogue(Scope& s, const Epilogue& epilogue, const Work& work, TileShape shape)
    : s_(s), epilogue_(epilogue), work_(work),
      out_(epilogue.out, work.output_batch, epilogue.inner_rows) {
  const Int zero = s.constant(0, index_type);
  for (const EpilogueInput& input : epilogue.inputs) {
    if (input.varies_with == VariesWith::HostScalar) {
      continue;
    }
    const In<Number>& tensor = epilogue.tensors[matrices_.size()];
    matrices_.emplace_back(tensor, work.output_batch, epilogue.inner_rows);
    if (input.varies_with == VariesWith::Elements) {
      paired_.push_back(matrices_.size() - 1);
    } else if (input.varies_with == VariesWith::Columns) {
      const StageMemoryConfig config{.dtype =
                                         staged_dtype(input.role, tensor.dtype(), epilogue.dtype),
                                     .rows = shape.rows,
                                     .columns = shape.columns,
                                     .tile_rows = shape.rows,
                                     .tile_columns = shape.columns,
                                     .vector_size = is_transposed() ? 1 : 2};
      const BiasStageMemory stage(s, config, "bias");
      const int lanes = tensor.vector_size();
      readers_.emplace_back(s, stage, tensor, work.left / lanes,
                            BiasReaderOptions{matrices_.back().start_of(zero) / lanes});
      staged_.push_back(BiasTilingLayout::expand_get_tile(s, stage, {0, 0}, config));
    }
  }
}

void TileEpilogue::fill_stages() const {
  for (const BiasReader& reader : readers_) {
    reader.expand_store(s_);
  }
}

// Such an input may be the output, so no unit reads another's elements.
TileEpilogue::Pairs TileEpilogue::read_pairs(const Int& row, const Int& column) const {
  Pairs pairs;
  for (const std::size_t tensor : paired_) {
    pairs.push_back(read_run(s_, epilogue_.tensors[tensor], matrices_[tensor], work_.top + row,
                             work_.left + column, 2));
  }
  return pairs;
}

int TileEpilogue::pair_registers() const {
  int registers = 0;
  for (const std::size_t tensor : paired_) {
    const In<Number>& values = epilogue_.tensors[tensor];
    const int lanes = values.vector_size();
    registers += 2 / lanes * std::max(lanes * static_cast<int>(size_of(values.dtype())) / 4, 1);
  }
  return registers;
}

std::vector<Number> TileEpilogue::read_inputs(const Int& row, const Int& column,
                                              const Pairs& pairs) const {
  std::vector<Number> values;
  auto scalar = epilogue_.scalars.begin();
  auto staged = staged_.begin();
  auto pair = pairs.begin();
  std::size_t tensor = 0;
  for (const EpilogueInput& input : epilogue_.inputs) {
    if (input.varies_with == VariesWith::HostScalar) {
      values.push_back(*scalar++);
      continue;
    }
    if (input.varies_with == VariesWith::Columns) {
      values.emplace_back((*staged++)[{0, column}]);
    } else if (input.varies_with == VariesWith::Elements) {
      values.push_back(*pair++);
    } else {
      const Int zero = s_.constant(0, index_type);
      const auto read = [&](int k) -> Number {
        const Int own = input.varies_with == VariesWith::Rows ? work_.top + row + k : zero;
        return epilogue_.tensors[tensor][matrices_[tensor].nearest(own, zero)];
      };
      values.push_back(is_transposed() ? join({read(0), read(1)}) : read(0));
    }
    ++tensor;
  }
  return values;
}

Number TileEpilogue::finish(const Number& sums, const Int& row, const Int& column,
                            const Pairs& read_ahead) const {
  const std::vector<Number> inputs =
      read_inputs(row, column, read_ahead.empty() ? read_pairs(row, column) : read_ahead);
  const auto computed = [&](std::size_t i) { return cast(inputs[i], epilogue_.dtype); };
  std::vector<Number> values{cast(sums, epilogue_.dtype)};
  std::size_t i = 0;
  for (; i < inputs.size() && epilogue_.inputs[i].role != InputRole::Argument; ++i) {
    const InputRole role = epilogue_.inputs[i].role;
    if (role == InputRole::Weight) {
      values.push_back(
          add_wrapping(values.back(), multiply_wrapping(computed(i), computed(i + 1))));
      ++i;
    } else {
      values.push_back(role == InputRole::Scale ? multiply_wrapping(values.back(), computed(i))
                                                : add_wrapping(values.back(), computed(i)));
    }
  }
  const Number result = activated(values.back(), epilogue_);
  std::vector<Number> operands{cast(result, epilogue_.result_dtype)};
  if (epilogue_.dtype == i64 && epilogue_.result_dtype == i32) {
    check_narrowing(cast(operands.front(), i64) == result.as<Int>(), row, column);
  }
  for (; i < inputs.size(); ++i) {
    operands.push_back(inputs[i]);
  }
  return epilogue_.function ? apply(*epilogue_.function, operands, row, column)
                            : cast(operands.front(), epilogue_.out.dtype());
}

Bool TileEpilogue::has_lane(const Int& row, const Int& column, int k) const {
  return out_.contains(work_.top + row + (is_transposed() ? k : 0),
                       work_.left + column + (is_transposed() ? 0 : k));
}

void TileEpilogue::check_narrowing(const Bool& fits, const Int& row, const Int& column) const {
  const auto is_sound = [&](int k) { return lane(fits, k) | !has_lane(row, column, k); };
  s_.assert_(is_sound(0) & is_sound(1),
             "the product plus its bias or addend fits i32; for more, pass out_dtype = i64, or "
             "with a function, an i64 bias");
}

Number TileEpilogue::apply(const KeyedFunction& function, const std::vector<Number>& operands,
                           const Int& row, const Int& column) const {
  const StorageType dtype = epilogue_.out.dtype();
  const Bool has_second = has_lane(row, column, 1);
  std::vector<Number> inside;
  for (const Number& x : operands) {
    const bool may_be_half_outside = x.vector_size() == 2 && epilogue_.out.vector_size() == 1;
    inside.push_back(may_be_half_outside ? select(has_second, x, lane(x, 0)) : x);
  }
  return s_.guard(has_lane(row, column, 0), s_.constant(0, dtype, 2),
                  [&] { return cast(function.expand(s_, inside).front(), dtype); });
}

void TileEpilogue::store(const Number& run, const Int& row, const Int& column) const {
  const Out<Number>& out = epilogue_.out;
  const Int at_row = work_.top + row;
  const Int row_start = out_.start_of(at_row); // Here, so that the stores of a row share it.
  const Int first = work_.left + column;
  const auto store_parts = [&] {
    for (int lane = 0; lane < run.vector_size(); lane += out.vector_size()) {
      const Int at_column = first + lane;
      const Number part = lane_slice(run, lane, lane + out.vector_size());
      s_.if_(out_.contains(at_row, at_column),
             [&] { out[subscript_in(out, row_start, at_column)] = part; });
    }
  };
  if (!s_.target().is_cpu() || out.vector_size() > 1) {
    return store_parts();
  }
  // A CPU needs no alignment for a vector, and would be slow to scatter its lanes.
  const Bool is_whole = out_.contains(at_row, first + (run.vector_size() - 1));
  s_.if_(is_whole & (out.stride(-1) == 1), [&] {
      out.store_vector(row_start + first, run);
    }).else_(store_parts);
}

Number TileEpilogue::finish_run(std::span<const Number> runs, const Int& row,
                                const Int& column) const {
  std::vector<Number> finished;
  for (int lane = 0; lane < runs.front().vector_size(); lane += 2) {
    Pairs pairs;
    for (const Number& input : runs.subspan(1)) {
      pairs.push_back(lane_slice(input, lane, lane + 2));
    }
    finished.push_back(finish(lane_slice(runs.front(), lane, lane + 2), row, column + lane, pairs));
  }
  return join(finished);
}

void TileEpilogue::write(const Number& sums, const Int& row, const Int& column) const {
  for (int first = 0; first < sums.vector_size(); first += run_length()) {
    const Number run = lane_slice(sums, first, first + run_length());
    store(finish_run({&run, 1}, row, column + first), row, column + first);
  }
}

std::vector<Tile> TileEpilogue::read_tiles(const Tile& like) const {
  std::vector<Tile> tiles;
  tiles.reserve(paired_.size());
  for (const std::size_t tensor : paired_) {
    tiles.push_back(map_runs({&like, 1}, [&](auto runs, const Int& row, const Int& column) {
      return read_run(s_, epilogue_.tensors[tensor], matrices_[tensor], work_.top + row,
                      work_.left + column, runs.front().vector_size());
    }));
  }
  return tiles;
}

void TileEpilogue::write(const Tile& sums, const std::vector<Tile>& read_ahead) const {
  if (has_stages()) {
    s_.barrier();
    fill_stages();
    s_.barrier();
  }
  std::vector<Tile> tiles{sums};
  std::ranges::copy(read_ahead, std::back_inserter(tiles));
  // A tile of results that are wider than the sums may not fit in registers.
  if (!epilogue_.inner_rows.empty() || size_of(epilogue_.out.dtype()) > size_of(sums.dtype())) {
    return for_each_run(tiles, [&](auto runs, const Int& row, const Int& column) {
      store(finish_run(runs, row, column), row, column);
    });
  }
  const Tile finished = map_runs(tiles, [&](auto runs, const Int& line, const Int& along) {
    return is_transposed() ? finish(runs.front(), along, line) : finish_run(runs, line, along);
  });
  s_.plane_barrier(); // An input may be the output, and a unit may store what its neighbour read.
  std::vector<Int> corner = batch_coordinates(epilogue_.out, work_.output_batch);
  corner.push_back(work_.top);
  corner.push_back(work_.left);
  store_final(epilogue_.out, Coords(corner), is_transposed() ? finished.transposed() : finished,
              epilogue_.is_streamed);
}

} // namespace kiln::detail::matmul
