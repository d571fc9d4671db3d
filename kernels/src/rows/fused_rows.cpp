// Checks a fused call, and orders its axes as the first output has them in memory.
#include "kernels/src/rows/fused_rows.hpp"

#include "kernels/src/map/broadcast_layout.hpp"

#include <fmt/core.h>

namespace kiln::detail::rows {

FusedRows::FusedRows(const ops::CallInfo& call, const FusedArgs& args, std::optional<int> axis,
                     llvm::function_ref<Tensor(const Tensor& x)> infer)
    : name_(call.operation), target_(call.target), args_(args),
      outputs_(call.outputs.begin(), call.outputs.end()),
      read_(keyed_read(name_, args, 1, target_)), shape_(broadcast_shape(name_, args.inputs)),
      result_(infer(Tensor::placeholder(read_.result_dtypes()[0], shape_))),
      write_(keyed_write(name_, args, result_.dtype(), 1, target_)) {
  if (call.are_outputs_given) {
    ops::check_like_results(name_, results(), outputs_);
  }
  if (!outputs_.empty()) {
    check_extras(name_, args, outputs_);
    ops::check_overlap(name_, tensors_among(args.inputs), outputs_, ops::InPlace::Allowed);
    ops::check_overlap(name_, call.operands, outputs_, ops::InPlace::Refused);
    arrange(axis);
  }
}

void FusedRows::arrange(std::optional<int> axis) {
  const Tensor& out = outputs_.front();
  if (!axis || shape_.empty()) {
    matrix_ = {1, out.size()};
    return;
  }
  const int row = checked_axis(name_, out, *axis);
  std::vector<std::int64_t> order;
  std::int64_t count = 1;
  for (const std::int64_t other : memory_order(out)) {
    const std::int64_t extent = shape_[static_cast<int>(other)];
    is_row_major_ = extent > 1 ? other == row : is_row_major_;
    if (other != row) {
      order.push_back(other);
      count *= extent;
    }
  }
  order.insert(is_row_major_ ? order.end() : order.begin(), row);
  order_ = order;
  matrix_ = is_row_major_ ? Dims{count, shape_[row]} : Dims{shape_[row], count};
}

std::vector<Tensor> FusedRows::results() const {
  std::vector<Tensor> results;
  for (const StorageType dtype : write_ ? write_->result_dtypes() : std::vector{result_.dtype()}) {
    results.push_back(Tensor::placeholder(dtype, result_.shape()));
  }
  return results;
}

Tensor FusedRows::y() const { return Tensor::placeholder(result_.dtype(), matrix_); }

std::string FusedRows::hash() const {
  return fmt::format(" fused {:x}",
                     read_.fingerprint()[0] ^ (write_ ? write_->fingerprint()[1] : 0));
}

ArgumentFor<FusedAccess> FusedRows::access(int lanes) const {
  const BroadcastLayout from(args_.inputs, {}, shape_, order_);
  const BroadcastLayout to(args_.extras, outputs_, result_.shape(), order_);
  return {{from.reader(lanes), keyed_read(name_, args_, lanes, target_)},
          {to.sinks(lanes), to.reader(lanes),
           keyed_write(name_, args_, result_.dtype(), lanes, target_),
           handed_dtype(result_.dtype())},
          is_row_major_};
}

} // namespace kiln::detail::rows
