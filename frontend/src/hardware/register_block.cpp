// Each step along k reads a row of vectors and a column of words, and adds their outer product.
#include <kiln/frontend/approx.hpp>
#include <kiln/frontend/integers.hpp>
#include <kiln/frontend/register_block.hpp>

namespace kiln {

int block_registers(const Target& target) { return std::max(target.vector_registers * 3 / 4, 1); }

Number add_word_product(const Number& total, const Number& a, const Number& b) {
  if (a.dtype() != total.dtype()) {
    return approx::dot(a.as<Float>(), b.as<Float>(), total.as<Float>());
  }
  if (kind_of(total.dtype()) == Kind::Int) {
    return wrapping_add(total.as<Int>(), wrapping_multiply(a.as<Int>(), b.as<Int>()));
  }
  return total + (a * b);
}

void add_block_product(std::deque<Var<Number>>& sums, int vectors, const BlockFactor& left,
                       const BlockFactor& right, const Int& depth) {
  const Scope s(depth.value().builder());
  for (const Int word : s.range(depth)) {
    // Constant offsets come last, so that one address serves all of a factor's reads.
    const Int first_left = left.first + (word * left.step_along_k);
    const Int first_right = right.first + (word * right.step_along_k);
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Number a = left.memory.load_vector(first_left + (i / vectors * left.step), left.lanes);
      const Number b =
          right.memory.load_vector(first_right + (i % vectors * right.step), right.lanes);
      sums[i] = add_word_product(sums[i], b, a);
    }
  }
}

} // namespace kiln
