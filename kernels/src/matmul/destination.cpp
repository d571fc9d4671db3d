// Checks the options of a product, and turns them into its kernel's epilogue.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/matmul/problem.hpp"

#include <kiln/kernels/map.hpp>
#include <kiln/runtime/layout.hpp>

#include <cmath>

namespace kiln::detail::matmul {
namespace {

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;

[[noreturn]] void refuse_among_integers(std::string_view subject) {
  throw_error(
      bad_argument,
      "a matmul of integers computes in integers, so it cannot take {}; give it a scale, and it "
      "computes in floats",
      subject);
}

bool has_integers_only(StorageType factors, const ops::MatmulOptions& options) {
  return is_byte(factors) && options.scales.empty();
}

/// Whether the scales, the addend or the bias have one of these dtypes.
bool has_operand_of(const ops::MatmulOptions& options, std::initializer_list<StorageType> dtypes) {
  const auto is_listed = [&](const std::optional<Tensor>& operand) {
    return operand && std::ranges::count(dtypes, operand->dtype()) > 0;
  };
  return is_listed(options.bias) || (is_listed(options.addend) && options.beta != 0.0) ||
         std::ranges::any_of(options.scales, is_listed);
}

/// The greatest magnitude that an integer epilogue can reach, counting only the operands of fewer
/// than `bytes` bytes. An addend that `beta` enlarges counts unless it has 64 bits.
double greatest_value(double greatest_sum, const ops::MatmulOptions& options, std::size_t bytes) {
  const auto greatest_term = [&](const std::optional<Tensor>& operand, double weight) {
    if (!operand || size_of(operand->dtype()) >= (weight > 1 ? sizeof(std::int64_t) : bytes)) {
      return 0.0;
    }
    const double count = std::ldexp(1.0, 8 * static_cast<int>(size_of(operand->dtype())));
    return weight * (has_sign(operand->dtype()) ? count / 2 : count - 1);
  };
  return (greatest_sum * std::abs(options.alpha)) + greatest_term(options.bias, 1) +
         greatest_term(options.addend, std::abs(options.beta.value_or(1)));
}

bool may_outgrow_i64(double greatest_sum, const ops::MatmulOptions& options) {
  return greatest_value(greatest_sum, options, sizeof(std::int64_t)) >= 0x1p63;
}

/// What the sums and the operands need, whatever the output. An i32 operand alone does not
/// widen that, though it can overflow any sum: the epilogue checks the result instead.
StorageType natural_dtype_of(StorageType factors, double greatest_sum,
                             const ops::MatmulOptions& options) {
  if (!has_integers_only(factors, options)) {
    return factors == f64 ? f64 : f32;
  }
  const bool is_wide = has_operand_of(options, {i64, u64, f64, u32}) ||
                       greatest_value(greatest_sum, options, sizeof(std::int32_t)) > INT32_MAX;
  return is_wide ? i64 : i32;
}

/// The narrowest dtype that loses nothing of the sums, of the operands, or of what `wanted` can
/// hold. Only a caller who wants i32 gets sums that wrap.
StorageType epilogue_dtype(StorageType factors, double greatest_sum,
                           const ops::MatmulOptions& options, std::optional<StorageType> wanted) {
  const bool has_wide_operand = has_operand_of(options, {i64, u64, f64});
  if (!has_integers_only(factors, options)) {
    const bool needs_f64 =
        factors == f64 || has_wide_operand || size_of(wanted.value_or(f32)) == 8 ||
        !is_in_range_of_f32(options.alpha) || !is_in_range_of_f32(options.beta.value_or(1));
    return needs_f64 ? f64 : f32;
  }
  const StorageType out = wanted.value_or(i32);
  if (kind_of(out) == Kind::Float) {
    return has_wide_operand || may_outgrow_i64(greatest_sum, options) ? StorageType{f64} : i64;
  }
  const bool exceeds_i32 =
      size_of(out) == 8 || out == u32 ||
      (wanted != i32 && greatest_value(greatest_sum, options, sizeof(std::int64_t)) > INT32_MAX);
  return exceeds_i32 || has_wide_operand || has_operand_of(options, {u32}) ? i64 : i32;
}

/// Gathers the operands of one epilogue.
struct OperandList {
  void add(InputRole role, std::string_view name, double number) const {
    if (is_integral && (number != std::trunc(number) || std::abs(number) > INT32_MAX)) {
      refuse_among_integers(fmt::format("{} for {}", number, name));
    }
    spec.operands.push_back({role, Scalar(number).cast(spec.dtype)});
  }

  void add(InputRole role, std::string_view name, const Tensor& tensor) const {
    const Dims& shape = spec.shape;
    bool fits = tensor.rank() <= shape.size();
    for (int axis = -tensor.rank(); fits && axis < 0; ++axis) {
      fits = tensor.shape()[axis] == 1 || tensor.shape()[axis] == shape[axis];
    }
    if (!fits) {
      throw_error(bad_argument,
                  "{} of {}, {}, does not broadcast to the result's {}; make each extent that or 1",
                  name, spec.labels.operation, describe(tensor), to_string(shape));
    }
    const bool exceeds_integers =
        kind_of(tensor.dtype()) == Kind::Float || (tensor.dtype() == u64 && spec.dtype != f64);
    if (role != InputRole::Argument && is_integral && exceeds_integers) {
      refuse_among_integers(fmt::format("{} as {}", describe(tensor), name));
    }
    spec.operands.push_back(
        {role, tensor.broadcast_to(shape), tensor.rank() >= 2 && tensor.shape(-2) == shape[-2]});
  }

  EpilogueSpec& spec;
  bool is_integral;
};

void list_operands(const OperandList& list, const ops::MatmulOptions& options) {
  const ErrorLabels& labels = list.spec.labels;
  list.add(InputRole::Scale, "alpha", options.alpha);
  for (const Tensor& scale : options.scales) {
    list.add(InputRole::Scale, "a scale", scale);
  }
  if (const double beta = options.beta.value_or(options.addend ? 1 : 0); beta != 0) {
    if (!options.addend) {
      throw_error(bad_argument,
                  "{} has a beta of {} and no {}; give it one, which may be the output",
                  labels.operation, beta, labels.addend);
    }
    list.add(InputRole::Weight, "beta", beta);
    list.add(InputRole::Shift, fmt::format("the {}", labels.addend), *options.addend);
  }
  if (options.bias) {
    list.add(InputRole::Shift, "the bias", *options.bias);
    list.spec.operands.back().has_rows = false;
  }
  for (const TensorOrScalar& operand : options.operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      list.add(InputRole::Argument, "an operand", *tensor);
    } else {
      list.spec.operands.push_back({InputRole::Argument, operand});
    }
  }
}

StorageType default_out_dtype(StorageType factors, double greatest_sum,
                              const ops::MatmulOptions& options) {
  if (is_fp8(factors)) {
    return bf16;
  }
  return is_byte(factors) ? natural_dtype_of(factors, greatest_sum, options) : factors;
}

/// In vectors of a whole run, or else in pairs, as far as its layout allows.
Tensor in_runs(const Tensor& tensor, int run) {
  const int fewer = allows_vector(tensor, 2) ? 2 : 1;
  return tensor.vectorized(run == 1 || allows_vector(tensor, run) ? run : fewer);
}

} // namespace

EpilogueSpec::EpilogueSpec(const Target& target, const ErrorLabels& error_labels,
                           StorageType factors, const Dims& result_shape,
                           const ops::MatmulOptions& options, std::optional<StorageType> given,
                           double greatest_sum)
    : labels(error_labels), shape(result_shape),
      out_dtype(options.out_dtype.value_or(default_out_dtype(factors, greatest_sum, options))),
      is_out_dtype_forced(options.out_dtype.has_value()), activation(options.activation) {
  // A function's operand keeps its dtype whatever the function's result is written to.
  const std::optional<StorageType> asked = given ? given : options.out_dtype;
  const bool is_integral = has_integers_only(factors, options);
  const bool is_natural = options.function || (is_integral && !asked);
  const std::optional wanted = is_natural ? std::nullopt : std::optional(asked.value_or(out_dtype));
  dtype = epilogue_dtype(factors, greatest_sum, options, wanted);
  result_dtype = is_natural ? natural_dtype_of(factors, greatest_sum, options) : dtype;
  // Products of f16 or fp8 are exact in f32, and no sum of them leaves its range.
  sums_in_f64 = is_byte(factors)
                    ? result_dtype != i32 && greatest_sum > INT32_MAX
                    : (factors == f32 || factors == bf16) && size_of(wanted.value_or(f32)) == 8;

  if (is_integral && activation != ops::Activation::None && activation != ops::Activation::Relu) {
    refuse_among_integers("an activation other than relu");
  }
  list_operands({*this, is_integral}, options);
  if (dtype == i64 && wanted != i32 && may_outgrow_i64(greatest_sum, options)) {
    throw_error(
        bad_argument,
        "with an alpha of {} and a beta of {}, this matmul of integers could overflow i64; give "
        "it a scale or a float output, and it computes in floats",
        options.alpha, options.beta.value_or(options.addend ? 1 : 0));
  }
  if (!options.function) {
    if (!options.operands.empty()) {
      throw_error(bad_argument, "{} has operands for a function, and no function; give it one",
                  labels.operation);
    }
    return;
  }
  std::vector<StorageType> dtypes = dtypes_of(options.operands);
  dtypes.insert(dtypes.begin(), result_dtype);
  const std::vector<StorageType>& results =
      function.emplace(*options.function, dtypes, 2, target).result_dtypes();
  if (results.size() != 1) {
    throw_error(bad_argument, "the function of a {} gives {} results; have it give one",
                labels.operation, results.size());
  }
  out_dtype = options.out_dtype.value_or(results.front());
}

Tensor EpilogueSpec::multiplied(const Stream* stream, const Tensor& factor) const {
  if (!sums_in_f64) {
    return factor;
  }
  return stream != nullptr ? ops::cast(*stream, factor, f64)
                           : Tensor::placeholder(f64, factor.shape());
}

void EpilogueSpec::check_output(const Tensor& out, const Tensor& a, const Tensor& b) const {
  const std::string_view operation = labels.operation;
  const StorageType given = out.dtype();
  if (is_out_dtype_forced && given != out_dtype) {
    throw_error(bad_argument, "{} cannot write {} to {}; leave out_dtype out", operation,
                name_of(out_dtype), describe(out));
  }
  std::vector<TensorOrScalar> values(operands.size(), Scalar(0));
  std::ranges::transform(operands, values.begin(), &EpilogueOperand::value);
  ops::check_like_results(operation, std::array{Tensor::placeholder(given, shape)}, {&out, 1});
  ops::check_overlap(operation, tensors_among(values), {&out, 1}, ops::InPlace::Allowed);
  for (const auto& [name, factor] : {std::pair{labels.factors[0], &a}, {labels.factors[1], &b}}) {
    if (may_share_elements(out, *factor)) {
      throw_error(bad_argument, "the output of {}, {}, overlaps its {} {}; write to another tensor",
                  operation, describe(out), name, describe(*factor));
    }
  }
}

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

EpilogueArgument Destination::epilogue(const EpilogueSpec& spec, std::optional<int> run,
                                       MatrixOrder sums) const {
  // Tiles take every output that has no vectors of 16 bytes with one kernel.
  const bool has_pairs = run && sums == MatrixOrder::RowMajor &&
                         (run > 1 || allows_vector(out, lanes_in_piece(out.dtype())));
  std::vector<EpilogueInput> inputs;
  std::vector<Scalar> scalars;
  std::vector<Tensor> tensors;
  for (const EpilogueOperand& operand : epilogue_operands) {
    const auto* tensor = std::get_if<Tensor>(&operand.value);
    const VariesWith with = run || tensor == nullptr ? variation_of(operand) : VariesWith::Elements;
    inputs.push_back({operand.role, with});
    if (tensor == nullptr) {
      scalars.push_back(std::get<Scalar>(operand.value));
    } else {
      const bool has_columns = with == VariesWith::Elements || with == VariesWith::Columns;
      tensors.push_back(in_runs(*tensor, has_pairs && has_columns ? 2 : 1));
    }
  }
  constexpr std::size_t streamed_bytes = 32 << 20;
  const bool is_streamed = out.size() * size_of(out.dtype()) >= streamed_bytes;
  const Tensor stored = in_runs(out, run.value_or(1));
  const std::vector<Divisor::Argument> inner_rows(out.shape().end() - row_axes,
                                                  out.shape().end() - 1);
  return {stored,     is_streamed,       inner_rows,      inputs,        scalars, tensors,
          spec.dtype, spec.result_dtype, spec.activation, spec.function, sums};
}

} // namespace kiln::detail::matmul
