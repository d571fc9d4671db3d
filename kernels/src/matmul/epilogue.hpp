// What happens to the sums on their way to the output. It works on pairs of neighbours in a row.
#pragma once

#include "kernels/src/map/keyed_function.hpp"
#include "kernels/src/matmul/schedule.hpp"

#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/bias_tiling_layout.hpp>

namespace kiln::detail::matmul {

/// What an input does to the value so far.
enum class InputRole : std::uint8_t {
  Scale,
  Weight, ///< The input multiplies the `Shift` that follows it.
  Shift,
  Argument, ///< The input goes to the user's function.
};

/// What an input varies with.
enum class VariesWith : std::uint8_t { HostScalar, Batches, Rows, Columns, Elements };

struct EpilogueInput {
  InputRole role;
  VariesWith varies_with;
};

/// The dtype of the stage that holds an input which varies only with the column.
inline StorageType staged_dtype(InputRole role, StorageType own, StorageType computed) {
  // An i32 bias that is staged as i64 would take the room of a whole stage of the factors.
  return role == InputRole::Argument || (own == i32 && computed == i64) ? own : computed;
}

/// A kernel's parameter. Its tensors have the output's shape. Their vectors have 1 or 2 lanes, and
/// the output's up to 8.
struct Epilogue {
  Out<Number> out;
  /// Whether it would leave L2 before the next kernel reads it, and so would only push out
  /// operands.
  Bool is_streamed;
  /// Where the rows count through several axes, the extents of all but the outermost.
  std::vector<Divisor> inner_rows;
  /// Each takes the next of the scalars or of the tensors.
  std::vector<EpilogueInput> inputs;
  std::vector<Number> scalars;
  std::vector<In<Number>> tensors;
  /// The dtype in which the scales, the shifts and the activation are computed.
  StorageType dtype;
  /// The dtype of the activation's result, which the function gets if there is one. If it is an
  /// i32 that was computed in i64, a result that does not fit is a fault.
  StorageType result_dtype;
  ops::Activation activation;
  std::optional<KeyedFunction> function;
  /// If column-major, the sums come transposed, and each pair lies in one column. No input then has
  /// vectors, or varies with both the row and the column.
  MatrixOrder sums_order;
};

/// The epilogue of one tile. Coordinates are within the tile.
///
/// The bias, and any other input that varies only with the column, passes through a bias stage.
class TileEpilogue {
public:
  /// Starts to load the staged inputs.
  TileEpilogue(Scope& s, const Epilogue& epilogue, const Work& work, TileShape shape);

  [[nodiscard]] bool has_stages() const { return !readers_.empty(); }
  /// Barriers must stand between the last tile's `finish`, this, and this tile's.
  void fill_stages() const;

  /// A pair of each input that varies with both the row and the column, such as a residual.
  using Pairs = std::vector<Number>;
  [[nodiscard]] Pairs read_pairs(const Int& row, const Int& column) const;
  /// The registers that the `Pairs` take.
  [[nodiscard]] int pair_registers() const;

  /// The pair as it is to be stored. It calls `read_pairs`, unless it is given the result.
  [[nodiscard]] Number finish(const Number& sums, const Int& row, const Int& column,
                              const Pairs& read_ahead = {}) const;
  /// The fewest finished values that `store` takes: a pair, or one of the output's vectors.
  [[nodiscard]] int run_length() const { return std::max(epilogue_.out.vector_size(), 2); }
  /// Stores the part of a run that is inside the output.
  void store(const Number& run, const Int& row, const Int& column) const;
  /// Finishes and stores some sums, whose count is a multiple of `run_length`.
  void write(const Number& sums, const Int& row, const Int& column) const;

  /// Starts to load the `Pairs` for a whole tile, in its layout.
  [[nodiscard]] std::vector<Tile> read_tiles(const Tile& like) const;
  /// Fills the stages, and finishes and stores a whole tile. It reads the `Pairs`, unless it is
  /// given what `read_tiles` gave.
  void write(const Tile& sums, const std::vector<Tile>& read_ahead) const;

  /// The extents of the whole output.
  [[nodiscard]] Int rows() const { return out_.rows(); }
  [[nodiscard]] Int columns() const { return epilogue_.out.shape(-1); }

private:
  [[nodiscard]] bool is_transposed() const {
    return epilogue_.sums_order == MatrixOrder::ColumnMajor;
  }
  /// Whether a lane of a pair is inside the output.
  [[nodiscard]] Bool has_lane(const Int& row, const Int& column, int k) const;
  /// A run of any even length, with a run of each of the `Pairs` if there are any.
  [[nodiscard]] Number finish_run(std::span<const Number> runs, const Int& row,
                                  const Int& column) const;
  /// One value for each input.
  [[nodiscard]] std::vector<Number> read_inputs(const Int& row, const Int& column,
                                                const Pairs& pairs) const;
  /// Makes it a fault that a lane of the pair is inside the output, and does not fit
  /// `result_dtype`.
  void check_narrowing(const Bool& fits, const Int& row, const Int& column) const;
  /// The user's function sees no padding, on which it might divide by zero or fail an assertion.
  [[nodiscard]] Number apply(const KeyedFunction& function, const std::vector<Number>& operands,
                             const Int& row, const Int& column) const;

  Scope& s_;
  const Epilogue& epilogue_;
  Work work_;
  Matrix out_;
  std::vector<Matrix> matrices_;
  /// Which of the tensors are read in pairs.
  std::vector<std::size_t> paired_;
  /// A reader and a tile for each input that is staged.
  std::vector<BiasReader> readers_;
  std::vector<StridedTile> staged_;
};

inline bool is_byte(StorageType dtype) { return dtype == i8 || dtype == u8; }

} // namespace kiln::detail::matmul
