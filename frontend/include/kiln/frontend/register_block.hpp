// The inner loop of a product on the CPU: a block of sums that stays in the vector registers.
//
// A *word* is what one multiplication takes of a factor: a number in the dtype of the sums, or for
// `approx::dot` two neighbours along k of bf16.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/var.hpp>

namespace kiln {

/// Where the unit's words of one factor lie in a shared array.
struct BlockFactor {
  Shared<Number> memory;
  Int first;
  /// The elements of one read: a word, or in the right factor the words of a vector.
  int lanes = 1;
  /// The distance to the block's next row, or in the right factor to its next vector.
  int step = 0;
  /// The distance to the next word along k.
  int step_along_k = 0;
};

/// The registers that a block's sums may take, which leaves room for the factors.
KILN_API int block_registers(const Target& target);

/// `total` plus the product of two words. Integers wrap.
KILN_API Number add_word_product(const Number& total, const Number& a, const Number& b);

/// Adds the products of `depth` words along k to `sums`, which has `vectors` in each row.
KILN_API void add_block_product(std::deque<Var<Number>>& sums, int vectors, const BlockFactor& left,
                                const BlockFactor& right, const Int& depth);

} // namespace kiln
