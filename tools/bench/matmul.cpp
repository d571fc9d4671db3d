// What matmul.py times beside the library: the Hopper lesson. It takes b with its rows along k.
#include "hopper_matmul.hpp"

namespace {

using namespace kiln;

std::vector<Tensor> lesson_product(const Stream& stream, std::span<const Tensor> operands,
                                   int /*lanes*/) {
  const Tensor c =
      stream.empty(operands[0].dtype(), {operands[0].shape()[0], operands[1].shape()[0]});
  hopper::matmul(stream, operands[0], operands[1], c);
  return {c};
}

const ops::Registration lesson_row{"product_lesson", "the lesson's matmul", /*operand_count=*/2,
                                   lesson_product};

} // namespace
