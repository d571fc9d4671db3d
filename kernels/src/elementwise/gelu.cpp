// GELU: one unit for each vector.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/strided.hpp"
#include "runtime/src/layout.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/kernels/gelu.hpp>

#include <numbers>

namespace kiln {
namespace detail {
namespace {

enum class Walk : std::uint8_t { Dense, Strided };

void gelu_kernel(Scope& s, In<Float> x, Out<Float> y, Walk walk) {
  const Int i = s.absolute_pos(Axis::X);
  s.if_(i < x.len(), [&] {
    if (walk == Walk::Dense) {
      y[i] = ops::gelu(x[i]);
    } else {
      y[subscript_of(y, i)] = ops::gelu(x[subscript_of(x, i)]);
    }
  });
}

void require_floats(const Tensor& x) {
  if (kind_of(x.dtype()) != Kind::Float) {
    fail(ErrorKind::InvalidArgument, "gelu takes floats, not {}; convert it to f32 first",
         describe(x));
  }
}

void check_output(const Tensor& x, const Tensor& out) {
  if (out.dtype() != x.dtype() || out.shape() != x.shape()) {
    fail(ErrorKind::InvalidArgument, "gelu of {} cannot be written to {}; use empty_like",
         describe(x), describe(out));
  }
  const bool is_in_place = out.address() == x.address() && out.strides() == x.strides();
  if ((may_overlap(x, out) && !is_in_place) || may_repeat_elements(out)) {
    fail(ErrorKind::InvalidArgument,
         "the output of gelu, {}, overlaps its input or itself; write to the very same view, or to "
         "a new tensor",
         describe(out));
  }
}

/// A contiguous view as one axis, whose length then decides the vector size.
Tensor flattened(const Tensor& view, Walk walk) {
  return walk == Walk::Dense ? view.reshape({view.size()}) : view;
}

void launch_gelu(const Stream& stream, const Tensor& x, const Tensor& out,
                 std::optional<int> vector_size) {
  static const auto& kernel =
      *new Kernel("gelu", gelu_kernel, {.checked = false, .parameter_names = {"x", "y"}});
  const Walk walk = x.is_contiguous() && out.is_contiguous() ? Walk::Dense : Walk::Strided;
  const Tensor from = flattened(x, walk);
  const Tensor to = flattened(out, walk);
  const int lanes = vector_size.value_or(widest_vector(from, to));
  const Tensor vectors = from.vectorized(lanes);
  kernel.launch(stream, Grid::covering(x.size() / lanes), vectors, to.vectorized(lanes), walk);
}

std::string plan_gelu(const Device& /*device*/, Operands operands, const ops::Choices& choices) {
  const Tensor& x = operands[0];
  require_floats(x);
  const Tensor from = flattened(x, x.is_contiguous() ? Walk::Dense : Walk::Strided);
  const int lanes =
      from.vectorized(choices.vector_size.value_or(widest_vector(from))).vector_size();
  const Grid grid = Grid::covering(x.size() / lanes);
  return fmt::format("{} cubes of {} units, vectors of {}", grid.cubes().x, grid.units().x, lanes);
}

std::vector<Tensor> run_gelu(const Stream& stream, Operands operands, const ops::Choices& choices) {
  require_floats(operands[0]);
  const Tensor out = stream.empty_like(operands[0]);
  launch_gelu(stream, operands[0], out, choices.vector_size);
  return {out};
}

} // namespace

std::vector<OperationEntry> elementwise_operations() {
  return {{.name = "gelu",
           .summary = "x * (1 + erf(x / sqrt(2))) / 2 of each element",
           .plan = plan_gelu,
           .run = run_gelu}};
}

} // namespace detail

Float ops::gelu(const Float& x) {
  const Float wide = widen(x);
  // Multiplying by the reciprocal saves a division, which takes a GPU many instructions.
  return cast(0.5 * wide * (1 + erf(wide * (1 / std::numbers::sqrt2))), x.dtype());
}

Tensor ops::gelu(const Stream& stream, const Tensor& x) {
  return detail::run_gelu(stream, {&x, 1}, {}).front();
}

void ops::gelu(const Stream& stream, const Tensor& x, const Tensor& out) {
  detail::require_floats(x);
  detail::check_output(x, out);
  detail::launch_gelu(stream, x, out, std::nullopt);
}

} // namespace kiln
