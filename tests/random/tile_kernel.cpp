// Each step is a line or two of the public tile library.
#include "tests/random/tile_kernel.hpp"

#include <kiln/frontend/accumulator.hpp>
#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/frontend/pipeline.hpp>

namespace kiln::test {
namespace {

struct Least {
  Number value;
  Number position;
};

Least lesser(const Least& a, const Least& b) {
  const Bool is_first = (a.value < b.value) | ((a.value == b.value) & (a.position < b.position));
  return select(is_first, a, b);
}

class TileInstance {
public:
  TileInstance(Scope& s, const std::vector<In<Number>>& inputs, const Int& number)
      : s_(s), inputs_(inputs), number_(number) {}

  [[nodiscard]] Box box(const RandomBox& given, TileShape shape) const {
    return {corner(given, s_.constant(0, index_type), s_.constant(0, index_type)), shape,
            ends(given)};
  }

  /// `pipeline` is the step's own, if it has one.
  [[nodiscard]] Tile after(const TileStep& step, const Tile& x, const Pipeline* pipeline) const {
    using enum TileStep::Kind;
    const Tile rows = row_indices(s_, x.shape().rows);
    const Tile columns = column_indices(s_, x.shape().columns);
    const int axis = step.number;
    switch (step.kind) {
    case Load: return load(inputs_[step.box.input], box(step.box, step.shape), step.number);
    case Gather:
      return gather(inputs_[step.box.input], box(step.box, step.shape),
                    gathered_row(row_indices(s_, step.shape.rows)), step.number);
    case AddBox: return x + term_like(x, step);
    case Mask: return select(columns - rows <= step.number, x, -1);
    case Wrap: return cast(clamp(x, -3, 3), step.dtype);
    case Centre: return x - x.max(axis);
    case Sum: return x.sum(axis);
    case Best:
      return kiln::reduce<Least>({x, cast(axis == 0 ? rows : columns, i32)}, axis, lesser)[1];
    case Cumsum: return x.cumsum(axis);
    case Carry:
      return x.scan(axis, [](const Number& a, const Number& b) { return select(b == 0, a, b); });
    case Transpose: return x.transposed();
    case Map:
      return map({x, rows}, [&](const Number& value, const Int& row) {
        Var result = value;
        s_.if_(value > 0, [&] { result += cast(row, value.dtype()); });
        return result.get();
      });
    case Loop: return looped(x, step.number);
    case Share: return load(share(x));
    case Dot: {
      const Tile b = load(inputs_[step.second.input], box(step.second, right_shape(step)));
      return step.is_transposed ? dot(x, share(b).transposed(), options(step))
                                : dot(x, b, options(step));
    }
    default: return pipelined(step, x, *pipeline);
    }
  }

  static TileShape right_shape(const TileStep& step) {
    return step.is_transposed ? TileShape{step.depth, step.shape.columns}
                              : TileShape{step.shape.columns, step.depth};
  }

private:
  static DotOptions options(const TileStep& step) { return {.tf32 = step.stages % 2 == 0}; }

  [[nodiscard]] Coords corner(const RandomBox& given, const Int& down, const Int& across) const {
    return {given.is_common ? s_.constant(0, index_type) : number_, down + given.row,
            across + given.column};
  }

  [[nodiscard]] Coords ends(const RandomBox& given) const {
    std::vector<Int> bounds;
    bounds.reserve(given.ends.size());
    for (const int end : given.ends) {
      bounds.push_back(s_.constant(end, index_type));
    }
    return bounds;
  }

  [[nodiscard]] Tile term_like(const Tile& x, const TileStep& step) const {
    const In<Number>& input = inputs_[step.box.input];
    if (step.number == 0) {
      return load_like(x, input, box(step.box, step.shape));
    }
    return convert(load(View<Number>(input), box(step.box, step.shape)), x);
  }

  [[nodiscard]] Tile looped(const Tile& x, int laps) const {
    TileVar total = x;
    for (const Int lap : s_.range(laps)) {
      total += cast(lap, x.dtype());
    }
    return total;
  }

  [[nodiscard]] Tile pipelined(const TileStep& step, const Tile& x,
                               const Pipeline& pipeline) const {
    const StorageType factor = inputs_[step.second.input].dtype();
    const StorageType wide = factor == f64 ? f64 : f32;
    const Accumulator sum(s_, factor == i8 ? i32 : wide, step.shape, options(step));
    const Int zero = s_.constant(0, index_type);
    const auto right_corner = [&](const Int& k) -> Corner {
      return {step.is_transposed ? corner(step.second, k, zero) : corner(step.second, zero, k),
              ends(step.second)};
    };
    const auto right = [&](const SharedTile& b) { return step.is_transposed ? b.transposed() : b; };
    const Range steps = s_.range(0, step.number * step.depth, step.depth);
    if (step.kind == TileStep::Kind::FedDot) {
      pipeline.for_each(
          steps, [&](const Int& k) { return Corners{right_corner(k)}; },
          [&](const SharedTile& b) { sum.add_dot_async(x, right(b)); });
      return sum;
    }
    pipeline.for_each(
        steps,
        [&](const Int& k) {
          return Corners{{corner(step.box, zero, k), ends(step.box)}, right_corner(k)};
        },
        [&](const SharedTile& a, const SharedTile& b) { sum.add_dot(a, right(b)); });
    return sum;
  }

  Scope& s_;
  const std::vector<In<Number>>& inputs_;
  Int number_;
};

/// `instances` has a row for each.
void expand_program(Scope& s, const TileProgram& program, const std::vector<In<Number>>& inputs,
                    const In<Number>& instances, const Out<Number>& output) {
  std::vector<std::optional<Pipeline>> pipelines;
  const auto declare_pipelines = [&] {
    for (const TileStep& step : program.steps) {
      std::vector<Feed> feeds;
      if (step.kind == TileStep::Kind::Pipeline) {
        feeds.emplace_back(inputs[step.box.input], TileShape{step.shape.rows, step.depth});
      }
      if (step.kind >= TileStep::Kind::Pipeline) {
        feeds.emplace_back(inputs[step.second.input], TileInstance::right_shape(step));
      }
      pipelines.push_back(feeds.empty()
                              ? std::nullopt
                              : std::optional(Pipeline(s, {.stages = step.stages}, feeds)));
    }
  };
  const auto run = [&](const Int& number) {
    const TileInstance instance(s, inputs, number);
    std::vector<Tile> tiles{full(s, {1}, 0, f32)};
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      const std::optional<Pipeline>& own = pipelines[i];
      tiles.push_back(instance.after(program.steps[i], tiles.back(), own ? &*own : nullptr));
    }
    const Box place = instance.box(program.place, tiles.back().shape());
    program.adds_atomically ? atomic_add(output, place, tiles.back())
                            : store(output, place, tiles.back());
  };

  if (program.teams > 1) {
    const Team team(s, program.units / program.teams);
    return with_team(team, [&] {
      declare_pipelines();
      run((s.cube_pos() * program.teams) + team.pos());
    });
  }
  declare_pipelines();
  const auto first = std::ranges::find_if(pipelines, [](auto& each) { return each.has_value(); });
  if (program.walks && first != pipelines.end()) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    (*first)->for_each_tile(instances, {1, 1}, [&](const Int& row, const Int&) { run(row); });
    return;
  }
  for (const Int number : s.range(s.cube_pos(), instances.shape(0), s.cube_count())) {
    run(number);
  }
}

Tensor upload_input(const Stream& stream, const RandomInput& input, int instances) {
  const int pitch = input.columns + std::max(input.gap, 0);
  std::vector<double> stored(std::size_t{1} * instances * input.rows * pitch, 7);
  const Dims shape{instances, input.rows, input.columns};
  const Dims strides{std::int64_t{input.rows} * pitch, input.gap < 0 ? 1 : pitch,
                     input.gap < 0 ? input.rows : 1};
  for (std::int64_t i = 0; i < std::ssize(input.values); ++i) {
    const std::int64_t row = i / input.columns;
    stored[(row / input.rows * strides[0]) + (row % input.rows * strides[1]) +
           (i % input.columns * strides[2])] = input.values[i];
  }
  return stream.upload_as(stored, input.dtype, {std::ssize(stored)}).view(shape, strides);
}

} // namespace

Tensor launch_program(const TileProgram& program, const Stream& stream) {
  std::vector<Tensor> inputs;
  inputs.reserve(program.inputs.size());
  for (const RandomInput& input : program.inputs) {
    inputs.push_back(upload_input(stream, input, program.instances));
  }
  const Tensor output = upload_input(stream, program.output, program.instances);
  const Kernel kernel{"tiles",
                      [&](Scope& s, const std::vector<In<Number>>& from, In<Number> instances,
                          Out<Number> to) { expand_program(s, program, from, instances, to); }};
  kernel.launch(stream,
                program.units == 0 ? Grid(program.cubes) : Grid(program.cubes, program.units),
                inputs, stream.empty(u8, {program.instances, 1}), output);
  return output;
}

} // namespace kiln::test
