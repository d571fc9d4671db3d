// Checks the options of a product, and lists what its epilogue does.
#include "ir/src/fail.hpp"
#include "ir/src/types/dtype_table.hpp"
#include "kernels/src/elementwise/output_checks.hpp"
#include "kernels/src/matmul/destination.hpp"
#include "kernels/src/matmul/products.hpp"
#include "kernels/src/sharing.hpp"
#include "runtime/src/layout.hpp"

#include <cmath>

namespace kiln::detail::matmul {
namespace {

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;

[[noreturn]] void refuse_beyond_i32(std::string_view subject) {
  fail(bad_argument,
       "a matmul of integers computes in i32, so it cannot take {}; give it a scale, and it "
       "computes in f32",
       subject);
}

/// Gathers the sides of one formula.
struct SideList {
  void add(Effect effect, std::string_view name, double number) const {
    if (formula.dtype == i32 && (number != std::trunc(number) || std::abs(number) > INT32_MAX)) {
      refuse_beyond_i32(fmt::format("{} for {}", number, name));
    }
    formula.sides.push_back({effect, Scalar(number).cast(formula.dtype)});
  }

  void add(Effect effect, std::string_view name, const Tensor& tensor) const {
    const Dims& shape = formula.shape;
    bool fits = tensor.rank() <= shape.size();
    for (int axis = -tensor.rank(); fits && axis < 0; ++axis) {
      fits = tensor.shape()[axis] == 1 || tensor.shape()[axis] == shape[axis];
    }
    if (!fits) {
      fail(bad_argument,
           "{} of {}, {}, does not broadcast to the result's {}; make each extent that or 1", name,
           formula.wording.operation, describe(tensor), to_string(shape));
    }
    if (effect != Effect::Argument && formula.dtype == i32 &&
        kind_of(tensor.dtype()) == Kind::Float) {
      refuse_beyond_i32(fmt::format("{} as {}", describe(tensor), name));
    }
    formula.sides.push_back({effect, tensor.broadcast_to(shape)});
  }

  Formula& formula;
};

void list_sides(Formula& formula, const Wording& wording, const ops::MatmulOptions& options) {
  const SideList list{formula};
  list.add(Effect::Scale, "alpha", options.alpha);
  for (const Tensor& scale : options.scales) {
    list.add(Effect::Scale, "a scale", scale);
  }
  if (const double beta = options.beta.value_or(options.addend ? 1 : 0); beta != 0) {
    if (!options.addend) {
      fail(bad_argument, "{} has a beta of {} and no {}; give it one, which may be the output",
           wording.operation, beta, wording.addend);
    }
    list.add(Effect::Weight, "beta", beta);
    list.add(Effect::Shift, fmt::format("the {}", wording.addend), *options.addend);
  }
  if (options.bias) {
    list.add(Effect::Shift, "the bias", *options.bias);
  }
  for (const TensorOrScalar& operand : options.operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      list.add(Effect::Argument, "an operand", *tensor);
    } else {
      formula.sides.push_back({Effect::Argument, operand});
    }
  }
}

StorageType default_out_dtype(StorageType factors, StorageType computed) {
  if (is_fp8(factors)) {
    return bf16;
  }
  return is_byte(factors) ? computed : factors;
}

} // namespace

Formula::Formula(const Target& target, const Wording& words, StorageType factors,
                 const Dims& result_shape, const ops::MatmulOptions& options)
    : wording(words), shape(result_shape),
      dtype(is_byte(factors) && !options.scales.empty() ? f32 : sum_dtype(factors)),
      out_dtype(options.out_dtype.value_or(default_out_dtype(factors, dtype))),
      is_out_dtype_forced(options.out_dtype.has_value()), activation(options.activation) {
  if (dtype == i32 && activation != ops::Activation::None && activation != ops::Activation::Relu) {
    refuse_beyond_i32("an activation other than relu");
  }
  list_sides(*this, wording, options);
  if (!options.function) {
    if (!options.operands.empty()) {
      fail(bad_argument, "{} has operands for a function, and no function; give it one",
           wording.operation);
    }
    return;
  }
  std::vector<StorageType> dtypes = dtypes_of(options.operands);
  dtypes.insert(dtypes.begin(), dtype);
  const std::vector<StorageType>& results =
      function.emplace(*options.function, dtypes, 2, target, wording.operation).result_dtypes();
  if (results.size() != 1) {
    fail(bad_argument, "the function of a {} gives {} results; have it give one", wording.operation,
         results.size());
  }
  out_dtype = options.out_dtype.value_or(results.front());
}

void Formula::check_output(const Tensor& out, const Tensor& a, const Tensor& b) const {
  const std::string_view operation = wording.operation;
  const StorageType given = out.dtype();
  if (is_out_dtype_forced && given != out_dtype) {
    fail(bad_argument, "{} cannot write {} to {}; leave out_dtype out", operation,
         name_of(out_dtype), describe(out));
  }
  std::vector<TensorOrScalar> values(sides.size(), Scalar(0));
  std::ranges::transform(sides, values.begin(), &Side::value);
  check_elementwise_outputs(operation, values, {&out, 1}, {&given, 1}, shape);
  for (const auto& [name, factor] : {std::pair{wording.factors[0], &a}, {wording.factors[1], &b}}) {
    if (may_share_elements(out, *factor)) {
      fail(bad_argument, "the output of {}, {}, overlaps its {} {}; write to another tensor",
           operation, describe(out), name, describe(*factor));
    }
  }
}

} // namespace kiln::detail::matmul
