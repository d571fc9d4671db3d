// A call is up to four kernels: a repacking of each factor, the product, and the sum of the splits.
#include "kernels/src/matmul/launch.hpp"

#include "kernels/src/library_kernel.hpp"
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/products.hpp"
#include "runtime/src/bundle/attempt.hpp"
#include "runtime/src/layout.hpp"

namespace kiln::detail::matmul {
namespace {

using EpilogueArgument = Parameter<Epilogue>::Argument;

const Kernel<ProductKernel>& kernel_of(Routine routine) {
  const auto named = [](const char* name, ProductKernel* function) {
    return Kernel<ProductKernel>(name, function,
                                 library_options({"a", "b", "epilogue", "schedule", "tiling"}));
  };
  static const auto& kernels =
      *new std::array{named("matmul_wgmma", wgmma_kernel), named("matmul_mma", mma_kernel),
                      named("matmul_fma", fma_kernel), named("matmul_thin", thin_kernel)};
  return kernels.at(static_cast<std::size_t>(routine));
}

/// For a kernel that strides over its work.
Grid grid_over(const Stream& stream, std::int64_t count) {
  constexpr int units = 128;
  return {std::min(divide_up(count, units), stream.device().target().max_cubes.x / units / 2),
          units};
}

/// A copy whose rows start at whole lines of the cache, unless they are short. What is broadcast
/// is copied once.
Tensor repacked(const Stream& stream, const Tensor& factor) {
  static const auto& kernel =
      *new Kernel("matmul_pack", pack_kernel, library_options({"from", "to", "order"}));
  const int lanes = lanes_in_piece(factor.dtype());
  Dims own = factor.shape();
  for (int axis = 0; axis < own.size() - 2; ++axis) {
    own[axis] = factor.strides()[axis] == 0 ? 1 : own[axis];
  }
  const Tensor from = factor.view(own, factor.strides());
  const int multiple = own[-1] > std::int64_t{64} * lanes ? 8 * lanes : lanes;
  own[-1] = divide_up(own[-1], multiple) * multiple;
  const Tensor to = stream.empty(factor.dtype(), own);
  const bool along_k = std::abs(factor.strides()[-1]) <= std::abs(factor.strides()[-2]);
  kernel.launch(stream, grid_over(stream, to.size() / lanes), from, to.vectorized(lanes),
                along_k ? MatrixOrder::RowMajor : MatrixOrder::ColumnMajor);
  Dims whole = factor.shape();
  whole[-1] = own[-1];
  return to.broadcast_to(whole);
}

Parameter<StoredFactor>::Argument fed(const Stream& stream, const Tensor& factor,
                                      const Feed& feed) {
  const Tensor source = feed.is_repacked ? repacked(stream, factor) : factor;
  return {(feed.order == MatrixOrder::RowMajor ? source : swapped(source)).vectorized(feed.lanes),
          feed.order};
}

/// The longest run that the plan's units can store at once. Those of mma trade their sums first, so
/// none may read the output.
int longest_run(const Plan& plan, const Problem& problem) {
  const auto reads_out = [&](const Side& side) {
    const auto* tensor = std::get_if<Tensor>(&side.value);
    return tensor != nullptr && may_overlap(*tensor, problem.out);
  };
  const bool trades =
      plan.routine == Routine::Mma && std::ranges::none_of(problem.sides, reads_out);
  if (plan.splits > 1 || (!trades && plan.routine != Routine::Fma)) {
    return 2;
  }
  return std::min(lanes_in_piece(problem.out.dtype()),
                  trades ? 8 : lanes_in_piece(sum_dtype(problem.a.dtype())));
}

EpilogueArgument whole_epilogue(const Plan& plan, const Problem& problem, const Formula& formula) {
  const auto in_pairs = [&](const Tensor& tensor) {
    return tensor.vectorized(!plan.is_general && allows_vector(tensor, 2) ? 2 : 1);
  };
  std::vector<EpilogueInput> inputs;
  std::vector<Scalar> scalars;
  std::vector<Tensor> tensors;
  for (const Side& side : problem.sides) {
    if (const auto* tensor = std::get_if<Tensor>(&side.value)) {
      inputs.push_back({side.effect, plan.is_general ? Spread::Elements : problem.spread_of(side)});
      tensors.push_back(inputs.back().spread == Spread::Elements ? in_pairs(*tensor) : *tensor);
    } else {
      inputs.push_back({side.effect, Spread::HostScalar});
      scalars.push_back(std::get<Scalar>(side.value));
    }
  }
  const int run = longest_run(plan, problem);
  const bool has_runs = !plan.is_general && allows_vector(problem.out, run);
  return {has_runs ? problem.out.vectorized(run) : in_pairs(problem.out),
          inputs,
          scalars,
          tensors,
          formula.dtype,
          formula.activation,
          formula.function};
}

} // namespace

void launch_matmul(const Stream& stream, const Plan& plan, const Problem& problem,
                   const Formula& formula) {
  static const auto& finish =
      *new Kernel("matmul_finish", finish_kernel,
                  library_options({"partials", "epilogue", "splits", "batches"}));
  const Extents extents = problem.extents();
  const auto multiply_into = [&](const EpilogueArgument& epilogue) {
    const auto a = fed(stream, problem.a, plan.a);
    const auto b = fed(stream, problem.b, plan.b);
    kernel_of(plan.routine)
        .launch(stream, grid_of(stream.device().target(), plan, extents), a, b, epilogue,
                schedule_for(extents, plan.tiling, plan.splits), plan.tiling);
  };
  launch_together(stream.device(), [&] {
    if (plan.splits == 1) {
      return multiply_into(whole_epilogue(plan, problem, formula));
    }
    const StorageType dtype = sum_dtype(problem.a.dtype());
    // Its rows end at 16 bytes, for TMA.
    const Tensor partials =
        stream.empty(dtype, {plan.splits * extents.batches, extents.m, 4 * divide_up(extents.n, 4)})
            .vectorized(2);
    multiply_into({partials, {}, {}, {}, dtype, ops::Activation::None, std::nullopt});
    finish.launch(stream, grid_over(stream, partials.size() / 2 / plan.splits), partials,
                  whole_epilogue(plan, problem, formula), Scalar(plan.splits, index_type),
                  Scalar(extents.batches, index_type));
  });
}

} // namespace kiln::detail::matmul
