// The matmul as an operation: its checks, its menu and its tuning key.
#include "kernels/src/matmul/product_operation.hpp"

#include <fmt/core.h>

namespace kiln {
namespace detail::matmul {
namespace {

void check_factor_dtypes(const Tensor& a, const Tensor& b) {
  const bool are_floats = a.dtype() == b.dtype() && kind_of(a.dtype()) == Kind::Float;
  if (!are_floats && !(is_fp8(a.dtype()) && is_fp8(b.dtype())) &&
      !(is_byte(a.dtype()) && is_byte(b.dtype()))) {
    throw_error(
        ErrorKind::InvalidArgument,
        "matmul cannot multiply {} by {}; give both one of f16, bf16, f32 and f64, or both fp8, "
        "or both 8-bit integers",
        describe(a), describe(b));
  }
}

Dims product_shape(const Tensor& a, const Tensor& b) {
  const auto refuse = [&](const std::string& reason) {
    throw_error(ErrorKind::InvalidArgument, "matmul cannot multiply {} by {}: {}", describe(a),
                describe(b), reason);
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

/// The greatest magnitude that a product's elements can have, if the factors are 8-bit integers.
double greatest_integer_sum(const Tensor& a, const Tensor& b) {
  const auto greatest = [](const Tensor& factor) { return factor.dtype() == u8 ? 255 : 128; };
  return static_cast<double>(a.shape()[-1]) * greatest(a) * greatest(b);
}

/// Throws if the operands and the options do not suit each other.
EpilogueSpec matmul_epilogue(const Target& target, const Tensor& a, const Tensor& b,
                             const ops::MatmulOptions& options, std::optional<StorageType> given) {
  const Dims shape = product_shape(a, b);
  check_factor_dtypes(a, b);
  const ErrorLabels labels{"matmul", "addend", {"factor", "factor"}};
  return {target, labels, a.dtype(), shape, options, given, greatest_integer_sum(a, b)};
}

/// The problem with other extents and two of its batches, on new tensors that lie as its own do.
Problem with_extents(const Stream& stream, Problem problem, std::int64_t m, std::int64_t n,
                     std::int64_t k) {
  const auto matrices = [shape = problem.out.shape()](std::int64_t rows, std::int64_t columns) {
    Dims own;
    for (int axis = 0; axis < shape.size() - 2; ++axis) {
      own.push_back(std::min<std::int64_t>(shape[axis], 2));
    }
    own.push_back(rows);
    own.push_back(columns);
    return own;
  };
  problem.a = resized(stream, problem.a, matrices(m, k), 1);
  problem.b = resized(stream, problem.b, matrices(n, k), 1);
  static_cast<Destination&>(problem) = resized(stream, problem, matrices(m, n));
  return problem;
}

/// Launches each kernel that the matmul may take at other sizes.
void launch_other_sizes(const Stream& stream, const Problem& problem, const EpilogueSpec& spec) {
  const Target& target = stream.device().target();
  const Extents extents = problem.extents();
  if (extents.k == 0) {
    return;
  }
  // A few rows, each tile's height, and many.
  const std::int64_t most = most_resized_elements / std::max(extents.n, extents.k);
  for (std::int64_t m = 1; m <= most; m += std::max(std::min<std::int64_t>(m, 16), m / 4)) {
    const Problem other = with_extents(stream, problem, m, extents.n, extents.k);
    const Plan plan = plan_for(target, other, heuristic);
    if (!plan.tiling.has_tma) {
      launch_plan(stream, plan, other, spec);
    }
  }
  // Every tile with TMA, with rows that are aligned as these are, and with rows that all are.
  constexpr std::int64_t side = 512;
  for (const auto& [n, k] :
       {std::pair{side + (extents.n % 16), side + (extents.k % 16)}, {side, side}}) {
    const Problem other = with_extents(stream, problem, side, n, k);
    for (const Plan& plan : menu_for(target, other)) {
      launch_plan(stream, plan, other, spec);
    }
  }
}

/// One call, whose operands have been checked. It refers to them, and to the options.
class MatmulCall {
public:
  explicit MatmulCall(const ops::Call<ops::MatmulOptions>& call)
      : target_(call.target), a_(call.operands[0]), b_(call.operands[1]),
        constraints_(constraints_of("matmul", call)),
        spec_(matmul_epilogue(call.target, a_, b_, call.options, given_dtype(call))) {}

  [[nodiscard]] Tensor result() const { return Tensor::placeholder(spec_.out_dtype, spec_.shape); }

  [[nodiscard]] const EpilogueSpec& spec() const { return spec_; }

  [[nodiscard]] Problem given_problem(const Stream* stream, const Tensor& out) const {
    return {spec_.multiplied(stream, a_),
            spec_.multiplied(stream, b_),
            {out, spec_.operands, spec_.dtype},
            constraints_};
  }

  [[nodiscard]] Problem as_planned(const Stream* stream, Problem problem,
                                   std::string_view strategy) const {
    problem = oriented(target_, problem);
    if (takes_three_products(target_, problem.a.dtype(), problem.extents(), constraints_,
                             strategy)) {
      problem.a = in_three_parts(stream, problem.a, Side::Left);
      problem.b = in_three_parts(stream, problem.b, Side::Right);
      problem.constraints.precision = ops::Precision::Tf32;
    }
    return problem;
  }

  void launch_menu(const Stream& stream, const Tensor& out) const {
    const Problem plain = oriented(target_, given_problem(nullptr, out));
    launch_other_sizes(stream, plain, spec_);
    if (constraints_.precision == ops::Precision::Tf32x3) {
      const Extents extents = plain.extents();
      const Problem split = as_planned(
          &stream, with_extents(stream, plain, least_split_uses, extents.n, extents.k), heuristic);
      launch_plan(stream, plan_for(target_, split, heuristic), split, spec_);
      launch_other_sizes(stream, split, spec_);
    }
  }

  [[nodiscard]] TuningKey key(const Tensor& out) const {
    const Problem problem = as_planned(nullptr, given_problem(nullptr, out), heuristic);
    const auto layout_of = [](const Tensor& tensor) {
      if (allows_tma_load(tensor)) {
        return "rows";
      }
      return allows_tma_load(swapped(tensor)) ? "columns" : "misaligned";
    };
    const Extents extents = problem.extents();
    const bool is_fused = problem.epilogue_operands.size() > 1 ||
                          spec_.activation != ops::Activation::None || spec_.function;
    return {.dtypes = {problem.a.dtype(), problem.out.dtype()},
            .sizes = {extents.batches, extents.m, extents.n, extents.k},
            .layout = fmt::format("{} {} {}{}{}", layout_of(problem.a), layout_of(problem.b),
                                  layout_of(problem.out), problem.constraints.in_key(),
                                  is_fused ? " fused" : "")};
  }

private:
  const Target& target_;
  const Tensor& a_;
  const Tensor& b_;
  PlanConstraints constraints_;
  EpilogueSpec spec_;
};

const ops::TypedOperation<ops::MatmulOptions>& matmul_operation() {
  static const auto& operation = *new auto(product_operation<MatmulCall, ops::MatmulOptions>(
      {.name = "matmul",
       .summary = "the matrix product, with a bias and an activation",
       .options = {{"addend", &ops::MatmulOptions::addend, "What is added before the activation"}},
       .strategies = {"wgmma", "wgmma,m=128,n=128,cluster=2", "tma_mma", "tma_fma", "mma",
                      "mma,m=64,n=128,stages=2", "fma", "fma,splits=4", "thin", "panels", "dots"}},
      product_tuner("matmul", matmul_candidates())));
  return operation;
}

} // namespace
} // namespace detail::matmul

std::vector<ops::Operation> detail::matmul_operations() { return {matmul::matmul_operation()}; }

Tensor ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b,
                   const MatmulOptions& options) {
  return detail::matmul::matmul_operation()(stream, std::array{a, b}, options, {options.strategy})
      .front();
}

void ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& out,
                 const MatmulOptions& options) {
  detail::matmul::matmul_operation().into(stream, std::array{a, b}, {&out, 1}, options,
                                          {options.strategy});
}

} // namespace kiln
