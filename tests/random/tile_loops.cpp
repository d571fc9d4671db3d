// Runs a tile program with plain loops, in f64.
#include "tests/random/tile_program.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::test {
namespace {

using StepKind = TileStep::Kind;

struct HostMatrix {
  template <class Element>
  HostMatrix(TileShape shape, const Element& element) : rows(shape.rows), columns(shape.columns) {
    for (int i = 0; i < rows * columns; ++i) {
      values.push_back(element(i / columns, i % columns));
    }
  }

  /// An axis of one element broadcasts.
  [[nodiscard]] double at(int row, int column) const {
    return values[((rows == 1 ? 0 : row) * columns) + (columns == 1 ? 0 : column)];
  }
  /// The elements along an axis, through a position, up to and with it or to the axis's end.
  [[nodiscard]] std::vector<double> line(int axis, int row, int column, bool is_whole) const {
    const int length = axis == 0 ? rows : columns;
    std::vector<double> elements;
    elements.reserve(length);
    for (int i = 0; i < (is_whole ? length : (axis == 0 ? row : column) + 1); ++i) {
      elements.push_back(axis == 0 ? at(i, column) : at(row, i));
    }
    return elements;
  }

  int rows;
  int columns;
  std::vector<double> values;
};

/// Where an element of a box lies among a tensor's values, if it is inside.
std::optional<std::size_t> position_in(const RandomInput& tensor, const RandomBox& box,
                                       int instance, int down, int across) {
  const int row = box.row + down;
  const int column = box.column + across;
  if (row < 0 || row >= tensor.rows || column < 0 || column >= tensor.columns ||
      (!box.ends.empty() && row >= box.ends[0]) || (box.ends.size() > 1 && column >= box.ends[1])) {
    return std::nullopt;
  }
  return ((((box.is_common ? 0 : instance) * tensor.rows) + row) * tensor.columns) + column;
}

class HostInstance {
public:
  HostInstance(const TileProgram& program, int number) : program_(program), number_(number) {}

  [[nodiscard]] HostMatrix after(const TileStep& step, const HostMatrix& x) const {
    const int axis = step.number;
    const TileShape own{x.rows, x.columns};
    TileShape shape = step.shape;
    switch (step.kind) {
    case StepKind::Sum:
    case StepKind::Best: shape = {axis == 0 ? 1 : x.rows, axis == 0 ? x.columns : 1}; break;
    case StepKind::Transpose: shape = {x.columns, x.rows}; break;
    case StepKind::Load:
    case StepKind::Gather:
    case StepKind::Dot:
    case StepKind::Pipeline:
    case StepKind::FedDot: break;
    default: shape = own;
    }
    return {shape, [&](int row, int column) { return element(step, x, row, column); }};
  }

private:
  [[nodiscard]] double read(const RandomBox& box, int row, int column, double fill = 0) const {
    const RandomInput& input = program_.inputs[box.input];
    const std::optional<std::size_t> position = position_in(input, box, number_, row, column);
    return position ? input.values[*position] : fill;
  }

  [[nodiscard]] double product(const TileStep& step, const HostMatrix& x, int row,
                               int column) const {
    double sum = 0;
    for (int k = 0; k < step.number * step.depth; ++k) {
      const double left =
          step.kind == StepKind::Pipeline ? read(step.box, row, k) : x.at(row, k % step.depth);
      sum +=
          left * (step.is_transposed ? read(step.second, k, column) : read(step.second, column, k));
    }
    return sum;
  }

  [[nodiscard]] double element(const TileStep& step, const HostMatrix& x, int row,
                               int column) const {
    const auto line = [&](bool is_whole) { return x.line(step.number, row, column, is_whole); };
    const auto total = [](const std::vector<double>& terms) {
      return std::accumulate(terms.begin(), terms.end(), 0.0);
    };
    switch (step.kind) {
    case StepKind::Load: return read(step.box, row, column, step.number);
    case StepKind::Gather: return read(step.box, gathered_row(row), column, step.number);
    case StepKind::AddBox:
      return x.at(row, column) + read(step.box, row % step.shape.rows, column % step.shape.columns);
    case StepKind::Mask: return column - row <= step.number ? x.at(row, column) : -1;
    case StepKind::Wrap: return std::clamp(x.at(row, column), -3.0, 3.0);
    case StepKind::Centre: return x.at(row, column) - std::ranges::max(line(true));
    case StepKind::Sum: return total(line(true));
    case StepKind::Best: {
      const std::vector<double> all = line(true);
      return static_cast<double>(std::ranges::min_element(all) - all.begin());
    }
    case StepKind::Cumsum: return total(line(false));
    case StepKind::Carry: {
      std::vector<double> so_far = line(false);
      std::erase(so_far, 0);
      return so_far.empty() ? 0 : so_far.back();
    }
    case StepKind::Transpose: return x.at(column, row); // NOLINT(*-suspicious-call-argument)
    case StepKind::Map: return x.at(row, column) + (x.at(row, column) > 0 ? row : 0);
    case StepKind::Loop: return x.at(row, column) + (step.number * (step.number - 1) / 2.0);
    case StepKind::Share: return x.at(row, column);
    default: return product(step, x, row, column);
    }
  }

  const TileProgram& program_;
  int number_;
};

} // namespace

std::vector<double> run_with_loops(const TileProgram& program) {
  std::vector<double> output = program.output.values;
  for (int number = 0; number < program.instances; ++number) {
    HostMatrix x({1}, [](int, int) { return 0.0; });
    for (const TileStep& step : program.steps) {
      x = HostInstance(program, number).after(step, x);
    }
    for (int i = 0; i < x.rows * x.columns; ++i) {
      if (const auto at =
              position_in(program.output, program.place, number, i / x.columns, i % x.columns)) {
        output[*at] = x.values[i] + (program.adds_atomically ? output[*at] : 0);
      }
    }
  }
  return output;
}

} // namespace kiln::test
