// Each unit adds its vectors, each cube adds its units, and the last cube adds the cubes.
// Every addition has a fixed place in that tree, so every run gives the same bits.
#include "kernels/src/reduce/sum_kernel.hpp"

#include "kernels/src/reduce/mailbox.hpp"
#include "kernels/src/strided.hpp"
#include "runtime/src/access.hpp"
#include "runtime/src/state.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>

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
  for (const Int first : s.range(start + s.unit_pos(), stop, units * batch)) {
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

/// The grid's first units take one element each of a head or a tail.
Number edge_element(Scope& s, const In<Number>& edge) {
  const Int i = s.absolute_pos(Axis::X);
  const Number element =
      s.guard(i < edge.len(), s.constant(0, edge.dtype()), [&] { return edge[i]; });
  return cast(element, accumulator_for(edge.dtype()));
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
                Out<Number> out, Int stretch, int batch) {
  const Mailbox mailbox(s, scratch, accumulator_for(body.dtype()));
  const Int cube = s.cube_pos(Axis::X);
  const Bool is_last = cube == s.cube_count(Axis::X) - 1;

  Var of_unit = sum_body(s, body, stretch, batch, /*is_dense=*/head.has_value());
  if (head && tail) {
    of_unit += edge_element(s, *head) + edge_element(s, *tail);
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
  static const auto& kernel =
      *new Kernel("sum", sum_kernel,
                  {.parameter_names = {"body", "head", "tail", "scratch", "out", "stretch"}});
  const Tensor scratch = Access::state(stream).scratch(
      Mailbox::words_for(plan.grid.cubes().x, accumulator_for(plan.body.dtype())));
  const Scalar stretch(plan.vectors_per_unit * plan.grid.units().x, index_type);
  kernel.launch(stream, plan.grid, plan.body, plan.head, plan.tail, scratch, out.reshape({}),
                stretch, plan.batch);
}

} // namespace kiln::detail
