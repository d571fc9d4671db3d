// The snippets of docs/language.md, each in a kernel whose result is checked.
#include "lesson.hpp"

#include <cmath>

using namespace kiln;

// Each kernel gets x = 0, 1, ..., 7 and eight zeros in y, and has eight units in all.
constexpr int count = 8;

void variables(Scope& s, In<Float> x, Out<Float> y) {
  Var total = s.constant(0, f32);
  for (Int i : s.range(x.len())) {
    total += widen(x[i]);
  }
  Float before = total;                    // its value at this point
  Var other = total.get();                 // a second variable; a Var cannot be copied
  auto sums = vars(4, s.constant(0, f32)); // four variables, subscripted by host integers
  swap(other, sums[3]);                    // on the device

  total = 1;
  y[s.unit_pos()] = before + total + other + sums[3];
}

void control(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.unit_pos();
  Var v = s.guard(i + 1 < x.len(), s.constant(0, f32), [&] { return x[i + 1]; });

  s.if_(i < 2, [&] { v += 10; }).else_if(i < 4, [&] { v += 20; }).else_([&] { v += 30; });
  s.switch_(i).case_(0, [&] { v *= 2; }).case_({1, 2}, [&] { v *= 3; }).default_([&] { v += 1; });
  s.while_([&] { return v > 35; }, [&] { v -= 35; });
  for (Int k : s.range(0, 100, 2).unroll(4)) {
    s.if_(k > i, [&] { s.break_(); });
    v += 100;
  }
  y[i] = v;
}

void layouts(Scope& s, In<Float> x, Out<Float> y) {
  View matrix = View(x).reshape({2, 4});
  const auto skew = [](const std::vector<Int>& at) -> Coords { return {at[0], at[1] - at[0]}; };
  View skewed = matrix.through({.shape = {2, 4}, .map = skew});
  Float value = skewed.read_or(skewed.coords_of(s.unit_pos()), -1);
  y[s.unit_pos()] = value;
}

void twice(Scope& s, In<Float> x, Out<Float> y) {
  const Coords at{s.absolute_pos(Axis::Y), s.absolute_pos(Axis::X) * 4};
  View(y).write_vector(at, View(x).read_vector(at, 4, 0) * 2);
}

struct Best {
  Float value;
  Int index;
};

Best better(const Best& earlier, const Best& later) {
  return select(later.value > earlier.value, later, earlier);
}

void argmax(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.unit_pos();
  Best best = cube_reduce(Best{x[i], i}, better);
  y[i] = best.value + cast(best.index, f32);
}

void clusters(Scope& s, In<Float> x, Out<Float> y) {
  Shared<Float> mine = s.shared(f32, s.cube_dim().x);
  mine[s.unit_pos()] = x[s.absolute_pos()];
  s.cluster_barrier();
  y[s.absolute_pos()] = mine.of_cube(s.cube_pos_in_cluster() ^ 1)[s.unit_pos()];
  s.cluster_barrier();
}

void teams(Scope& s, In<Float> x, Out<Float> y) {
  const Team team(s, 4);
  const Int i = team.pos() * team.size() + team.member();
  y[i] = x[i] - team.sum(x[i]) / 4;
}

void inline_ptx(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.unit_pos();
  Float v = x[i] / 4;
  Float clamped = s.ptx(f32, {.text = "cvt.sat.f32.f32 %0, %1;", .operands = {v}, .pure = true},
                        [&] { return clamp(v, 0, 1); });
  s.assert_(clamped <= 1, "cvt.sat saturates");
  s.if_(i == 0, [&] { s.print("unit {} has {}", i, clamped); });
  y[i] = clamped;
}

struct Affine {
  Float scale;
  std::optional<In<Float>> bias;
};

void add_all(Scope& s, const std::vector<In<Float>>& terms, const Affine& affine,
             const Divisor& period, Out<Float> y) {
  Int i = s.absolute_pos();
  for (const In<Float>& term : terms) {
    y[i] += affine.scale * term[i % period];
  }
  if (affine.bias) {
    y[i] += (*affine.bias)[i];
  }
}

void scale_twice(const Stream& stream, const Grid& grid, const Tensor& y) {
  float scale = 2;
  const Kernel kernel{"scale", [&](Scope& s, Out<Float> out) { out[s.absolute_pos()] *= scale; }};
  kernel.launch(stream, grid, y); // times 2
  scale = 3;
  kernel.launch(stream, grid, y); // times 3
}

TracedFunction traced_swish() {
  return trace([](Float x) { return x / (1 + exp(-x)); }, {f32}, {.name = "swish"});
}

void activate(Scope& s, In<Float> x, Out<Float> y) {
  static const TracedFunction swish = traced_swish();
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = inline_call(s, swish, {x[i]}).front().as<Float>(); });
}

void sum_of(const Stream& stream, const Grid& grid, const std::vector<Tensor>& terms,
            const Tensor& y) {
  const ErasedKernel kernel("sum_of");
  KernelArguments arguments; // It points to the tensors, which must outlive it.
  arguments.add<Out<Float>>(y);
  for (const Tensor& term : terms) {
    arguments.add<In<Float>>(term);
  }
  kernel.launch(stream, grid, std::move(arguments), [&](Declarer& declarer) {
    const auto out = declarer.declare<Out<Float>>(y);
    std::vector<In<Float>> inputs;
    inputs.reserve(terms.size());
    for (const Tensor& term : terms) {
      inputs.push_back(declarer.declare<In<Float>>(term));
    }
    const Scope s(declarer.builder());
    for (const In<Float>& input : inputs) {
      out[s.absolute_pos()] += input[s.absolute_pos()];
    }
  });
}

Float square(Scope& s, Float x, Location at = Location::current()) {
  const Attribution attribution(s.builder(), at);
  return x * x;
}

void squares(Scope& s, In<Float> x, Out<Float> y) { y[s.unit_pos()] = square(s, x[s.unit_pos()]); }

bool passes(const Stream& stream) {
  const Tensor x = stream.upload(std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7});
  const auto holds = [&](const std::string& name, const Tensor& y,
                         const std::vector<float>& expected) {
    return lesson::expect(name, testing::all_close(stream, y, stream.upload(expected)));
  };
  const auto gives = [&](const std::string& name, auto* function,
                         const std::vector<float>& expected, const Grid& grid = Grid(1, count)) {
    const Tensor y = stream.zeros(f32, {count});
    Kernel{name, function}.launch(stream, grid, x, y);
    return holds(name, y, expected);
  };
  bool passed = gives("variables", variables, std::vector<float>(count, 57));
  passed &= gives("control", control, {122, 101, 234, 225, 301, 302, 403, 431});
  passed &= gives("layouts", layouts, {0, 1, 2, 3, -1, 4, 5, 6});
  passed &= gives("argmax", argmax, std::vector<float>(count, 14));
  passed &= gives("teams", teams, {-1.5, -0.5, 0.5, 1.5, -1.5, -0.5, 0.5, 1.5});
  passed &= gives("inline_ptx", inline_ptx, {0, 0.25, 0.5, 0.75, 1, 1, 1, 1});
  if (stream.device().target().has(Feature::Clusters)) {
    passed &= gives("clusters", clusters, {4, 5, 6, 7, 0, 1, 2, 3}, Grid(2, count / 2, 2));
  }

  const Tensor doubled = stream.zeros(f32, {count});
  const auto ragged = [](const Tensor& whole) { return whole.slice(0, 1, 7).reshape({2, 3}); };
  Kernel{"twice", twice}.launch(stream, Grid(1, {1, 2}), ragged(x), ragged(doubled));
  passed &= holds("twice", doubled, {0, 2, 4, 6, 8, 10, 12, 0});

  const Tensor y = stream.zeros(f32, {count});
  const Kernel kernel{"add_all", add_all, {.parameter_names = {"terms", "affine", "period", "y"}}};
  kernel.launch(stream, Grid(1, count), {x, x, x}, {2.0F, std::nullopt}, 3, y);
  passed &= holds("add_all", y, {0, 6, 12, 0, 6, 12, 0, 6});
  scale_twice(stream, Grid(1, count), y);
  passed &= holds("closure", y, {0, 36, 72, 0, 36, 72, 0, 36});
  sum_of(stream, Grid(1, count), {x, x}, y);
  passed &= holds("sum_of", y, {0, 38, 76, 6, 44, 82, 12, 50});
  passed &= gives("squares", squares, {0, 1, 4, 9, 16, 25, 36, 49});
  Kernel{"activate", activate}.launch(stream, Grid(1, count), x, y);
  std::vector<float> swished(count);
  for (int i = 0; i < count; ++i) {
    swished[i] = static_cast<float>(i / (1 + std::exp(-i)));
  }
  passed &= lesson::expect(
      "activate", testing::all_close(stream, y, stream.upload(swished), {.relative = 1e-6}));
  return passed;
}

int main() { return lesson::run(passes); }
