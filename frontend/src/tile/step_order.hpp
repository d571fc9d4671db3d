// Reads a pipeline's step after it has been expanded, to find where its signals go.
#pragma once

#include "frontend/src/tile/analysis.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

/// The current block, from a position on.
class StepCode {
public:
  StepCode(Expansion& expansion, std::size_t first) : expansion_(expansion), first_(first) {}

  /// Whether it does nothing but start products of shared tiles and wait for them.
  [[nodiscard]] bool has_only_products() const;
  /// For such a step: takes out its waits. It gives one wait for all its accumulators, which is in
  /// no block, and whose `pending` is the step's number of products.
  Instruction take_waits();

  /// The position from which no instruction of the step, nor a product in flight, reads the array.
  [[nodiscard]] std::size_t end_of_use(ValueId array) const;

  /// The positions before the step's first product and before its first wait, if it has several
  /// products, and other work that another warpgroup's products could overlap.
  [[nodiscard]] std::optional<std::pair<std::size_t, std::size_t>> products_to_alternate() const;

  /// A position for each of some asynchronous copies, which spreads them among the step's `mma`s.
  [[nodiscard]] std::vector<std::size_t> places_for_copies(std::size_t count) const;

private:
  [[nodiscard]] Block instructions() const;
  [[nodiscard]] std::size_t position_of(Op op) const;

  Expansion& expansion_;
  std::size_t first_;
};

/// Puts what `append` adds to the current block at an earlier position.
void insert_at(Expansion& expansion, std::size_t position, llvm::function_ref<void()> append);

} // namespace kiln::detail
