// What tiles.py times: the three lessons on tiles, as they stand in the manual.
#include "tile_attention.hpp"
#include "tile_matmul.hpp"
#include "tile_softmax.hpp"

namespace {

using namespace kiln;

using Inputs = std::span<const Tensor>;

std::vector<Tensor> lesson_softmax(const Stream& stream, Inputs inputs, int /*lanes*/) {
  const Tensor y = stream.empty_like(inputs[0]);
  tile_softmax::softmax(stream, inputs[0], y);
  return {y};
}

std::vector<Tensor> lesson_matmul(const Stream& stream, Inputs inputs, int /*lanes*/) {
  const Tensor c = stream.empty(inputs[0].dtype(), {inputs[0].shape(0), inputs[1].shape(0)});
  tile_matmul::matmul(stream, inputs[0], inputs[1], c);
  return {c};
}

std::vector<Tensor> lesson_attention(const Stream& stream, Inputs inputs, int /*lanes*/) {
  const Tensor o = stream.empty_like(inputs[0]);
  tile_attention::attention(stream, inputs[0], inputs[1], inputs[2], o);
  return {o};
}

const std::array tile_rows{
    ops::Registration{"tile_softmax", "a lesson", /*operand_count=*/1, lesson_softmax},
    ops::Registration{"tile_matmul", "a lesson", /*operand_count=*/2, lesson_matmul},
    ops::Registration{"tile_attention", "a lesson", /*operand_count=*/3, lesson_attention}};

} // namespace
