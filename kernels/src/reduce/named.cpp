// The library's reductions by their own names.
#include <kiln/kernels/reduce.hpp>

namespace kiln::ops {

Tensor prod(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Prod, x, options);
}
void prod(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Prod, x, out, options);
}

Tensor mean(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Mean, x, options);
}
void mean(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Mean, x, out, options);
}

Tensor min(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Min, x, options);
}
void min(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Min, x, out, options);
}

Tensor max(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Max, x, options);
}
void max(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Max, x, out, options);
}

Tensor maxabs(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::MaxAbs, x, options);
}
void maxabs(const Stream& stream, const Tensor& x, const Tensor& out,
            const ReduceOptions& options) {
  reduce(stream, ReduceOp::MaxAbs, x, out, options);
}

Tensor argmin(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::ArgMin, x, options);
}
void argmin(const Stream& stream, const Tensor& x, const Tensor& out,
            const ReduceOptions& options) {
  reduce(stream, ReduceOp::ArgMin, x, out, options);
}

Tensor argmax(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::ArgMax, x, options);
}
void argmax(const Stream& stream, const Tensor& x, const Tensor& out,
            const ReduceOptions& options) {
  reduce(stream, ReduceOp::ArgMax, x, out, options);
}

Tensor any(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Any, x, options);
}
void any(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Any, x, out, options);
}

Tensor all(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::All, x, options);
}
void all(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::All, x, out, options);
}

Tensor var(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Var, x, options);
}
void var(const Stream& stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  reduce(stream, ReduceOp::Var, x, out, options);
}

Tensor logsumexp(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::LogSumExp, x, options);
}
void logsumexp(const Stream& stream, const Tensor& x, const Tensor& out,
               const ReduceOptions& options) {
  reduce(stream, ReduceOp::LogSumExp, x, out, options);
}

} // namespace kiln::ops
