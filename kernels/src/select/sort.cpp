// The sort and the top k as operations, and the choice among their routines.
#include "kernels/src/common/matrix_of_rows.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/select/routines.hpp"

#include <kiln/kernels/map.hpp>

namespace kiln {
namespace detail::selection {
namespace {

/// A network sorts a row of this length about as fast as a filter shortens it.
constexpr std::int64_t least_filtered_length = 1024;

using SortCall = ops::Call<ops::SortOptions>;
using TopkCall = ops::Call<ops::TopkOptions>;

void top_rows(const Stream& stream, const Tensor& rows, const ops::Ranked& out) {
  const std::int64_t k = out.values.shape(1);
  if (k > most_network_length) {
    const ops::Ranked all{stream.empty_like(rows), stream.empty(u32, rows.shape())};
    sort_rows(stream, rows, Order::Descending, key_bits(rows.dtype()), all);
    ops::copy(stream, all.values.slice(1, 0, k), out.values);
    return ops::copy(stream, all.indices.slice(1, 0, k), out.indices);
  }
  Candidates left{rows};
  while (left.values.shape(1) > std::max(least_filtered_length, power_above(k))) {
    left = launch_filter(stream, left, k);
  }
  launch_network(stream, left, Order::Descending, out);
}

/// For results with `k` elements along the axis, or with all of them.
std::vector<Tensor> infer_ranked(const ops::CallInfo& call, int given_axis,
                                 std::optional<std::int64_t> k) {
  const Tensor& x = call.operands[0];
  const int axis = axis_of(call.operation, x, given_axis);
  if (x.shape(axis) > most_length) {
    throw_error(ErrorKind::InvalidArgument, "{} takes rows of up to {} elements, and not {}",
                call.operation, most_length, x.shape(axis));
  }
  if (k > x.shape(axis)) {
    throw_error(ErrorKind::InvalidArgument,
                "{} takes a k of at most {} along axis {} of {}, and not {}", call.operation,
                x.shape(axis), axis, describe(x), k.value_or(0));
  }
  Dims shape = x.shape();
  shape[axis] = k.value_or(shape[axis]);
  return {Tensor::placeholder(x.dtype(), shape), Tensor::placeholder(i64, shape)};
}

using RankRows = std::function<void(const Tensor& rows, const ops::Ranked& out)>;

void rank_along(const Stream& stream, const ops::CallInfo& call, int given_axis,
                const RankRows& rank) {
  if (call.outputs[0].size() == 0) {
    return;
  }
  const int axis = axis_of(call.operation, call.operands[0], given_axis);
  const RowsToWrite values(stream, call.outputs[0], axis);
  const RowsToWrite indices(stream, call.outputs[1], axis);
  rank(read_as_rows(stream, call.operands[0], axis), {values.get(), indices.get()});
  values.finish();
  indices.finish();
}

/// Ranks rows of each size class, and keeps up to `k` of their elements.
void rank_each_size(const Stream& stream, StorageType dtype, std::int64_t k, const RankRows& rank) {
  constexpr std::int64_t longest = 1 << 26;
  for (std::int64_t length = 8; length <= longest; length *= 2) {
    const Dims kept{1, std::clamp<std::int64_t>(k, 1, length)};
    rank(stream.empty(dtype, {1, length}), {stream.empty(dtype, kept), stream.empty(i64, kept)});
  }
}

RankRows sorter(const Stream& stream, const SortCall& call) {
  return [&](const Tensor& rows, const ops::Ranked& out) {
    sort_rows(stream, rows, call.options.descending ? Order::Descending : Order::Ascending,
              key_bits(rows.dtype()), out);
  };
}

const ops::TypedOperation<ops::SortOptions>& sort_operation() {
  static const auto& operation = *new ops::TypedOperation<ops::SortOptions>({
      .name = "sort",
      .summary = "each row's elements in order, and their positions; equal ones keep their order",
      .results = 2,
      .options = {{"axis", &ops::SortOptions::axis, "The axis to work along (the last)"},
                  {"descending", &ops::SortOptions::descending, "Put the greatest first"}},
      .infer =
          [](const SortCall& call) { return infer_ranked(call, call.options.axis, std::nullopt); },
      .plan =
          [](const Stream& on, const SortCall& call) {
            rank_along(on, call, call.options.axis, sorter(on, call));
          },
      .menu =
          [](const Stream& on, const SortCall& call) {
            rank_each_size(on, call.operands[0].dtype(), most_length, sorter(on, call));
          },
  });
  return operation;
}

std::vector<Tensor> infer_topk(const TopkCall& call) {
  if (!call.options.k) {
    throw Error(ErrorKind::InvalidArgument, "topk needs the option k");
  }
  return infer_ranked(call, call.options.axis, call.options.k);
}

const ops::TypedOperation<ops::TopkOptions>& topk_operation() {
  static const auto& operation = *new ops::TypedOperation<ops::TopkOptions>({
      .name = "topk",
      .summary = "each row's k greatest elements, the greatest first, and their positions",
      .results = 2,
      .options =
          {ops::Option<ops::TopkOptions>{"k", &ops::TopkOptions::k, "How many to keep"}.within(0),
           {"axis", &ops::TopkOptions::axis, "The axis to work along (the last)"}},
      .infer = infer_topk,
      .plan =
          [](const Stream& on, const TopkCall& call) {
            rank_along(on, call, call.options.axis, std::bind_front(top_rows, on));
          },
      .menu =
          [](const Stream& on, const TopkCall& call) {
            for (std::int64_t k = 8; k <= 2 * most_network_length; k *= 2) {
              rank_each_size(on, call.operands[0].dtype(), k, std::bind_front(top_rows, on));
            }
          },
  });
  return operation;
}

ops::Ranked ranked(const std::vector<Tensor>& results) { return {results[0], results[1]}; }

} // namespace

void sort_rows(const Stream& stream, const Tensor& rows, Order order, int bits,
               const ops::Ranked& out) {
  rows.shape(1) <= most_network_length ? launch_network(stream, {rows}, order, out)
                                       : launch_radix_sort(stream, rows, order, bits, out);
}

} // namespace detail::selection

using detail::selection::ranked;
using detail::selection::sort_operation;
using detail::selection::topk_operation;

std::vector<ops::Operation> detail::sort_operations() {
  return {sort_operation(), topk_operation()};
}

ops::Ranked ops::sort(const Stream& stream, const Tensor& x, const SortOptions& options) {
  return ranked(sort_operation()(stream, {&x, 1}, options));
}

void ops::sort(const Stream& stream, const Tensor& x, const Ranked& out,
               const SortOptions& options) {
  sort_operation().into(stream, {&x, 1}, std::array{out.values, out.indices}, options);
}

ops::Ranked ops::topk(const Stream& stream, const Tensor& x, const TopkOptions& options) {
  return ranked(topk_operation()(stream, {&x, 1}, options));
}

void ops::topk(const Stream& stream, const Tensor& x, const Ranked& out,
               const TopkOptions& options) {
  topk_operation().into(stream, {&x, 1}, std::array{out.values, out.indices}, options);
}

} // namespace kiln
