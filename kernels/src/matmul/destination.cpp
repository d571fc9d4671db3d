// Sorts the epilogue's inputs by what they vary with.
#include "kernels/src/matmul/destination.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::detail::matmul {
namespace {

Tensor in_pairs(const Tensor& tensor) {
  return tensor.vectorized(allows_vector(tensor, 2) ? 2 : 1);
}

using TensorInput = std::pair<VariesWith, Tensor>;

Parameter<Epilogue>::Argument
epilogue_of(const Destination& destination, const EpilogueSpec& spec, const Tensor& out,
            MatrixOrder sums, const std::function<TensorInput(const EpilogueOperand&)>& pass) {
  std::vector<EpilogueInput> inputs;
  std::vector<Scalar> scalars;
  std::vector<Tensor> tensors;
  for (const EpilogueOperand& operand : destination.epilogue_operands) {
    if (const auto* scalar = std::get_if<Scalar>(&operand.value)) {
      inputs.push_back({operand.role, VariesWith::HostScalar});
      scalars.push_back(*scalar);
    } else {
      const auto [varies_with, tensor] = pass(operand);
      inputs.push_back({operand.role, varies_with});
      tensors.push_back(tensor);
    }
  }
  const std::vector<Divisor::Argument> inner_rows(out.shape().end() - destination.row_axes,
                                                  out.shape().end() - 1);
  constexpr std::size_t streamed_bytes = 32 << 20;
  return {out,
          out.size() * size_of(out.dtype()) >= streamed_bytes,
          inner_rows,
          inputs,
          scalars,
          tensors,
          spec.dtype,
          spec.result_dtype,
          spec.activation,
          spec.function,
          sums};
}

} // namespace

llvm::SmallVector<Tensor*> Destination::tensors() {
  llvm::SmallVector<Tensor*> all{&out};
  for (EpilogueOperand& operand : epilogue_operands) {
    if (auto* tensor = std::get_if<Tensor>(&operand.value)) {
      all.push_back(tensor);
    }
  }
  return all;
}

VariesWith Destination::variation_of(const EpilogueOperand& operand) const {
  const auto* tensor = std::get_if<Tensor>(&operand.value);
  if (tensor == nullptr) {
    return VariesWith::HostScalar;
  }
  const Dims& strides = tensor->strides();
  const bool by_row = (operand.has_rows && out.shape(-2) == 1) ||
                      std::any_of(strides.end() - 1 - row_axes, strides.end() - 1,
                                  [](std::int64_t stride) { return stride != 0; });
  const bool by_column = strides[-1] != 0;
  if ((by_row && by_column) || may_overlap(*tensor, out)) {
    return VariesWith::Elements;
  }
  if (by_row || by_column) {
    return by_row ? VariesWith::Rows : VariesWith::Columns;
  }
  return VariesWith::Batches;
}

int Destination::traded_run() const {
  constexpr int longest = 8;
  const bool reads_out =
      std::ranges::any_of(epilogue_operands, [&](const EpilogueOperand& operand) {
        const auto* tensor = std::get_if<Tensor>(&operand.value);
        return tensor != nullptr && may_overlap(*tensor, out);
      });
  return reads_out ? 2 : std::min(lanes_in_piece(out.dtype()), longest);
}

bool Destination::takes_transposed_sums() const {
  const auto is_whole = [&](const EpilogueOperand& operand) {
    return variation_of(operand) == VariesWith::Elements;
  };
  return row_axes == 1 && size_of(out.dtype()) == 2 && allows_tma_store(out) &&
         std::ranges::none_of(epilogue_operands, is_whole);
}

std::int64_t Destination::staged_bytes(int columns) const {
  std::int64_t bytes = 0;
  for (const EpilogueOperand& operand : epilogue_operands) {
    if (variation_of(operand) == VariesWith::Columns) {
      const StorageType own = std::get<Tensor>(operand.value).dtype();
      bytes += bytes_of(columns, staged_dtype(operand.role, own, computed));
    }
  }
  return bytes;
}

Parameter<Epilogue>::Argument Destination::epilogue(const EpilogueSpec& spec, int run,
                                                    MatrixOrder sums) const {
  const Tensor in_runs = allows_vector(out, run) ? out.vectorized(run) : in_pairs(out);
  return epilogue_of(
      *this, spec, in_runs, sums, [&](const EpilogueOperand& operand) -> TensorInput {
        const VariesWith varies_with = variation_of(operand);
        const auto& tensor = std::get<Tensor>(operand.value);
        // Tiles take every output that has no vectors of 16 bytes with one kernel.
        const bool has_pairs = sums == MatrixOrder::RowMajor &&
                               (run > 1 || allows_vector(out, lanes_in_piece(out.dtype())));
        return {varies_with, has_pairs && (varies_with == VariesWith::Elements ||
                                           varies_with == VariesWith::Columns)
                                 ? in_pairs(tensor)
                                 : tensor};
      });
}

Parameter<Epilogue>::Argument Destination::general_epilogue(const EpilogueSpec& spec) const {
  return epilogue_of(*this, spec, out, MatrixOrder::RowMajor,
                     [](const EpilogueOperand& operand) -> TensorInput {
                       return {VariesWith::Elements, std::get<Tensor>(operand.value)};
                     });
}

Parameter<Epilogue>::Argument plain_epilogue(const Tensor& out, MatrixOrder sums) {
  return {out, false, {}, {}, {}, {}, out.dtype(), out.dtype(), ops::Activation::None, {}, sums};
}

} // namespace kiln::detail::matmul
