// Sorts the epilogue's inputs by what they vary with.
#include "kernels/src/matmul/destination.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::detail::matmul {
namespace {

Tensor in_pairs(const Tensor& tensor) {
  return tensor.vectorized(allows_vector(tensor, 2) ? 2 : 1);
}

using TensorInput = std::pair<Spread, Tensor>;

Parameter<Epilogue>::Argument epilogue_of(const Destination& destination, const Formula& formula,
                                          const Tensor& out,
                                          const std::function<TensorInput(const Side&)>& pass) {
  std::vector<EpilogueInput> inputs;
  std::vector<Scalar> scalars;
  std::vector<Tensor> tensors;
  for (const Side& side : destination.sides) {
    if (const auto* scalar = std::get_if<Scalar>(&side.value)) {
      inputs.push_back({side.effect, Spread::HostScalar});
      scalars.push_back(*scalar);
    } else {
      const auto [spread, tensor] = pass(side);
      inputs.push_back({side.effect, spread});
      tensors.push_back(tensor);
    }
  }
  const std::vector<Divisor::Argument> inner_rows(out.shape().end() - destination.row_axes,
                                                  out.shape().end() - 1);
  return {out,
          inner_rows,
          inputs,
          scalars,
          tensors,
          formula.dtype,
          formula.handed,
          formula.activation,
          formula.function};
}

} // namespace

llvm::SmallVector<Tensor*> Destination::tensors() {
  llvm::SmallVector<Tensor*> all{&out};
  for (Side& side : sides) {
    if (auto* tensor = std::get_if<Tensor>(&side.value)) {
      all.push_back(tensor);
    }
  }
  return all;
}

Spread Destination::spread_of(const Side& side) const {
  const auto* tensor = std::get_if<Tensor>(&side.value);
  if (tensor == nullptr) {
    return Spread::HostScalar;
  }
  const Dims& strides = tensor->strides();
  const bool by_row = std::any_of(strides.end() - 1 - row_axes, strides.end() - 1,
                                  [](std::int64_t stride) { return stride != 0; });
  const bool by_column = strides[-1] != 0;
  if ((by_row && by_column) || may_overlap(*tensor, out)) {
    return Spread::Elements;
  }
  if (by_row || by_column) {
    return by_row ? Spread::Rows : Spread::Columns;
  }
  return Spread::Batches;
}

int Destination::traded_run() const {
  constexpr int longest = 8;
  const bool reads_out = std::ranges::any_of(sides, [&](const Side& side) {
    const auto* tensor = std::get_if<Tensor>(&side.value);
    return tensor != nullptr && may_overlap(*tensor, out);
  });
  return reads_out ? 2 : std::min(lanes_in_piece(out.dtype()), longest);
}

std::int64_t Destination::staged_bytes(int columns) const {
  std::int64_t bytes = 0;
  for (const Side& side : sides) {
    if (spread_of(side) == Spread::Columns) {
      const StorageType own = std::get<Tensor>(side.value).dtype();
      bytes +=
          columns * static_cast<std::int64_t>(size_of(staged_dtype(side.effect, own, computed)));
    }
  }
  return bytes;
}

Parameter<Epilogue>::Argument Destination::epilogue(const Formula& formula, int run) const {
  const Tensor in_runs = allows_vector(out, run) ? out.vectorized(run) : in_pairs(out);
  return epilogue_of(*this, formula, in_runs, [&](const Side& side) -> TensorInput {
    const Spread spread = spread_of(side);
    const auto& tensor = std::get<Tensor>(side.value);
    return {spread,
            spread == Spread::Elements || spread == Spread::Columns ? in_pairs(tensor) : tensor};
  });
}

Parameter<Epilogue>::Argument Destination::general_epilogue(const Formula& formula) const {
  return epilogue_of(*this, formula, out, [](const Side& side) -> TensorInput {
    return {Spread::Elements, std::get<Tensor>(side.value)};
  });
}

} // namespace kiln::detail::matmul
