// Turns a call into a RowProblem, at its own size or at each of the menu's.
#include "kernels/src/rows/row_operation.hpp"

#include "kernels/src/common/menu.hpp"
#include "kernels/src/rows/fused_rows.hpp"
#include "kernels/src/rows/menu.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::detail::rows {
namespace {

ops::Definition<RowOptions> without_input(ops::Definition<RowOptions> definition) {
  definition.operands -= 1;
  definition.options.clear();
  return definition;
}

/// An output in the input's shape. It has one axis if all the elements are one row.
Tensor in_shape(const Tensor& out, const Dims& shape) {
  if (out.shape() == shape) {
    return out;
  }
  Dims strides;
  for (const std::int64_t stride : row_major_strides(shape)) {
    strides.push_back(stride * out.strides()[0]);
  }
  return out.view(shape, strides);
}

/// Gives `use` the same call with other tensors.
void with_tensors(const RowCall& call, std::optional<int> axis, ReplaceTensor input,
                  ReplaceTensor output, llvm::function_ref<void(const RowCall&)> use) {
  const std::vector<Tensor> operands = replaced(call.operands, input);
  const std::vector<Tensor> outputs = replaced(call.outputs, output);
  RowOptions options = call.options;
  options.axis = axis;
  std::optional<FusedArgs> args;
  if (options.fused != nullptr) {
    options.fused = &args.emplace(replaced(*options.fused, input, output));
  }
  RowCall other{{call}, options};
  other.operands = operands;
  other.outputs = outputs;
  use(other);
}

} // namespace

RowOperation::RowOperation(const ops::Definition<RowOptions>& definition, Autotuner tuner)
    : tuner_(std::move(tuner)), plain_(complete(definition)),
      fused_(complete(without_input(definition))) {}

ops::Definition<RowOptions> RowOperation::complete(ops::Definition<RowOptions> definition) const {
  definition.infer = std::bind_front(&RowOperation::infer, this);
  definition.check = [this](const RowCall& call) { static_cast<void>(analyse(call)); };
  definition.plan = [this](const Stream& stream, const RowCall& call) {
    launch(stream, call, analyse(call));
  };
  definition.menu = std::bind_front(&RowOperation::launch_menu, this);
  definition.tuning = [this](const RowCall& call) {
    const RowProblem problem = analyse(call);
    TuningKey key = tuning_key(problem);
    key.layout += problem.fused ? problem.fused->hash() : "";
    return ops::TuningProblem{tuner_, key};
  };
  definition.fusion = {.reads = true, .writes = true};
  definition.fuse = [](RowOptions& options, const FusedArgs& args) { options.fused = &args; };
  definition.describe = [this](const RowCall& call) { return describe_plan(call, analyse(call)); };
  return definition;
}

std::shared_ptr<const FusedRows> RowOperation::fuse(const RowCall& call) const {
  return std::make_shared<FusedRows>(call, *call.options.fused, [&](const Tensor& x) {
    return problem_of(call, x, call.operands);
  });
}

std::vector<Tensor> RowOperation::infer(const RowCall& call) const {
  if (call.options.fused != nullptr) {
    return fuse(call)->results();
  }
  return {problem_of(call, call.operands[0], call.operands.subspan(1)).y};
}

RowProblem RowOperation::analyse(const RowCall& call) const {
  if (call.options.fused != nullptr) {
    return FusedRows::on_matrices(fuse(call));
  }
  RowProblem problem = problem_of(call, call.operands[0], call.operands.subspan(1));
  check_output(call, problem, call.output());
  problem.y = in_shape(call.output(), problem.x.shape());
  ops::check_overlap(call.operation, {&problem.x, 1}, {&problem.y, 1}, ops::InPlace::Allowed);
  ops::check_overlap(call.operation, problem.beside, call.outputs, ops::InPlace::Refused);
  return problem;
}

void RowOperation::launch_menu(const Stream& stream, const RowCall& call) const {
  if (call.strategy == ops::general) {
    const auto row = [&](const Tensor& like) { return stream.empty(like.dtype(), {64}); };
    return with_tensors(call, 0, row, row, [&](const RowCall& other) {
      for (const RowProblem& problem : with_each_general_row(analyse(other))) {
        launch(stream, other, problem);
      }
    });
  }
  const RowProblem given = call.options.fused != nullptr ? fuse(call)->given() : analyse(call);
  const Dims& from = given.x.shape();
  if (from.empty()) {
    return;
  }
  for (const Dims& to :
       menu_shapes(given.x, given.axis ? Dims{*given.axis} : memory_order(given.x))) {
    Resizer resize(stream, from, to);
    Resizer resize_flat(stream, {given.x.size()}, {element_count(to)});
    with_tensors(call, call.options.axis, resize,
                 call.outputs.front().shape() == from ? resize : resize_flat,
                 [&](const RowCall& other) { launch(stream, other, analyse(other)); });
  }
}

} // namespace kiln::detail::rows
