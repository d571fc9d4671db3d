// What matmul.py times. Each takes b with its rows along k, unless its name says otherwise.
#include "hopper_matmul.hpp"

namespace {

using namespace kiln;

using Operands = std::span<const Tensor>;

/// The operand as it is stored, or with its last two axes swapped.
Tensor as_stored(const Tensor& x) { return x; }
Tensor turned(const Tensor& x) { return x.rank() == 2 ? x.transpose() : x.permute({0, 2, 1}); }

/// A third operand is the bias.
ops::Registration product(const std::string& name, ops::MatmulOptions options,
                          Tensor (*first)(const Tensor&) = as_stored,
                          Tensor (*second)(const Tensor&) = turned) {
  const std::size_t operand_count = options.activation == ops::Activation::None ? 2 : 3;
  options.strategy = options.strategy.empty() ? "autotune" : options.strategy;
  return {name, "a matmul", operand_count,
          [=](const Stream& stream, Operands operands, int /*lanes*/) {
            ops::MatmulOptions whole = options;
            whole.bias = operand_count == 3 ? std::optional(operands[2]) : std::nullopt;
            return std::vector{ops::matmul(stream, first(operands[0]), second(operands[1]), whole)};
          }};
}

std::vector<Tensor> lesson_product(const Stream& stream, Operands operands, int /*lanes*/) {
  const Tensor c =
      stream.empty(operands[0].dtype(), {operands[0].shape()[0], operands[1].shape()[0]});
  hopper::matmul(stream, operands[0], operands[1], c);
  return {c};
}

const std::array matmul_rows{product("product", {}),
                             product("product_gelu", {.activation = ops::Activation::GeluTanh}),
                             product("product_tf32", {.tf32 = true}),
                             product("product_tf32x3", {.precision = ops::Precision::Tf32x3}),
                             product("product_mma", {.strategy = "mma"}),
                             product("product_mk_kn", {}, as_stored, as_stored),
                             product("product_km_nk", {}, turned, turned),
                             product("product_km_kn", {}, turned, as_stored),
                             ops::Registration{"product_lesson", "the lesson's matmul",
                                               /*operand_count=*/2, lesson_product}};

} // namespace
