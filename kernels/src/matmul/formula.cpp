// Checks a matmul's dtypes and shapes, and lists what its epilogue does.
#include "ir/src/fail.hpp"
#include "ir/src/types/dtype_table.hpp"
#include "kernels/src/matmul/problem.hpp"
#include "kernels/src/matmul/products.hpp"
#include "runtime/src/layout.hpp"

#include <cmath>

namespace kiln::detail::matmul {
namespace {

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;

bool is_byte(StorageType dtype) { return dtype == i8 || dtype == u8; }

void check_factor_dtypes(const Tensor& a, const Tensor& b) {
  const bool are_floats = a.dtype() == b.dtype() && kind_of(a.dtype()) == Kind::Float;
  if (!are_floats && !(is_fp8(a.dtype()) && is_fp8(b.dtype())) &&
      !(is_byte(a.dtype()) && is_byte(b.dtype()))) {
    fail(bad_argument,
         "matmul cannot multiply {} by {}; give both one of f16, bf16, f32 and f64, or both fp8, "
         "or both 8-bit integers",
         describe(a), describe(b));
  }
}

Dims product_shape(const Tensor& a, const Tensor& b) {
  const auto refuse = [&](const std::string& reason) {
    fail(bad_argument, "matmul cannot multiply {} by {}: {}", describe(a), describe(b), reason);
  };
  if (a.rank() == 0 || b.rank() == 0) {
    refuse("each needs an axis; scale with ops::map");
  }
  if (const std::int64_t rows = b.shape()[b.rank() == 1 ? -1 : -2]; a.shape()[-1] != rows) {
    refuse(fmt::format("the first has {} columns, and the second {} rows; make them agree",
                       a.shape()[-1], rows));
  }
  Dims shape;
  for (int axis = -std::max(a.rank(), b.rank()); axis < -2; ++axis) {
    const std::int64_t first = -axis > a.rank() ? 1 : a.shape()[axis];
    const std::int64_t second = -axis > b.rank() ? 1 : b.shape()[axis];
    if (first != second && first != 1 && second != 1) {
      refuse(fmt::format("batches of {} and {} do not broadcast; make them agree, or one of them 1",
                         first, second));
    }
    shape.push_back(first == 1 ? second : first);
  }
  if (a.rank() > 1) {
    shape.push_back(a.shape()[-2]);
  }
  if (b.rank() > 1) {
    shape.push_back(b.shape()[-1]);
  }
  return shape;
}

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
           "{} of matmul, {}, does not broadcast to the result's {}; make each extent that or 1",
           name, describe(tensor), to_string(shape));
    }
    if (effect != Effect::Argument && formula.dtype == i32 &&
        kind_of(tensor.dtype()) == Kind::Float) {
      refuse_beyond_i32(fmt::format("{} as {}", describe(tensor), name));
    }
    formula.sides.push_back({effect, tensor.broadcast_to(shape)});
  }

  Formula& formula;
};

void list_sides(Formula& formula, const ops::MatmulOptions& options) {
  const SideList list{formula};
  list.add(Effect::Scale, "alpha", options.alpha);
  for (const Tensor& scale : options.scales) {
    list.add(Effect::Scale, "a scale", scale);
  }
  if (const double beta = options.beta.value_or(options.addend ? 1 : 0); beta != 0) {
    if (!options.addend) {
      fail(bad_argument,
           "matmul has a beta of {} and no addend; give it one, which may be the output", beta);
    }
    list.add(Effect::Weight, "beta", beta);
    list.add(Effect::Shift, "the addend", *options.addend);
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

} // namespace

Formula::Formula(const Target& target, const Tensor& a, const Tensor& b,
                 const ops::MatmulOptions& options)
    : shape(product_shape(a, b)),
      dtype(is_byte(a.dtype()) && !options.scales.empty() ? f32 : sum_dtype(a.dtype())),
      default_out_dtype(is_byte(a.dtype()) ? dtype : a.dtype()), activation(options.activation) {
  check_factor_dtypes(a, b);
  if (is_fp8(a.dtype())) {
    default_out_dtype = bf16;
  }
  if (dtype == i32 && activation != ops::Activation::None && activation != ops::Activation::Relu) {
    refuse_beyond_i32("an activation other than relu");
  }
  list_sides(*this, options);
  if (!options.function) {
    if (!options.operands.empty()) {
      fail(bad_argument, "matmul has operands for a function, and no function; give it one");
    }
    return;
  }
  std::vector<StorageType> dtypes = dtypes_of(options.operands);
  dtypes.insert(dtypes.begin(), dtype);
  const std::vector<StorageType>& results =
      function.emplace(*options.function, dtypes, 2, target, "matmul").result_dtypes();
  if (results.size() != 1) {
    fail(bad_argument, "the function of a matmul gives {} results; have it give one",
         results.size());
  }
  default_out_dtype = results.front();
}

} // namespace kiln::detail::matmul
