// Checks the calls of the operations that take indices, and defines those and `concatenate`.
#include "kernels/src/common/matrix_of_rows.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/index/routines.hpp"
#include "kernels/src/select/routines.hpp"

#include <kiln/kernels/index.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

namespace kiln {
namespace detail::indexing {
namespace {

using Call = ops::Call<ops::IndexOptions>;
using Operation = ops::TypedOperation<ops::IndexOptions>;

int axis_in(const Call& call) {
  return axis_of(call.operation, call.operands[0], call.options.axis);
}

Serves serves(const Call& call) {
  return call.strategy == ops::general ? Serves::AnyLayout : Serves::OwnLayout;
}

/// Throws that the operation takes `what`, unless it `holds`.
void require(const Call& call, bool holds, std::string_view what) {
  if (!holds) {
    throw_error(
        ErrorKind::InvalidArgument, "{} along axis {} takes {}, and not {}", call.operation,
        call.options.axis, what,
        fmt::join(llvm::map_range(call.operands, [](const Tensor& x) { return describe(x); }),
                  " with "));
  }
}

/// Checks the dtypes, and that an index can be in range. Gives the axis, counted from the first.
int check_indices(const Call& call) {
  const int axis = axis_in(call);
  require(call, kind_of(call.operands[1].dtype()) == Kind::Int, "indices that are integers");
  require(call, call.operands[0].shape(axis) > 0 || call.operands[1].size() == 0,
          "no index into an empty axis");
  require(call, call.operands.size() < 3 || call.operands[2].dtype() == call.operands[0].dtype(),
          "a source of its first operand's dtype");
  return axis;
}

/// `all`, with `inner` in the place of its element at `axis`.
std::vector<std::int64_t> spliced(const Dims& all, int axis, std::span<const std::int64_t> inner) {
  std::vector<std::int64_t> own(all.begin(), all.end());
  own.insert(own.erase(own.begin() + axis), inner.begin(), inner.end());
  return own;
}

std::vector<Tensor> infer_take(const Call& call) {
  const Tensor& x = call.operands[0];
  require(call, x.rank() - 1 + call.operands[1].rank() <= max_rank,
          "operands that give at most 8 axes");
  return {Tensor::placeholder(x.dtype(),
                              spliced(x.shape(), check_indices(call), call.operands[1].shape()))};
}

void plan_take(const Stream& stream, const Call& call) {
  const Tensor& x = call.operands[0];
  const Tensor& indices = call.operands[1];
  const Tensor& out = call.output();
  const auto zeros = [](const Tensor& like) { return std::vector<std::int64_t>(like.rank()); };
  const int axis = axis_in(call);
  if (out.size() > 0) {
    launch_gather(stream,
                  {out, indices.view(out.shape(), spliced(zeros(x), axis, indices.strides())), x,
                   spliced(x.strides(), axis, zeros(indices)), axis, serves(call)});
  }
}

void check_index_for_each(const Call& call) {
  const int axis = check_indices(call);
  const Tensor& x = call.operands[0];
  const Tensor& indices = call.operands[1];
  bool fits = indices.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.shape(other) <= x.shape(other);
  }
  require(call, fits,
          "indices of its first operand's rank, which are no longer along any other axis");
}

Lookup lookup_of(const Call& call, const Tensor& list, const Tensor& table) {
  const int axis = axis_in(call);
  Dims strides = table.strides();
  strides[axis] = 0;
  return {list, call.operands[1], table, strides, axis, serves(call)};
}

std::vector<Tensor> infer_gather(const Call& call) {
  check_index_for_each(call);
  return {Tensor::placeholder(call.operands[0].dtype(), call.operands[1].shape())};
}

void plan_gather(const Stream& stream, const Call& call) {
  if (call.output().size() > 0) {
    launch_gather(stream, lookup_of(call, call.output(), call.operands[0]));
  }
}

std::vector<Tensor> like_first(const Call& call) {
  return {Tensor::placeholder(call.operands[0].dtype(), call.operands[0].shape())};
}

std::vector<Tensor> infer_scatter(const Call& call) {
  check_index_for_each(call);
  const Dims& source = call.operands[2].shape();
  const Dims& shape = call.operands[1].shape();
  const auto fits = [](std::int64_t own, std::int64_t wanted) { return own == wanted || own == 1; };
  require(call,
          source.size() <= shape.size() &&
              std::equal(source.begin(), source.end(), shape.end() - source.size(), fits),
          "a source that broadcasts to the shape of the indices");
  return like_first(call);
}

/// Copies the first operand to the output, and then calls `update` if there is anything to write.
void update_copy(const Stream& stream, const Call& call, llvm::function_ref<void()> update) {
  const Tensor& out = call.output();
  if (!may_share_elements(call.operands[0], out)) {
    ops::copy(stream, call.operands[0], out);
  }
  if (out.size() > 0 && call.operands[1].size() > 0) {
    update();
  }
}

void plan_scatter(const Stream& stream, const Call& call) {
  update_copy(stream, call, [&] {
    launch_scatter(stream, lookup_of(call, call.operands[2].broadcast_to(call.operands[1].shape()),
                                     call.output()));
  });
}

std::vector<Tensor> infer_index_add(const Call& call) {
  const int axis = check_indices(call);
  const Tensor& x = call.operands[0];
  const Tensor& indices = call.operands[1];
  require(call, x.dtype() != boolean, "numbers");
  require(call,
          indices.rank() == 1 &&
              call.operands[2].shape() == Dims(spliced(x.shape(), axis, indices.shape())),
          "indices with one axis, and a source with a slice for each");
  require(call, std::max(indices.size(), x.shape(axis)) <= selection::most_length,
          "fewer than 2^31 indices and slices");
  return like_first(call);
}

void plan_index_add(const Stream& stream, const Call& call) {
  update_copy(stream, call, [&] {
    launch_index_add(stream, call.output(), call.operands[1], call.operands[2], axis_in(call),
                     serves(call));
  });
}

/// Each size of sort, and one level of sums or several.
void launch_index_add_menu(const Stream& stream, const Call& call) {
  const int axis = axis_in(call);
  const auto with_extent = [&](std::int64_t extent) {
    return stream.empty(call.output().dtype(), spliced(call.output().shape(), axis, {&extent, 1}));
  };
  const Tensor table = with_extent(1000);
  for (std::int64_t count = 8; count <= 2 * selection::most_network_length && table.size() > 0;
       count *= 2) {
    launch_index_add(stream, table, stream.empty(call.operands[1].dtype(), {count}),
                     with_extent(count), axis, serves(call));
  }
}

/// Allows the output to be the first operand.
auto check_in_place(std::vector<Tensor> (*infer)(const Call&)) {
  return [infer](const Call& call) {
    ops::check_like_results(call.operation, infer(call), call.outputs);
    ops::check_overlap(call.operation, call.operands.first(1), call.outputs, ops::InPlace::Allowed);
    ops::check_overlap(call.operation, call.operands.subspan(1), call.outputs,
                       ops::InPlace::Refused);
  };
}

std::vector<Tensor> infer_concatenate(const Call& call) {
  const int axis = axis_in(call);
  const Tensor& first = call.operands[0];
  std::int64_t length = 0;
  for (const Tensor& part : call.operands) {
    const bool is_alike = part.dtype() == first.dtype() && part.rank() == first.rank() &&
                          spliced(part.shape(), axis, {}) == spliced(first.shape(), axis, {});
    if (!is_alike) {
      throw_error(ErrorKind::InvalidArgument,
                  "concatenate takes tensors of one dtype that differ only along axis {}, and not "
                  "{} with {}",
                  axis, describe(first), describe(part));
    }
    length += part.shape(axis);
  }
  return {Tensor::placeholder(first.dtype(), spliced(first.shape(), axis, {&length, 1}))};
}

void plan_concatenate(const Stream& stream, const Call& call) {
  const int axis = axis_in(call);
  for (std::int64_t start = 0; const Tensor& part : call.operands) {
    ops::copy(stream, part, call.output().slice(axis, start, start + part.shape(axis)));
    start += part.shape(axis);
  }
}

const Operation& define(ops::Definition<ops::IndexOptions> definition) {
  definition.options = {{"axis", &ops::IndexOptions::axis, "The axis to work along (0)"}};
  return *new Operation(definition);
}

struct Operations {
  const Operation& take = define({.name = "take",
                                  .summary = "the slices of X at INDICES along an axis",
                                  .operands = 2,
                                  .infer = infer_take,
                                  .plan = plan_take});
  const Operation& gather =
      define({.name = "gather",
              .summary = "an element of X for each of INDICES, which count along an axis",
              .operands = 2,
              .infer = infer_gather,
              .plan = plan_gather});
  const Operation& scatter = define(
      {.name = "scatter",
       .summary =
           "X with the elements at INDICES taken from SOURCE; the last of equal indices counts",
       .operands = 3,
       .infer = infer_scatter,
       .plan = plan_scatter,
       .check = check_in_place(infer_scatter)});
  const Operation& index_add =
      define({.name = "index_add",
              .summary = "X with the slices of SOURCE added to those at INDICES, in a fixed order",
              .operands = 3,
              .infer = infer_index_add,
              .plan = plan_index_add,
              .check = check_in_place(infer_index_add),
              .menu = launch_index_add_menu});
  const Operation& concatenate = define({.name = "concatenate",
                                         .summary = "the operands end to end along an axis",
                                         .operands = ops::any_number,
                                         .optional_operands = ops::any_number - 1,
                                         .infer = infer_concatenate,
                                         .plan = plan_concatenate});
};

const Operations& defined() {
  static const Operations operations;
  return operations;
}

} // namespace
} // namespace detail::indexing

using detail::indexing::defined;

std::vector<ops::Operation> detail::index_operations() {
  const auto& [take, gather, scatter, index_add, concatenate] = defined();
  return {take, gather, scatter, index_add, concatenate};
}

Tensor ops::take(const Stream& stream, const Tensor& x, const Tensor& indices,
                 const IndexOptions& options) {
  return defined().take(stream, std::array{x, indices}, options).front();
}

void ops::take(const Stream& stream, const Tensor& x, const Tensor& indices, const Tensor& out,
               const IndexOptions& options) {
  defined().take.into(stream, std::array{x, indices}, {&out, 1}, options);
}

Tensor ops::gather(const Stream& stream, const Tensor& x, const Tensor& indices,
                   const IndexOptions& options) {
  return defined().gather(stream, std::array{x, indices}, options).front();
}

void ops::gather(const Stream& stream, const Tensor& x, const Tensor& indices, const Tensor& out,
                 const IndexOptions& options) {
  defined().gather.into(stream, std::array{x, indices}, {&out, 1}, options);
}

Tensor ops::scatter(const Stream& stream, const Tensor& x, const Tensor& indices,
                    const Tensor& source, const IndexOptions& options) {
  return defined().scatter(stream, std::array{x, indices, source}, options).front();
}

void ops::scatter(const Stream& stream, const Tensor& x, const Tensor& indices,
                  const Tensor& source, const Tensor& out, const IndexOptions& options) {
  defined().scatter.into(stream, std::array{x, indices, source}, {&out, 1}, options);
}

Tensor ops::index_add(const Stream& stream, const Tensor& x, const Tensor& indices,
                      const Tensor& source, const IndexOptions& options) {
  return defined().index_add(stream, std::array{x, indices, source}, options).front();
}

void ops::index_add(const Stream& stream, const Tensor& x, const Tensor& indices,
                    const Tensor& source, const Tensor& out, const IndexOptions& options) {
  defined().index_add.into(stream, std::array{x, indices, source}, {&out, 1}, options);
}

Tensor ops::concatenate(const Stream& stream, const ListOf<Tensor>& parts,
                        const IndexOptions& options) {
  return defined().concatenate(stream, parts.elements(), options).front();
}

void ops::concatenate(const Stream& stream, const ListOf<Tensor>& parts, const Tensor& out,
                      const IndexOptions& options) {
  defined().concatenate.into(stream, parts.elements(), {&out, 1}, options);
}

} // namespace kiln
