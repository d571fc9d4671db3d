// Expands and launches a map's plan.
#include "kernels/src/map/map_kernels.hpp"

#include "kernels/src/common/library_kernel.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/runtime/layout.hpp>

#include <bit>

namespace kiln::detail {
namespace {

void flat_kernel(Scope& s, const BroadcastReader& inputs, const std::vector<Sink>& outputs,
                 const KeyedFunction& function, int unroll, bool has_tail) {
  const Traversal& traversal = inputs.traversal;
  const Sink& first = outputs.front();
  const Int vectors = first.tensor.len() / (traversal.lanes / first.tensor.vector_size());
  const std::int64_t units = s.cube_dim().x;
  const Int start = (s.cube_pos(Axis::X) * (units * unroll)) + s.unit_pos(Axis::X);

  s.if_(start < vectors, [&] {
    // All loads come first, with no branch between them. Past the end, a unit rereads its first.
    std::vector<std::vector<Number>> operands;
    for (int k = 0; k < unroll; ++k) {
      const Int position = start + (k * units);
      operands.push_back(inputs.read(k == 0 ? start : select(position < vectors, position, start)));
    }
    for (int k = 0; k < unroll; ++k) {
      const Int position = start + (k * units);
      s.if_(position < vectors,
            [&] { traversal.at(position).write(outputs, function.expand(s, operands[k])); });
    }
  });

  if (has_tail) {
    const Int elements = first.tail ? first.tail->len() : first.tensor.len() % traversal.lanes;
    s.if_(start < elements, [&] {
      const Cursor cursor = traversal.in_tail(vectors, start);
      cursor.write(outputs, function.expand(s, cursor.read(inputs.sources)));
    });
  }
}

/// A cube's tile of some views whose last two axes are its lines and the elements along them.
class TileWalk {
public:
  /// One vector of one unit, by its place in the tile and in the views.
  struct Step {
    Int line;
    Int along;
    Bool is_inside;
    Cursor cursor;
  };

  TileWalk(std::vector<Int> origin, int lines, int length)
      : origin_(std::move(origin)), lines_(lines), length_(length) {}

  /// The same tile, of views whose last two axes are swapped.
  [[nodiscard]] TileWalk transposed() const {
    std::vector<Int> origin(origin_.begin(), origin_.end() - 2);
    origin.push_back(origin_.back());
    origin.push_back(origin_.end()[-2]);
    return {std::move(origin), length_, lines_};
  }

  /// Neighbouring units take neighbouring vectors. A line has a power of two of them.
  [[nodiscard]] std::vector<Step> steps(Scope& s, const Buffer<Number>& view, int lanes) const {
    const int units = static_cast<int>(s.cube_dim().x);
    const int per_line = length_ / lanes;
    std::vector<Step> steps;
    for (int done = 0; done < lines_ * per_line; done += units) {
      const Int vector = s.unit_pos(Axis::X) + done;
      const Int line = vector >> std::countr_zero(static_cast<unsigned>(per_line));
      const Int along = (vector & (per_line - 1)) * lanes;
      std::vector<Int> coords(origin_.begin(), origin_.end() - 2);
      coords.push_back(origin_.end()[-2] + line);
      coords.push_back(origin_.back() + along);
      const Bool is_in_view =
          (coords.end()[-2] < view.shape(-2)) & (coords.back() < view.shape(-1));
      const Bool is_inside =
          done + units <= lines_ * per_line ? is_in_view : is_in_view & (line < lines_);
      steps.push_back({line, along, is_inside, Cursor(std::move(coords), lanes)});
    }
    return steps;
  }

private:
  std::vector<Int> origin_;
  int lines_;
  int length_;
};

/// Loads a transposed input's tile, a column at a time, into shared memory.
View<Number> stage_tile(Scope& s, const Source& input, const TileWalk& walk, TransposedTile shape) {
  const In<Number>& tensor = input.memory();
  const int lanes = tensor.vector_size();
  View tile =
      s.shared(tensor.dtype(), {shape.columns, shape.pitch(tensor.dtype())}, {.name = "tile"});
  const std::vector<TileWalk::Step> steps = walk.steps(s, tensor, lanes);
  const Number zeros = s.constant(Scalar::from_bits(0, tensor.dtype()), tensor.dtype(), lanes);
  std::vector<Number> vectors;
  vectors.reserve(steps.size());
  for (const TileWalk::Step& step : steps) {
    vectors.push_back(s.guard(step.is_inside, zeros, [&] { return step.cursor.read(input); }));
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    s.if_(steps[i].is_inside, [&] {
      for (int k = 0; k < lanes; ++k) {
        tile[{steps[i].line, steps[i].along + k}] = lane(vectors[i], k);
      }
    });
  }
  return tile;
}

Number read_tile_row(const View<Number>& tile, const TileWalk::Step& step, int lanes) {
  std::vector<Number> elements;
  elements.reserve(lanes);
  for (int k = 0; k < lanes; ++k) {
    elements.emplace_back(tile[{step.along + k, step.line}]);
  }
  return join(elements);
}

/// The traversal counts tiles, and a transposed input has its last two axes swapped.
void tiles_kernel(Scope& s, const BroadcastReader& inputs, const std::vector<Sink>& outputs,
                  const KeyedFunction& function, TransposedTile shape,
                  const std::vector<bool>& are_transposed) {
  const std::vector<Int> place = unravel(s.cube_pos(Axis::X), inputs.traversal.extents);
  std::vector<Int> origin(place.begin(), place.end() - 2);
  origin.push_back(place.end()[-2] * shape.rows);
  origin.push_back(place.back() * shape.columns);
  const TileWalk walk(std::move(origin), shape.rows, shape.columns);

  std::vector<std::optional<View<Number>>> tiles(are_transposed.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    if (are_transposed[i]) {
      tiles[i].emplace(stage_tile(s, inputs.sources[i], walk.transposed(), shape));
    }
  }
  s.barrier();

  for (const TileWalk::Step& step : walk.steps(s, outputs.front().tensor, function.lanes())) {
    s.if_(step.is_inside, [&] {
      std::vector<Number> operands;
      operands.reserve(tiles.size());
      for (std::size_t i = 0; i < tiles.size(); ++i) {
        operands.push_back(tiles[i] ? read_tile_row(*tiles[i], step, function.lanes())
                                    : step.cursor.read(inputs.sources[i]));
      }
      step.cursor.write(outputs, function.expand(s, operands));
    });
  }
}

/// The arguments of `tiles_kernel`. Its views have the row axis moved next to the last.
struct TileArguments {
  TileArguments(const BroadcastLayout& layout, const MapPlan& plan) {
    const int rank = layout.shape().size();
    Dims order;
    for (int axis = 0; axis < rank - 1; ++axis) {
      order.push_back(axis == rank - 2 ? plan.row_axis : axis + (axis < plan.row_axis ? 0 : 1));
    }
    order.push_back(rank - 1);
    Dims transposed_order = order;
    std::swap(transposed_order[-1], transposed_order[-2]);

    auto& [sources, traversal] = inputs;
    for (const TensorOrScalar& input : layout.inputs()) {
      are_transposed.push_back(is_transposed(input, plan.row_axis));
      if (const auto* tensor = std::get_if<Tensor>(&input)) {
        const Tensor view = tensor->permute(are_transposed.back() ? transposed_order : order);
        const int lanes = are_transposed.back() && !layout.is_strided()
                              ? std::min(widest_vector(view), plan.tile.rows)
                              : plan.lanes;
        sources.push_back(source_argument(view, transfer_in_rows(view, lanes), lanes));
      } else {
        sources.push_back(source_argument(input, Transfer::Scalar, 1));
      }
    }
    for (const Tensor& output : layout.outputs()) {
      const Tensor view = output.permute(order);
      outputs.push_back(sink_argument(view, transfer_in_rows(view, plan.lanes), plan.lanes));
    }
    Dims tiles = layout.outputs().front().permute(order).shape();
    tiles[-2] = ceil_div(tiles[-2], plan.tile.rows);
    tiles[-1] = ceil_div(tiles[-1], plan.tile.columns);
    traversal = traversal_argument(tiles, 1);
  }

  Parameter<BroadcastReader>::Argument inputs;
  Parameter<std::vector<Sink>>::Argument outputs;
  std::vector<bool> are_transposed;
};

} // namespace

MapKernels::MapKernels(const std::string& name)
    : flat_(name, flat_kernel, library_options({"x", "y"})),
      tiles_(name + "_tiles", tiles_kernel, library_options({"x", "y"})) {}

void MapKernels::launch(const Stream& stream, const BroadcastLayout& layout, const MapPlan& plan,
                        const KeyedFunction& function) const {
  const Grid grid(plan.cubes, plan.units);
  if (plan.routine == MapRoutine::Flat) {
    return flat_.launch(stream, grid, layout.reader(plan.lanes), layout.sinks(plan.lanes), function,
                        plan.unroll, layout.has_tail(plan.lanes));
  }
  const TileArguments arguments(layout, plan);
  tiles_.launch(stream, grid, arguments.inputs, arguments.outputs, function, plan.tile,
                arguments.are_transposed);
}

} // namespace kiln::detail
