// Fuses elementwise work with ops::map: from a lambda, and from a program's own expression graph.
#include "lesson.hpp"

using namespace kiln;

namespace {

bool fuses_a_lambda(const Stream& stream) {
  const Tensor a = stream.upload_as(std::vector<float>{1, 2, 3, 4, 5, 6}, bf16, {2, 3});
  const Tensor row = stream.upload(std::vector<float>{10, 20, 30});

  const auto affine = [](Float x, Float scale, Float bias) {
    return cast(ops::gelu(widen(x) * scale + bias), x.dtype());
  };
  const Tensor y = ops::map(stream, affine, {a, 2.0F, row});

  // From 10 up, gelu is the identity in f32.
  return stream.download_as<float>(y) == std::vector<float>{12, 24, 36, 18, 30, 42};
}

/// An operation on two earlier values, of which the first are the operands.
struct Node {
  ir::Op op;
  std::size_t left;
  std::size_t right;
};

bool fuses_a_graph(const Stream& stream) {
  const Tensor a = stream.upload(std::vector<int>{1, 2, 3, 4}, {2, 2});
  const std::vector<Node> graph{{ir::Op::Add, 0, 1}, {ir::Op::Multiply, 2, 2}};

  const Elementwise function = [&](Scope& s, const std::vector<Number>& operands) {
    std::vector<Number> values = operands;
    for (const Node& node : graph) {
      values.emplace_back(
          s.builder().append(node.op, {values[node.left].value(), values[node.right].value()}));
    }
    return std::vector{values.back()};
  };
  const Tensor y = ops::map(stream, function, {a, a.transpose()});

  const TracedFunction kept = trace(function, {i32, i32}, {.name = "graph7"});
  const Tensor z = ops::map(stream, kept, {a, a}); // The kernel is "map_graph7".

  return stream.download<int>(y) == std::vector{4, 25, 25, 64} &&
         stream.download<int>(z) == std::vector{4, 16, 36, 64};
}

} // namespace

int main() {
  return lesson::run(
      [](const Stream& stream) { return fuses_a_lambda(stream) && fuses_a_graph(stream); });
}
