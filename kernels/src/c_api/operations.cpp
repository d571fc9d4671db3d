// The registry in C.
#include "ir/src/text/quote.hpp"
#include "kernels/src/c_api/boundary.hpp"

#include <kiln/kernels/registry.hpp>

#include <llvm/ADT/SmallVector.h>

#include <algorithm>

namespace kiln::detail::c_api {
namespace {

/// The library's operations have no more operands, so their calls allocate no list.
using TensorList = llvm::SmallVector<Tensor, 3>;

/// The caller gets a pointer to the first member, and gives it back.
struct HandedResult {
  DLTensor view;
  std::shared_ptr<DLTensor> kept;
};
static_assert(std::is_standard_layout_v<HandedResult>);

TensorList tensors_at(const Stream& stream, const DLTensor* first, std::size_t count,
                      std::string_view name) {
  TensorList tensors;
  for (const DLTensor& given : list(first, count, name)) {
    tensors.push_back(element(name, tensors.size(), [&] { return from_dlpack(stream, given); }));
  }
  return tensors;
}

std::optional<Dims> numbers_of(const KilnSpatial& given, std::string_view name) {
  const std::span values(given.values);
  if (given.count > values.size()) {
    fail(ErrorKind::InvalidArgument, "`options->{}.count` is {}; the most is {}", name, given.count,
         values.size());
  }
  if (given.count == 0) {
    if (std::ranges::any_of(values, [](std::int64_t value) { return value != 0; })) {
      fail(ErrorKind::InvalidArgument,
           "`options->{}.count` is 0; count the values, or zero them for the default", name);
    }
    return std::nullopt;
  }
  Dims numbers;
  for (const std::int64_t value : values.first(given.count)) {
    numbers.push_back(value);
  }
  return numbers;
}

void read_convolution(const Stream& stream, const KilnRunOptions& given, ops::Choices& choices) {
  choices.stride = numbers_of(given.stride, "stride");
  choices.padding = numbers_of(given.padding, "padding");
  choices.padding_after = numbers_of(given.padding_after, "padding_after");
  choices.dilation = numbers_of(given.dilation, "dilation");
  if (given.groups != 0) {
    choices.groups = given.groups;
  }
  if (given.layout != nullptr) {
    choices.layout = ops::conv_layout_named(given.layout);
  }
  if (given.residual != nullptr) {
    choices.residual = tensors_at(stream, given.residual, 1, "options->residual").front();
  }
}

ops::Choices choices_at(const Stream& stream, const KilnRunOptions* options) {
  const KilnRunOptions given = options_at(options, 72);
  ops::Choices choices{.keepdims = given.keepdims != 0, .tf32 = given.tf32 != 0};
  if (given.strategy != nullptr) {
    choices.strategy = given.strategy;
  }
  if (given.axis_count > 0) {
    choices.axes.emplace();
    for (const std::int64_t axis : list(given.axes, given.axis_count, "options->axes")) {
      choices.axes->push_back(axis);
    }
  } else if (given.axes != nullptr) {
    fail(ErrorKind::InvalidArgument,
         "`options->axis_count` is 0; count the axes, or make `axes` null for the default");
  }
  if (given.out_dtype.lanes > 1) {
    fail(ErrorKind::InvalidArgument, "`options->out_dtype` has {} lanes; give it 1",
         given.out_dtype.lanes);
  }
  if (given.out_dtype.code != 0 || given.out_dtype.bits != 0) {
    choices.out_dtype = from_dlpack(given.out_dtype);
  }
  if (given.eps != nullptr) {
    choices.eps = *given.eps;
  }
  if (given.bias != nullptr) {
    choices.bias = tensors_at(stream, given.bias, 1, "options->bias").front();
  }
  if (given.activation != nullptr) {
    choices.activation = ops::activation_named(given.activation);
  }
  read_convolution(stream, given, choices);
  return choices;
}

/// Sets all the places, or none.
void hand_out(const Stream& stream, std::span<const Tensor> results, std::span<DLTensor*> places) {
  llvm::SmallVector<std::unique_ptr<HandedResult>> handed;
  for (const Tensor& result : results) {
    const std::shared_ptr<DLTensor> exported = to_dlpack(stream, result);
    handed.push_back(std::make_unique<HandedResult>(HandedResult{*exported, exported}));
  }
  std::ranges::transform(handed, places.begin(), [](auto& one) { return &one.release()->view; });
}

} // namespace
} // namespace kiln::detail::c_api

using namespace kiln;
using namespace kiln::detail::c_api;

const char* kiln_operation_name(std::size_t position) {
  thread_local std::string name; // A copy, since a Registration may end.
  const char* found = nullptr;
  guarded([&] {
    if (const auto all = ops::operations(); position < all.size()) {
      found = name.assign(all[position]->name()).c_str();
    }
  });
  return found;
}

KilnStatus kiln_run(const KilnStream* stream, const char* operation, const DLTensor* operands,
                    std::size_t operand_count, const DLTensor* outputs, std::size_t output_count,
                    const KilnRunOptions* options) {
  return guarded([&] {
    const Stream& on = required(stream, "stream")->stream;
    const ops::Operation& found = ops::find_operation(required(operation, "operation"));
    const TensorList from = tensors_at(on, operands, operand_count, "operands");
    const TensorList to = tensors_at(on, outputs, output_count, "outputs");
    found.run_into(on, from, to, choices_at(on, options));
  });
}

KilnStatus kiln_run_new(const KilnStream* stream, const char* operation, const DLTensor* operands,
                        std::size_t operand_count, DLTensor** results, std::size_t result_count,
                        const KilnRunOptions* options) {
  return guarded([&] {
    const std::span places = list(results, result_count, "results");
    std::ranges::fill(places, nullptr);
    const Stream& on = required(stream, "stream")->stream;
    const ops::Operation& found = ops::find_operation(required(operation, "operation"));
    const TensorList from = tensors_at(on, operands, operand_count, "operands");
    const std::vector<Tensor> made = found.run_all(on, from, choices_at(on, options));
    if (made.size() != places.size()) {
      detail::fail(ErrorKind::InvalidArgument, "`result_count` is {}; set it to {} for {}",
                   places.size(), made.size(), found.name());
    }
    hand_out(on, made, places);
  });
}

void kiln_result_release(DLTensor* result) { delete reinterpret_cast<HandedResult*>(result); }
