// What happens to the sums on their way to the output. It works on pairs of neighbours in a row.
#pragma once

#include "kernels/src/elementwise/keyed_function.hpp"
#include "kernels/src/matmul/matrix.hpp"

#include <kiln/kernels/activation.hpp>

namespace kiln::detail::matmul {

/// What an input does to the value so far.
enum class Effect : std::uint8_t {
  Scale,
  Weight, ///< It multiplies the `Shift` that follows it.
  Shift,
  Argument, ///< It goes to the user's function.
};

/// What an input varies with.
enum class Spread : std::uint8_t { HostScalar, Batches, Rows, Columns, Elements };

struct EpilogueInput {
  Effect effect;
  Spread spread;
};

/// A kernel's parameter. Its tensors have the output's shape. Their vectors have 1 or 2 lanes, and
/// the output's up to 8.
struct Epilogue {
  Out<Number> out;
  /// Each takes the next of the scalars or of the tensors.
  std::vector<EpilogueInput> inputs;
  std::vector<Number> scalars;
  std::vector<In<Number>> tensors;
  /// In which the scales, the shifts and the activation are computed.
  StorageType dtype;
  ops::Activation activation;
  std::optional<KeyedFunction> function;
};

/// The epilogue of one tile. Coordinates are within the tile.
class TileEpilogue {
public:
  TileEpilogue(Scope& s, const Epilogue& epilogue, const Work& work);

  /// The inputs that vary only with the column, for the pair that starts at this one. Its halves
  /// are apart, since joining them would wait for the loads.
  [[nodiscard]] std::vector<std::vector<Number>> read_columns(const Int& column) const;
  /// From now on, it takes those from these arrays, which have the tile's pairs from `start`.
  void use_columns(std::vector<Shared<Number>> staged, const Int& start) {
    staged_ = std::move(staged);
    staged_start_.emplace(start);
  }

  /// The pair as it is to be stored.
  [[nodiscard]] Number finish(const Number& sums, const Int& row, const Int& column) const;
  /// The fewest finished values that `store` takes: a pair, or one of the output's vectors.
  [[nodiscard]] int run_length() const { return std::max(epilogue_.out.vector_size(), 2); }
  /// Stores what is inside the output of so many.
  void store(const Number& run, const Int& row, const Int& column) const;
  /// Both steps, where that is a pair.
  void write(const Number& sums, const Int& row, const Int& column) const {
    store(finish(sums, row, column), row, column);
  }

private:
  /// From one of the tensors.
  [[nodiscard]] Number read(std::size_t tensor, Spread spread, const Int& row,
                            const Int& column) const;
  [[nodiscard]] Number read_column(std::size_t tensor, const Int& column) const;
  /// One value for each input.
  [[nodiscard]] std::vector<Number> read_inputs(const Int& row, const Int& column) const;
  /// The user's function sees no padding, on which it might divide by zero or fail an assertion.
  [[nodiscard]] Number apply(const KeyedFunction& function, const std::vector<Number>& operands,
                             const Int& row, const Int& column) const;

  Scope& s_;
  const Epilogue& epilogue_;
  Work work_;
  Matrix out_;
  std::vector<Matrix> matrices_;
  std::vector<Shared<Number>> staged_;
  std::optional<Int> staged_start_;
};

} // namespace kiln::detail::matmul
