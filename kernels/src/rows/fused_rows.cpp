// Checks a fused call, and orders its axes as the first output has them in memory.
#include "kernels/src/rows/fused_rows.hpp"

#include "kernels/src/map/broadcast_layout.hpp"

#include <fmt/core.h>

namespace kiln::detail::rows {

FusedRows::FusedRows(const ops::CallInfo& call, const FusedArgs& args,
                     llvm::function_ref<RowProblem(const Tensor& x)> problem_of)
    : name_(call.operation), target_(call.target), args_(args),
      outputs_(call.outputs.begin(), call.outputs.end()),
      read_(keyed_read(name_, args, 1, target_)),
      given_(problem_of(
          Tensor::placeholder(read_.result_dtypes()[0], broadcast_shape(name_, args.inputs)))),
      write_(keyed_write(name_, args, given_.y.dtype(), 1, target_)) {
  if (call.are_outputs_given) {
    ops::check_like_results(name_, results(), outputs_);
  }
  if (!outputs_.empty()) {
    check_extras(name_, args, outputs_);
    ops::check_overlap(name_, tensors_among(args.inputs), outputs_, ops::InPlace::Allowed);
    ops::check_overlap(name_, call.operands, outputs_, ops::InPlace::Refused);
  }
}

RowProblem FusedRows::on_matrices(const std::shared_ptr<const FusedRows>& fused) {
  RowProblem problem = fused->given_;
  const Tensor& out = fused->outputs_.front();
  std::int64_t count = 1;
  bool is_row_major = true;
  for (const std::int64_t axis : problem.axis ? memory_order(out) : Dims{}) {
    const std::int64_t extent = out.shape(static_cast<int>(axis));
    is_row_major = extent > 1 ? axis == problem.axis : is_row_major;
    count *= axis == problem.axis ? 1 : extent;
  }
  const std::int64_t length = problem.axis ? out.shape(*problem.axis) : out.size();
  const Dims matrix = is_row_major ? Dims{count, length} : Dims{length, count};
  problem.x = Tensor::placeholder(problem.x.dtype(), matrix);
  problem.y = Tensor::placeholder(problem.y.dtype(), matrix);
  problem.axis = is_row_major ? 1 : 0;
  problem.fused = fused;
  return problem;
}

std::vector<Tensor> FusedRows::results() const {
  std::vector<Tensor> results;
  for (const StorageType dtype : write_ ? write_->result_dtypes() : std::vector{given_.y.dtype()}) {
    results.push_back(Tensor::placeholder(dtype, given_.y.shape()));
  }
  return results;
}

std::string FusedRows::hash() const {
  return fmt::format(" fused {:x}",
                     read_.fingerprint()[0] ^ (write_ ? write_->fingerprint()[1] : 0));
}

ArgumentFor<FusedAccess> FusedRows::access(const RowLayout& layout, int lanes) const {
  std::vector<std::int64_t> order;
  if (const std::optional<int> row = given_.axis) {
    std::ranges::remove_copy(memory_order(outputs_.front()), std::back_inserter(order), *row);
    order.insert(layout.direction == Direction::Along ? order.end() : order.begin(), *row);
  }
  const auto as_planned = [&](const BroadcastLayout& merged) {
    return layout.is_general ? merged.strided(max_rank) : merged;
  };
  const StorageType result = given_.y.dtype();
  const BroadcastLayout from = as_planned({args_.inputs, {}, given_.x.shape(), order});
  const BroadcastLayout to = as_planned({args_.extras, outputs_, given_.y.shape(), order});
  return {{from.reader(lanes), keyed_read(name_, args_, lanes, target_)},
          {to.sinks(lanes), to.reader(lanes), keyed_write(name_, args_, result, lanes, target_),
           handed_dtype(result)}};
}

} // namespace kiln::detail::rows
