// Each unit adds its vectors, each cube adds its units, and the last cube adds the cubes.
// Every addition has a fixed place in that tree, so every run gives the same bits.
#include "kernels/src/reduce/sum_kernel.hpp"

#include "kernels/src/reduce/mailbox.hpp"
#include "kernels/src/strided.hpp"
#include "runtime/src/access.hpp"
#include "runtime/src/layout.hpp"
#include "runtime/src/state.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>

namespace kiln::detail {
namespace {

using Edge = std::optional<In<Number>>;

/// Integers of either sign add up in u64, which wraps as NumPy's sums do.
StorageType accumulator_for(StorageType input) {
  if (kind_of(input) != Kind::Float) {
    return u64;
  }
  return input == f64 ? f64 : f32;
}

/// One batch of small integers fits an i32, whose additions cost half as much.
StorageType batch_dtype_for(StorageType input) {
  return kind_of(input) != Kind::Float && size_of(input) <= 2 ? i32 : accumulator_for(input);
}

Number add_in_pairs(std::span<const Number> values) {
  const std::size_t half = values.size() / 2;
  return half == 0 ? values.front()
                   : add_in_pairs(values.first(half)) + add_in_pairs(values.subspan(half));
}

/// This unit's share of its cube's stretch of the body. A plane reads neighbouring vectors.
Number sum_body(Scope& s, const In<Number>& body, const Int& stretch, int batch, bool is_dense) {
  const std::int64_t units = s.cube_dim().x;
  const Int start = s.cube_pos(Axis::X) * stretch;
  const Int stop = start + min(stretch, body.len() - start);
  const Number zeros = s.constant(0, body.dtype(), body.vector_size());

  Var total = s.constant(0, accumulator_for(body.dtype()));
  // A batch is unrolled already, and more code slows a short sum.
  for (const Int first : s.range(start + s.unit_pos(), stop, units * batch).unroll(1)) {
    std::vector<Number> sums;
    for (int k = 0; k < batch; ++k) {
      const Int i = first + k * units;
      const auto load = [&] { return body[is_dense ? i : subscript_of(body, i)]; };
      const Number vector = k == 0 ? load() : s.guard(i < stop, zeros, load);
      sums.push_back(lane_sum(cast(vector, batch_dtype_for(body.dtype()))));
    }
    total += cast(add_in_pairs(sums), total.dtype());
  }
  return total;
}

/// This unit's share of a head or a tail. A dense one is shorter than a vector, so needs no loop.
Number sum_edge(Scope& s, const In<Number>& edge, bool is_dense) {
  const StorageType dtype = accumulator_for(edge.dtype());
  const Int first = s.absolute_pos(Axis::X);
  if (is_dense) {
    const Number zero = s.constant(0, edge.dtype());
    return cast(s.guard(first < edge.len(), zero, [&] { return edge[first]; }), dtype);
  }
  Var total = s.constant(0, dtype);
  for (const Int i : s.range(first, edge.len(), s.cube_count(Axis::X) * s.cube_dim().x)) {
    total += cast(edge[subscript_of(edge, i)], dtype);
  }
  return total;
}

/// The sum over the cube, in every unit. It holds a barrier.
Number cube_sum(Scope& s, const Number& value) {
  const Shared by_plane =
      s.shared(value.dtype(), s.cube_dim().x / s.plane_size(), {.name = "by_plane"});
  const Number of_plane = plane_sum(value);
  s.if_(s.unit_pos_in_plane() == 0, [&] { by_plane[s.plane_pos()] = of_plane; });
  s.barrier();
  std::vector<Number> sums;
  sums.reserve(static_cast<std::size_t>(by_plane.len()));
  for (int plane = 0; plane < by_plane.len(); ++plane) {
    sums.emplace_back(by_plane[plane]);
  }
  return add_in_pairs(sums);
}

/// This unit's share of the totals of the cubes before this one.
Number collect(Scope& s, const Mailbox& mailbox, StorageType dtype) {
  Var total = s.constant(0, dtype);
  for (const Int cube : s.range(s.unit_pos(), s.cube_pos(Axis::X), s.cube_dim().x)) {
    total += mailbox.take(cube);
  }
  return total;
}

void write_result(const Out<Number>& out, const Number& total, StorageType input) {
  const bool is_signed_integer = kind_of(input) == Kind::Int && has_sign(input);
  out[0] = cast(is_signed_integer ? Number(cast(total, i64)) : total, out.dtype());
}

void sum_kernel(Scope& s, In<Number> body, const Edge& head, const Edge& tail, Out<Int> scratch,
                Out<Number> out, Int stretch, int batch, bool is_dense, Delivery delivery) {
  const Mailbox mailbox(s, scratch, accumulator_for(body.dtype()), delivery);
  const Int cube = s.cube_pos(Axis::X);
  const Bool is_last = cube == s.cube_count(Axis::X) - 1;

  Var of_unit = sum_body(s, body, stretch, batch, is_dense);
  if (head && tail) {
    const Number of_head = sum_edge(s, *head, is_dense);
    of_unit += of_head + sum_edge(s, *tail, is_dense);
  }
  s.if_(is_last, [&] { of_unit += collect(s, mailbox, of_unit.dtype()); });

  const Number of_cube = cube_sum(s, of_unit);
  s.if_(s.unit_pos() == 0, [&] {
    s.if_(is_last, [&] { write_result(out, of_cube, body.dtype()); });
    s.if_(!is_last, [&] { mailbox.post(cube, of_cube); });
  });
}

} // namespace

void launch_sum(const Stream& stream, const SumPlan& plan, const Tensor& out) {
  static const auto& kernel = *new Kernel(
      "sum", sum_kernel,
      {.checked = false, .parameter_names = {"body", "head", "tail", "scratch", "out", "stretch"}});
  const auto& [body, head, tail] = plan.parts;
  const Tensor scratch = Access::state(stream).scratch(
      Mailbox::words_for(plan.grid.cubes().x, accumulator_for(body.dtype())));
  const Scalar stretch(plan.vectors_per_unit * plan.grid.units().x, index_type);
  // The result may replace an input only once every cube has read its own.
  const bool is_in_place = may_overlap(out, body) || (head && may_overlap(out, *head)) ||
                           (tail && may_overlap(out, *tail));
  kernel.launch(stream, plan.grid, body, head, tail, scratch, out.reshape({}), stretch, plan.batch,
                plan.is_dense, is_in_place ? Delivery::Ordered : Delivery::Relaxed);
}

} // namespace kiln::detail
