// The map that elementwise.py times, written as a user would write it.
#include <kiln/kiln.hpp>

namespace {

using namespace kiln;

Float gelu_of_affine(const Float& a, const Float& b, const Float& row) {
  return cast(ops::gelu((widen(a) * widen(b)) + widen(row)), a.dtype());
}

std::vector<Tensor> launch(const Stream& stream, std::span<const Tensor> operands, int /*lanes*/) {
  return ops::map_all(stream, gelu_of_affine, {operands.begin(), operands.end()},
                      {.strategy = "autotune"});
}

const ops::Registration registration{"gelu_of_affine", "gelu(a * b + row)", /*operand_count=*/3,
                                     launch};

} // namespace
