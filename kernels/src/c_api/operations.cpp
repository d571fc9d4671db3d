// The registry in C.
#include "kernels/src/c_api/boundary.hpp"

#include <kiln/kernels/registry.hpp>

#include <algorithm>
#include <utility>

namespace kiln::detail::c_api {
namespace {

/// The caller gets a pointer to the first member, and gives it back.
struct HandedResult {
  DLTensor view;
  std::shared_ptr<DLTensor> kept;
};
static_assert(std::is_standard_layout_v<HandedResult>);

Dims integers_at(const std::int64_t* first, std::size_t count, std::string_view name) {
  Dims integers;
  for (const std::int64_t value : list(first, count, name)) {
    integers.push_back(value);
  }
  return integers;
}

StorageType single_dtype(DLDataType dtype, std::string_view name) {
  if (dtype.lanes > 1) {
    throw_error(ErrorKind::InvalidArgument, "`{}` has {} lanes; give it 1", name, dtype.lanes);
  }
  return from_dlpack(dtype);
}

/// A call's options by name. The thread keeps their lists' memory for its next call.
class NamedChoices {
public:
  NamedChoices(const KilnStream& stream, const KilnRunOptions* options) : stream_(stream) {
    const KilnRunOptions given = options_at(options, 72);
    choices_.strategy = given.strategy != nullptr ? given.strategy : "";
    if (given.vector_size < 0 || given.vector_size > max_lanes) {
      throw_error(ErrorKind::InvalidArgument, "`options->vector_size` is {}; the most is {}",
                  given.vector_size, max_lanes);
    }
    choices_.vector_size =
        given.vector_size != 0 ? std::optional(static_cast<int>(given.vector_size)) : std::nullopt;
    add_fields(given);
    for (const KilnOption& option : list(given.named, given.named_count, "options->named")) {
      element("options->named", &option - given.named, [&] { add_named(option); });
    }
  }
  NamedChoices(const NamedChoices&) = delete;
  NamedChoices& operator=(const NamedChoices&) = delete;
  ~NamedChoices() {
    choices_.options.clear();
    spare = std::move(choices_);
  }

  [[nodiscard]] const ops::Choices& get() const { return choices_; }

private:
  void add(const char* name, ops::OptionValue value) {
    choices_.options.push_back({name, std::move(value)});
  }

  void add_named(const KilnOption& option) {
    const char* const name = required(option.name, "name");
    if (option.tensor != nullptr) {
      add(name, stream_.wrap(*option.tensor));
    } else if (option.text != nullptr) {
      add(name, option.text);
    } else if (option.integers != nullptr || option.integer_count > 0) {
      add(name, integers_at(option.integers, option.integer_count, "integers"));
    } else {
      add(name, option.number);
    }
  }

  void add_spatial(const char* name, const KilnSpatial& given) {
    const std::span values(given.values);
    if (given.count > values.size()) {
      throw_error(ErrorKind::InvalidArgument, "`options->{}.count` is {}; the most is {}", name,
                  given.count, values.size());
    }
    if (given.count > 0) {
      add(name, integers_at(values.data(), given.count, name));
    } else if (std::ranges::any_of(values, [](std::int64_t value) { return value != 0; })) {
      throw_error(ErrorKind::InvalidArgument,
                  "`options->{}.count` is 0; count the values, or zero them for the default", name);
    }
  }

  /// Each field that is not zero is the option of its name.
  void add_fields(const KilnRunOptions& given) {
    const auto add_if = [&](const char* name, auto field, const auto& value_of) {
      if (field) {
        add(name, value_of(field));
      }
    };
    const auto tensor = [&](const char* name) {
      return [=, this](const DLTensor* at) { return tensors_at(stream_, at, 1, name).front(); };
    };
    if (given.axis_count > 0) {
      add("axis", integers_at(given.axes, given.axis_count, "options->axes"));
    } else if (given.axes != nullptr) {
      throw_error(
          ErrorKind::InvalidArgument,
          "`options->axis_count` is 0; count the axes, or make `axes` null for the default");
    }
    if (given.out_dtype.code != 0 || given.out_dtype.bits != 0 || given.out_dtype.lanes > 1) {
      add("out_dtype", single_dtype(given.out_dtype, "options->out_dtype"));
    }
    add_if("keepdims", given.keepdims != 0, std::identity{});
    add_if("tf32", given.tf32 != 0, std::identity{});
    add_if("eps", given.eps, [](const double* eps) { return *eps; });
    add_if("bias", given.bias, tensor("options->bias"));
    add_if("residual", given.residual, tensor("options->residual"));
    add_if("activation", given.activation, std::identity{});
    add_if("layout", given.layout, std::identity{});
    add_if("groups", given.groups, std::identity{});
    add_spatial("stride", given.stride);
    add_spatial("padding", given.padding);
    add_spatial("padding_after", given.padding_after);
    add_spatial("dilation", given.dilation);
  }

  static inline thread_local ops::Choices spare;

  const KilnStream& stream_;
  ops::Choices choices_ = std::exchange(spare, {});
};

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
    const TensorList from = tensors_at(*stream, operands, operand_count, "operands");
    const TensorList to = tensors_at(*stream, outputs, output_count, "outputs");
    found.run_into(on, from, to, NamedChoices(*stream, options).get());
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
    const TensorList from = tensors_at(*stream, operands, operand_count, "operands");
    const std::vector<Tensor> made = found.run_all(on, from, NamedChoices(*stream, options).get());
    if (made.size() != places.size()) {
      throw_error(ErrorKind::InvalidArgument, "`result_count` is {}; set it to {} for {}",
                  places.size(), made.size(), found.name());
    }
    hand_out(on, made, places);
  });
}

KilnStatus kiln_tensor_new(const KilnStream* stream, DLDataType dtype, const std::int64_t* shape,
                           std::size_t rank, DLTensor** result) {
  return guarded([&] {
    DLTensor*& made = cleared(result, "result");
    const Stream& on = required(stream, "stream")->stream;
    const Tensor tensor = on.empty(single_dtype(dtype, "dtype"), integers_at(shape, rank, "shape"));
    hand_out(on, {&tensor, 1}, {&made, 1});
  });
}

void kiln_result_release(DLTensor* result) { delete reinterpret_cast<HandedResult*>(result); }
