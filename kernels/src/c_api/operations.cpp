// The registry in C.
#include "kernels/src/c_api/boundary.hpp"
#include "kernels/src/operation/named_call.hpp"

#include <kiln/kernels/registry.hpp>

#include <llvm/ADT/STLExtras.h>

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

using Integers = std::span<const std::int64_t>;

Dims dims_of(Integers integers) {
  Dims dims;
  std::ranges::for_each(integers, [&](std::int64_t value) { dims.push_back(value); });
  return dims;
}

/// Throws unless they fit a Dims.
Integers integers_at(const std::int64_t* first, std::size_t count, std::string_view name) {
  const Integers integers = list(first, count, name);
  dims_of(integers);
  return integers;
}

StorageType single_dtype(DLDataType dtype, std::string_view name) {
  if (dtype.lanes > 1) {
    throw_error(ErrorKind::InvalidArgument, "`{}` has {} lanes; give it 1", name, dtype.lanes);
  }
  return from_dlpack(dtype);
}

/// A call's options by name. They point into the caller's memory, since a repeated call only adds
/// them to its key.
class GivenOptions {
public:
  /// `given` must outlive it.
  GivenOptions(const KilnStream& stream, const KilnRunOptions& given) : stream_(stream) {
    add_fields(given);
    for (const KilnOption& option : list(given.named, given.named_count, "options->named")) {
      element("options->named", &option - given.named, [&] { add_named(option); });
    }
  }

  void add_to(CallKey& key) const { add_to_key(key, std::span(options_)); }

  [[nodiscard]] std::vector<ops::NamedOption> owned() const {
    const auto own = llvm::makeVisitor(
        [](Integers integers) -> ops::OptionValue { return dims_of(integers); },
        [](std::string_view text) -> ops::OptionValue { return std::string(text); },
        [](const auto& value) -> ops::OptionValue { return value; });
    std::vector<ops::NamedOption> named;
    for (const auto& [name, value] : options_) {
      named.push_back({std::string(name), std::visit(own, value)});
    }
    return named;
  }

private:
  struct Option {
    std::string_view name;
    std::variant<bool, std::int64_t, double, Integers, StorageType, std::string_view, Tensor> value;

    template <class T>
    Option(std::string_view called, T held) : name(called), value(std::move(held)) {}
    void add_to(CallKey& key) const {
      add_to_key(key, name);
      add_to_key(key, value);
    }
  };

  void add_named(const KilnOption& option) {
    const char* const name = required(option.name, "name");
    if (option.tensor != nullptr) {
      options_.emplace_back(name, stream_.wrap(*option.tensor));
    } else if (option.text != nullptr) {
      options_.emplace_back(name, std::string_view(option.text));
    } else if (option.integers != nullptr || option.integer_count > 0) {
      options_.emplace_back(name, integers_at(option.integers, option.integer_count, "integers"));
    } else {
      options_.emplace_back(name, option.number);
    }
  }

  void add_spatial(std::string_view name, const KilnSpatial& given) {
    const std::span values(given.values);
    if (given.count > values.size()) {
      throw_error(ErrorKind::InvalidArgument, "`options->{}.count` is {}; the most is {}", name,
                  given.count, values.size());
    }
    if (given.count == 0) {
      throw_error(ErrorKind::InvalidArgument,
                  "`options->{}.count` is 0; count the values, or zero them for the default", name);
    }
    options_.emplace_back(name, Integers(values.first(given.count)));
  }

  /// Each field that is not zero is the option of its name.
  void add_fields(const KilnRunOptions& given) {
    const auto add_if = [&](std::string_view name, auto field, const auto& value_of) {
      if (field) {
        options_.emplace_back(name, value_of(field));
      }
    };
    const auto tensor = [&](const char* name) {
      return [=, this](const DLTensor* at) {
        return element(name, 0, [&] { return stream_.wrap(*at); });
      };
    };
    const auto text = [](std::string_view letters) { return letters; };
    const auto add_if_set = [&](std::string_view name, const KilnSpatial& field) {
      if (constexpr KilnSpatial unset{}; std::memcmp(&field, &unset, sizeof unset) != 0) {
        add_spatial(name, field);
      }
    };
    if (given.axis_count > 0) {
      options_.emplace_back("axis", integers_at(given.axes, given.axis_count, "options->axes"));
    } else if (given.axes != nullptr) {
      throw_error(
          ErrorKind::InvalidArgument,
          "`options->axis_count` is 0; count the axes, or make `axes` null for the default");
    }
    if (given.out_dtype.code != 0 || given.out_dtype.bits != 0 || given.out_dtype.lanes > 1) {
      options_.emplace_back("out_dtype", single_dtype(given.out_dtype, "options->out_dtype"));
    }
    add_if("keepdims", given.keepdims != 0, std::identity{});
    add_if("tf32", given.tf32 != 0, std::identity{});
    add_if("eps", given.eps, [](const double* eps) { return *eps; });
    add_if("bias", given.bias, tensor("options->bias"));
    add_if("residual", given.residual, tensor("options->residual"));
    add_if("activation", given.activation, text);
    add_if("layout", given.layout, text);
    add_if("groups", given.groups, std::identity{});
    add_if_set("stride", given.stride);
    add_if_set("padding", given.padding);
    add_if_set("padding_after", given.padding_after);
    add_if_set("dilation", given.dilation);
  }

  const KilnStream& stream_;
  llvm::SmallVector<Option, 16> options_;
};

ops::Overrides overrides_in(const KilnRunOptions& given) {
  if (given.vector_size < 0 || given.vector_size > max_lanes) {
    throw_error(ErrorKind::InvalidArgument, "`options->vector_size` is {}; the most is {}",
                given.vector_size, max_lanes);
  }
  return {given.strategy != nullptr ? given.strategy : "",
          given.vector_size != 0 ? std::optional(static_cast<int>(given.vector_size))
                                 : std::nullopt};
}

/// With no outputs, it gives new results.
std::vector<Tensor> run(const KilnStream& stream, const ops::Operation& operation,
                        std::span<const Tensor> operands,
                        std::optional<std::span<const Tensor>> outputs,
                        const KilnRunOptions* options) {
  std::optional<KilnRunOptions> converted;
  const bool is_this_version = options != nullptr && options->size == sizeof *options;
  const KilnRunOptions& given =
      is_this_version ? *options : converted.emplace(options_at(options, 72));
  const GivenOptions named(stream, given);
  CallKey key;
  add_to_key(key, operands);
  add_to_key(key, named);
  return run_named(operation, stream.stream, key,
                   {.operands = operands,
                    .outputs = outputs,
                    .overrides = overrides_in(given),
                    .spelling = OptionSpelling::FromC,
                    .make_options = [&] { return named.owned(); }});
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
    const KilnStream& on = *required(stream, "stream");
    const ops::Operation& found = ops::find_operation(required(operation, "operation"));
    const TensorList from = tensors_at(on, operands, operand_count, "operands");
    const TensorList to = tensors_at(on, outputs, output_count, "outputs");
    run(on, found, from, to, options);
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
    const std::vector<Tensor> made = run(*stream, found, from, std::nullopt, options);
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
    const Tensor tensor =
        on.empty(single_dtype(dtype, "dtype"), dims_of(list(shape, rank, "shape")));
    hand_out(on, {&tensor, 1}, {&made, 1});
  });
}

void kiln_result_release(DLTensor* result) { delete reinterpret_cast<HandedResult*>(result); }
