// How views of one shape lie in memory, and so how a kernel can move each. Pure host code.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/map/broadcast_reader.hpp"

#include <kiln/frontend/parameters.hpp>

namespace kiln::detail {

/// The shape that the tensors broadcast to. Throws, naming the operation, if there is none.
Dims broadcast_shape(std::string_view operation, std::span<const TensorOrScalar> operands);

/// The same elements, after as many axes of extent 1 as make up the rank.
Tensor with_rank(const Tensor& tensor, int rank);

class BroadcastLayout {
public:
  /// The inputs broadcast to `shape`, and the outputs have it. Positions count in the row-major
  /// order of the axes as `order` lists them, or as they are if it is empty.
  BroadcastLayout(std::span<const TensorOrScalar> inputs, std::span<const Tensor> outputs,
                  const Dims& shape, const Dims& order = {});

  /// For general kernels: the same on `rank` axes, with every tensor moved a lane at a time.
  [[nodiscard]] BroadcastLayout strided(int rank) const;
  /// Likewise: the same dense tensors, each with a tail even if that is empty.
  [[nodiscard]] BroadcastLayout with_tails() const;
  [[nodiscard]] bool is_strided() const { return is_strided_; }
  [[nodiscard]] bool has_tail(int lanes) const { return always_has_tails_ || size_ % lanes != 0; }

  /// In that order, with axes merged wherever every tensor allows it. It has at least one.
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// The tensors are views of that shape.
  [[nodiscard]] const std::vector<TensorOrScalar>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Tensor>& outputs() const { return outputs_; }

  /// The most lanes that fit 16 bytes, and let as many tensors move whole vectors as two lanes do.
  /// It need not divide the size. Any other count works too, but moves more a lane at a time.
  [[nodiscard]] int best_vector() const;
  /// The lanes that make 16 bytes of the widest dtype, if every tensor is dense in such vectors.
  [[nodiscard]] std::optional<int> dense_vector() const;
  /// For one of its inputs or outputs.
  [[nodiscard]] Transfer transfer_of(const Tensor& view, int lanes) const;

  [[nodiscard]] Parameter<BroadcastReader>::Argument reader(int lanes) const;
  /// They are written through the reader's traversal.
  [[nodiscard]] Parameter<std::vector<Sink>>::Argument sinks(int lanes) const;

private:
  Dims shape_;
  std::int64_t size_;
  std::vector<TensorOrScalar> inputs_;
  std::vector<Tensor> outputs_;
  bool is_strided_ = false;
  bool always_has_tails_ = false;
};

/// How a Cursor that is made from coordinates moves a view whose rows are whole vectors.
Transfer transfer_in_rows(const Tensor& view, int lanes);

Parameter<Source>::Argument source_argument(const TensorOrScalar& input, Transfer transfer,
                                            int lanes);
Parameter<Sink>::Argument sink_argument(const Tensor& output, Transfer transfer, int lanes);
Parameter<Traversal>::Argument traversal_argument(const Dims& shape, int lanes);

} // namespace kiln::detail
