// Follows the tile's shape, dtype and greatest magnitude, and draws only steps that stay exact.
#include "tests/random/tile_program.hpp"

#include "tests/random/dice.hpp"

namespace kiln::test {
namespace {

using Kind = TileStep::Kind;

constexpr int greatest_input = 3;

/// The greatest magnitude up to which the dtype holds every integer.
double exact_up_to(StorageType dtype) {
  if (dtype == e4m3 || dtype == e5m2) {
    return 8;
  }
  if (dtype == i8) {
    return 127;
  }
  return size_of(dtype) == 2 ? 256 : 1 << 24;
}

StorageType sum_dtype_of(StorageType dtype) {
  if (dtype == i8) {
    return i32;
  }
  return dtype == f64 ? f64 : f32;
}

class TileProgramWriter {
public:
  explicit TileProgramWriter(std::uint64_t seed) : dice_(seed), is_aligned_(!dice_.one_in(3)) {}

  TileProgram write() {
    program_.units = dice_.pick({0, 0, 0, 32, 64, 96, 128, 128, 256, 256, 384});
    program_.teams = program_.units == 256 || program_.units == 64 ? dice_.pick({1, 1, 2}) : 1;
    program_.cubes = dice_.pick({1, 2, 3});
    program_.walks = program_.teams == 1 && dice_.one_in(2);
    program_.instances =
        program_.walks ? dice_.pick({1, 3, 4, 6}) : program_.cubes * program_.teams;
    program_.cubes = program_.walks ? 2 : program_.cubes;
    most_elements_ = program_.units == 0 ? 128 * 128 : program_.units / program_.teams * 48;
    dice_.one_in(2) ? start_with_pipeline() : start_with_load();
    for (int count = dice_.below(6); count > 0; --count) {
      add_step();
    }
    if (dice_.one_in(2)) {
      wrap(dice_.pick<StorageType>({f16, bf16, f32, i8}));
    }
    program_.adds_atomically = (dtype_ == f32 || dtype_ == i32) && dice_.one_in(4);
    program_.place = box(dtype_, shape_);
    program_.place.is_common = false;
    program_.output = program_.inputs.back();
    program_.inputs.pop_back();
    return program_;
  }

private:
  int extent() {
    if (is_aligned_ && !dice_.one_in(8)) {
      return dice_.pick({16, 32, 48, 64, 64, 64, 80, 128, 128, 176, 192});
    }
    return dice_.one_in(2) ? 1 + dice_.below(70) : dice_.pick({1, 2, 8, 24, 64, 100, 256, 1000});
  }

  /// An extent that goes with another in a tile that the team can hold.
  int extent_beside(int other) {
    for (;;) {
      if (const int own = extent(); own * other <= most_elements_ || own <= 16) {
        return own;
      }
    }
  }

  TileShape new_shape() {
    const int rows = extent_beside(8);
    return {rows, extent_beside(rows)};
  }

  StorageType factor_dtype() {
    return dice_.pick<StorageType>({f16, bf16, bf16, f32, f64, e4m3, e5m2, i8});
  }

  /// A box of a new input, which may hang over any edge of that.
  RandomBox box(StorageType dtype, TileShape shape) {
    const int step = is_aligned_ ? 16 : 1;
    const auto near = [&](int length) {
      return std::max(length + ((dice_.below(4) - 2) * step), step);
    };
    const int spare_rows = dice_.below(3);
    RandomInput input{.dtype = dtype,
                      .rows = near(shape.rows) + spare_rows,
                      .columns = (near(shape.columns) + step - 1) / step * step,
                      .gap = is_aligned_ ? dice_.pick({0, 16}) : dice_.pick({-1, 0, 0, 3})};
    input.values.resize(std::size_t{1} * program_.instances * input.rows * input.columns);
    for (double& value : input.values) {
      value = dice_.below((2 * greatest_input) + 1) - greatest_input;
    }
    program_.inputs.push_back(std::move(input));
    RandomBox result{.input = static_cast<int>(program_.inputs.size()) - 1,
                     .row = dice_.pick({0, 0, 0, step, -step}),
                     .column = dice_.pick({0, 0, 0, 0, step, -step}),
                     .is_common = dice_.one_in(2)};
    for (int axis = 0, count = dice_.one_in(8) ? 1 + dice_.below(2) : 0; axis < count; ++axis) {
      result.ends.push_back(dice_.below(axis == 0 ? shape.rows + 1 : shape.columns + 1));
    }
    return result;
  }

  void add(const TileStep& step, TileShape shape, StorageType dtype, double greatest) {
    program_.steps.push_back(step);
    shape_ = shape;
    dtype_ = dtype;
    greatest_ = greatest;
  }

  void wrap(StorageType dtype) {
    add({.kind = Kind::Wrap, .dtype = dtype}, shape_, dtype, greatest_input);
  }

  /// Makes the tile's dtype hold what `grown(greatest)` may come to.
  template <class Grown> double make_room(const Grown& grown) {
    if (grown(greatest_) > exact_up_to(dtype_)) {
      wrap(dice_.pick<StorageType>({f32, f32, i32, f64}));
    }
    return grown(greatest_);
  }

  void start_with_load() {
    const TileShape shape = new_shape();
    const StorageType dtype = dice_.one_in(4) ? i32 : factor_dtype();
    add({.kind = dice_.one_in(4) ? Kind::Gather : Kind::Load,
         .shape = shape,
         .number = dice_.below(3),
         .box = box(dtype, shape)},
        shape, dtype, greatest_input);
  }

  /// Gives a product its right factor: `step.number` boxes that follow one another along k.
  void add_right_factor(TileStep& step, StorageType dtype) {
    const int depth = step.depth * std::max(step.number, 1);
    step.is_transposed = dice_.one_in(3);
    step.stages = 1 + dice_.below(4);
    step.second = box(dtype, step.is_transposed ? TileShape{depth, step.shape.columns}
                                                : TileShape{step.shape.columns, depth});
  }

  void start_with_pipeline() {
    const StorageType dtype = factor_dtype();
    TileStep step{.kind = Kind::Pipeline, .shape = new_shape(), .number = dice_.below(7)};
    step.depth = is_aligned_ ? dice_.pick({32, 64}) : 1 + dice_.below(40);
    step.box = box(dtype, {step.shape.rows, std::int64_t{step.depth} * std::max(step.number, 1)});
    add_right_factor(step, dtype);
    add(step, step.shape, sum_dtype_of(dtype), 9.0 * step.depth * step.number);
  }

  void add_product(Kind kind) {
    if (shape_.columns > 256) {
      return;
    }
    wrap(factor_dtype());
    TileStep step{.kind = kind,
                  .shape = {shape_.rows, extent_beside(std::max(shape_.rows, shape_.columns))},
                  .number = kind == Kind::Dot ? 1 : dice_.below(5),
                  .depth = shape_.columns};
    add_right_factor(step, dtype_);
    add(step, step.shape, sum_dtype_of(dtype_), 9.0 * step.depth * step.number);
  }

  void add_step() {
    const Kind kind = dice_.pick({Kind::AddBox, Kind::Mask, Kind::Centre, Kind::Sum, Kind::Best,
                                  Kind::Cumsum, Kind::Carry, Kind::Transpose, Kind::Map, Kind::Loop,
                                  Kind::Share, Kind::Dot, Kind::Dot, Kind::FedDot, Kind::FedDot});
    const int axis = dice_.below(2);
    const int length = axis == 0 ? shape_.rows : shape_.columns;
    const TileShape reduced{axis == 0 ? 1 : shape_.rows, axis == 0 ? shape_.columns : 1};
    const auto add_plain = [&](int number, TileShape shape, const auto& grown) {
      const double greatest = make_room(grown);
      add({.kind = kind, .number = number}, shape, dtype_, greatest);
    };
    const auto same = [](double greatest) { return std::max(greatest, 1.0); };
    const auto summed = [&](double greatest) { return greatest * length; };
    switch (kind) {
    case Kind::AddBox: {
      const double greatest = make_room([](double old) { return old + greatest_input; });
      const TileShape shape = dice_.one_in(2) ? reduced : shape_;
      return add(
          {.kind = kind, .shape = shape, .number = dice_.below(2), .box = box(dtype_, shape)},
          shape_, dtype_, greatest);
    }
    case Kind::Mask: return add_plain(dice_.below(9) - 4, shape_, same);
    case Kind::Centre: return add_plain(axis, shape_, [](double greatest) { return 2 * greatest; });
    case Kind::Sum: return add_plain(axis, reduced, summed);
    case Kind::Best: return add({.kind = kind, .number = axis}, reduced, i32, length);
    case Kind::Cumsum: return add_plain(axis, shape_, summed);
    case Kind::Carry: return add_plain(axis, shape_, same);
    case Kind::Transpose: return add_plain(0, {shape_.columns, shape_.rows}, same);
    case Kind::Map: return add_plain(0, shape_, [&](double old) { return old + shape_.rows; });
    case Kind::Loop: return add_plain(dice_.below(4), shape_, [](double old) { return old + 3; });
    case Kind::Share: return add_plain(0, shape_, same);
    default: return add_product(kind);
    }
  }

  Dice dice_;
  /// Whether the tensors and most tiles suit vectors, TMA and the tensor cores.
  bool is_aligned_;
  int most_elements_ = 0;
  TileProgram program_;
  TileShape shape_{1};
  StorageType dtype_{};
  double greatest_ = 0;
};

} // namespace

TileProgram random_tile_program(std::uint64_t seed) { return TileProgramWriter(seed).write(); }

} // namespace kiln::test
