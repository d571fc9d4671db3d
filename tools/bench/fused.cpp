// What fused.py times, written as a user would write it.
#include <kiln/kiln.hpp>

namespace {

using namespace kiln;

Float gelu_of_affine(const Float& a, const Float& b, const Float& row) {
  return cast(ops::gelu((widen(a) * widen(b)) + widen(row)), a.dtype());
}

std::vector<Tensor> map_gelu(const Stream& stream, std::span<const Tensor> operands,
                             int /*lanes*/) {
  return ops::map_all(stream, gelu_of_affine, {operands.begin(), operands.end()},
                      {.strategy = "autotune"});
}

std::vector<Tensor> sum_squares(const Stream& stream, std::span<const Tensor> operands,
                                int /*lanes*/) {
  const FusedArgs squares{.inputs = {operands[0], operands[1]},
                          .read = [](const Float& a, const Float& b) { return (a - b) * (a - b); }};
  return {
      ops::reduce(stream, ReduceOp::Sum, squares, {.strategy = KernelReduceStrategy::Autotune()})};
}

const ops::Registration gelu_row{"gelu_of_affine", "gelu(a * b + row)", /*operand_count=*/3,
                                 map_gelu};
const ops::Registration distance_row{"squared_distance", "sum((a - b)^2)", /*operand_count=*/2,
                                     sum_squares};

} // namespace
