// Calls any operation through its table of options. Results come from the arguments' library.
#include "borrower.hpp"
#include "keys.hpp"
#include "language.hpp"

#include <llvm/ADT/StringMap.h>

namespace kiln::python {
namespace {

using ops::OptionInfo;
using ops::OptionType;
using Tensors = llvm::SmallVector<Tensor, 3>;

/// Traces it on scalars, so that it may branch on an element, and applies that to each lane.
Elementwise elementwise_of(nb::handle function, PythonKey& call_key) {
  if (PyCallable_Check(function.ptr()) == 0) {
    refuse(function, "a function");
  }
  PythonKey key;
  key.add(function);
  call_key.add(function);
  const Elementwise::Function expand = [function](Scope& s, const std::vector<Number>& operands) {
    const WithGil locked;
    std::vector<StorageType> dtypes;
    std::ranges::transform(operands, std::back_inserter(dtypes), &Number::dtype);
    const TracedFunction traced = until_types_settle([&](nb::object& carried) {
      const Elementwise::Function on_scalars = [&](Scope& own, const std::vector<Number>& values) {
        const nb::object results =
            expand_function(function, own, nb::list(nb::cast(values)), carried, false);
        const EnteredScope entered(own); // For a result that is a literal.
        const detail::Fields fields = Record(results).fields;
        return std::vector<Number>(fields.begin(), fields.end());
      };
      return trace(on_scalars, dtypes, {}, s.target());
    });
    return inline_call(s, traced, operands, here());
  };
  return {expand, {.key = std::string(key.is_whole() ? key.text() : "")}};
}

ops::OptionValue plain_value(const OptionInfo& option, nb::handle given) {
  if (option.type == OptionType::DType) {
    return from<AnyDType>(given).value;
  }
  if (nb::isinstance<nb::str>(given)) {
    return nb::cast<std::string>(given);
  }
  if (is_list(given) && nb::len(given) == 0) { // An empty axis would stand for all of them.
    refuse(given, fmt::format("one number or more as {}", option.name));
  }
  if (is_list(given)) {
    return from<Dims>(given);
  }
  const std::optional<Scalar> number = literal_in(given);
  if (!number) {
    refuse(given, fmt::format("{} as {}", option.expected(), option.name));
  }
  switch (kind_of(number->dtype())) {
  case Kind::Bool: return number->as<bool>();
  case Kind::Int: return number->as<std::int64_t>();
  default: return number->as<double>();
  }
}

/// One call's arguments, as the operation takes them.
class Call {
public:
  Call(const ops::Operation& operation, const nb::args& args, const nb::kwargs& kwargs)
      : operation_(operation) {
    key_.add_bytes(&operation);
    std::ranges::for_each(args, [&](nb::handle given) { borrower.note(given); });
    llvm::SmallVector<std::pair<std::string_view, nb::handle>> keywords;
    bool has_functions = false;
    for (const auto [key, value] : kwargs) {
      if (!value.is_none()) {
        const auto name = keywords.emplace_back(nb::cast<std::string_view>(key), value).first;
        has_functions = has_functions || name == "read" || name == "write";
        borrower.note(value);
      }
    }
    key_.add_bytes(borrower.library());
    std::size_t count = args.size();
    while (count > 0 && args[count - 1].is_none()) {
      --count;
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (i == 0 && has_functions && operation.fusion().reads) {
        add_each(fused_.inputs, args[0], "an input");
      } else if (count == 1 && operation.operand_count() == ops::any_number && is_list(args[0])) {
        for (const nb::handle one : args[0]) {
          operands.push_back(read(one, "an operand"));
        }
      } else {
        operands.push_back(read(
            args[i], is_tensor(args[i]) ? "an operand" : "an operand (options go by keyword)"));
      }
    }
    for (const auto& [name, value] : keywords) {
      key_.add_text(name);
      add_keyword(name, value);
    }
    key_.add_bytes(borrower.ordinal());
    if (!fused_.extras.empty() && !fused_.write) {
      throw Error(ErrorKind::InvalidArgument, "extras are operands of write; give that too",
                  here());
    }
    choices.fused = has_functions ? &fused_ : nullptr;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  /// What decides the results' dtypes and layouts. It is empty if that cannot be told.
  [[nodiscard]] std::string_view key() const { return key_.is_whole() ? key_.text() : ""; }

  Borrower borrower;
  Tensors operands;
  ops::Choices choices;
  /// Null unless the caller gave outputs.
  nb::handle out;

private:
  Tensor read(nb::handle given, std::string_view label, Use use = Use::Read) {
    Tensor tensor = borrower.borrow(given, use, label);
    key_.add_bytes(tensor.rank() << 8 | static_cast<int>(tensor.dtype()));
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      key_.add_bytes(std::array{tensor.shape(axis), tensor.stride(axis)});
    }
    first_dtype_ = first_dtype_.value_or(tensor.dtype());
    return tensor;
  }

  /// Python's numbers take the first tensor's dtype if both are integers, and are else f32, or f64
  /// beside f64.
  Scalar weak_scalar(nb::handle given) const {
    const auto literal = from<Scalar>(given);
    const StorageType beside =
        first_dtype_.value_or(PyLong_CheckExact(given.ptr()) ? StorageType(i64) : f32);
    if (PyLong_CheckExact(given.ptr()) && kind_of(beside) == Kind::Int) {
      return {literal, beside, here()};
    }
    const bool is_weak = PyLong_CheckExact(given.ptr()) || PyFloat_CheckExact(given.ptr());
    return is_weak ? Scalar(literal, beside == f64 ? beside : f32, here()) : literal;
  }

  void add_each(std::vector<TensorOrScalar>& all, nb::handle given, std::string_view label) {
    const nb::object list = is_list(given) ? nb::borrow(given) : nb::make_tuple(given);
    for (const nb::handle one : list) {
      all.push_back(is_tensor(one) ? TensorOrScalar(read(one, label)) : Scalar(0));
    }
    for (std::size_t i = 0; const nb::handle one : list) {
      if (auto* const scalar = std::get_if<Scalar>(&all[i])) {
        *scalar = weak_scalar(one);
        key_.add_bytes(std::array{i, static_cast<std::size_t>(scalar->dtype())});
      }
      ++i;
    }
  }

  void add_keyword(std::string_view name, nb::handle value) {
    const Fusion fusion = operation_.fusion();
    const auto option = std::ranges::find(operation_.options(), name, &OptionInfo::name);
    if (option != operation_.options().end()) {
      add_option(*option, value);
    } else if (name == "out") {
      out = value;
    } else if (name == "strategy" && nb::isinstance<nb::str>(value)) {
      choices.strategy = nb::cast<std::string>(value);
    } else if (name == "read" && fusion.reads) {
      fused_.read = elementwise_of(value, key_);
    } else if (name == "write" && fusion.writes) {
      fused_.write = elementwise_of(value, key_);
    } else if (name == "extras" && fusion.writes) {
      add_each(fused_.extras, value, "an extra");
    } else if (name == "strategy") {
      refuse(value, "text as its strategy");
    } else {
      from_package("ops", "_refuse_keyword")(operation_.name(), name);
    }
  }

  void add_option(const OptionInfo& option, nb::handle value) {
    if (option.type == OptionType::Tensors && is_list(value)) {
      for (const nb::handle one : value) {
        choices.options.push_back({option.name, read(one, option.name)});
      }
    } else if (option.type == OptionType::Tensor || option.type == OptionType::Tensors) {
      choices.options.push_back(
          {option.name, read(value, option.name, option.is_updated ? Use::Written : Use::Read)});
    } else if (option.type == OptionType::Function && !nb::isinstance<nb::str>(value)) {
      choices.options.push_back({option.name, elementwise_of(value, key_)});
    } else {
      choices.options.push_back({option.name, plain_value(option, value)});
      key_.add(value);
    }
  }

  using Fusion = ops::Fusion;

  const ops::Operation& operation_;
  FusedArgs fused_;
  PythonKey key_;
  std::optional<StorageType> first_dtype_;
};

nb::list as_objects(const std::vector<Tensor>& tensors, const std::optional<Stream>& stream) {
  nb::list objects;
  for (const Tensor& tensor : tensors) {
    objects.append(TensorObject{tensor, stream});
  }
  return objects;
}

nb::object one_or_all(const nb::list& results) {
  return results.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
}

class PythonOperation {
public:
  explicit PythonOperation(ops::Operation given) : operation(std::move(given)) {}

  nb::object call(const nb::args& args, const nb::kwargs& kwargs) {
    Call own(operation, args, kwargs);
    if (own.out.is_valid()) {
      run_into(own, own.out, Use::Written);
      return nb::borrow(own.out);
    }
    const nb::object allocate = allocator_for(own);
    if (!allocate.is_none()) {
      nb::object results = allocate();
      run_into(own, results, Use::Made);
      return results;
    }
    const Stream& stream = own.borrower.stream();
    const nb::list results = as_objects(
        unlocked(own, [&] { return operation.run_all(stream, own.operands, own.choices); }),
        stream);
    const Library* const library = own.borrower.library();
    return one_or_all(library == nullptr ? results
                                         : nb::list(library->adapter.attr("adopt")(results)));
  }

  ops::Operation operation;

private:
  template <class Run> std::invoke_result_t<Run> unlocked(Call& own, const Run& run) {
    const Device& device = own.borrower.stream().device();
    if (watched_ != device) {
      allow_interruption(watched_.emplace(device));
    }
    const WithoutGil released;
    auto results = run();
    device.check();
    return results;
  }

  void run_into(Call& own, nb::handle results, Use use) {
    Tensors outputs;
    const auto add = [&](nb::handle one) {
      outputs.push_back(own.borrower.borrow(one, use, "out"));
    };
    is_list(results) ? static_cast<void>(std::ranges::for_each(results, add)) : add(results);
    const Stream& stream = own.borrower.stream();
    unlocked(own, [&] {
      operation.run_into(stream, own.operands, outputs, own.choices);
      return true;
    });
  }

  /// A function that makes the results, or None if Kiln is to make them.
  nb::object allocator_for(Call& own) {
    constexpr std::size_t most_signatures = 1024;
    const Library* const library = own.borrower.library();
    if (library == nullptr || !own.borrower.allocates_in_library()) {
      return nb::none();
    }
    if (const auto found = allocators_.find(own.key()); found != allocators_.end()) {
      return found->second;
    }
    std::vector<Tensor> results;
    try {
      results = operation.infer(own.operands, own.choices);
    } catch (const Error&) {
      return nb::none(); // A bare function has no `infer`. Any other call fails again when it runs.
    }
    nb::object allocate = library->adapter.attr("allocator")(own.borrower.leader(),
                                                             as_objects(results, std::nullopt));
    if (allocators_.size() >= most_signatures) {
      allocators_.clear();
    }
    if (!own.key().empty()) {
      allocators_[own.key()] = allocate;
    }
    return allocate;
  }

  llvm::StringMap<nb::object> allocators_;
  std::optional<Device> watched_;
};

void bind_option(nb::module_& module) {
  using enum OptionType;
  nb::enum_<OptionType>(module, "OptionType")
      .value("FLAG", Flag)
      .value("INTEGER", Integer)
      .value("NUMBER", Number)
      .value("INTEGERS", Integers)
      .value("DTYPE", DType)
      .value("WORD", Word)
      .value("TEXT", Text)
      .value("TENSOR", Tensor)
      .value("TENSORS", Tensors)
      .value("FUNCTION", Function);
  nb::class_<OptionInfo>(module, "Option", "One row of an operation's table of options.")
      .def_ro("name", &OptionInfo::name)
      .def_ro("summary", &OptionInfo::summary)
      .def_ro("type", &OptionInfo::type)
      .def_ro("is_updated", &OptionInfo::is_updated)
      .def_ro("words", &OptionInfo::words);
}

} // namespace

void bind_operations(nb::module_& module) {
  bind_option(module);
  using Self = const PythonOperation&;
  static const std::array slots{call_slot<PythonOperation, &PythonOperation::call>(),
                                PyType_Slot{}};
  nb::class_<PythonOperation>(module, "_Operation", nb::type_slots(slots.data()))
      .def("__init__",
           [](PythonOperation* self, std::string_view name) {
             new (self)
                 PythonOperation(name == "map" ? ops::map_operation() : ops::find_operation(name));
           })
      .def("_infer",
           [](Self self, const nb::args& args, const nb::kwargs& kwargs) {
             const Call own(self.operation, args, kwargs);
             return as_objects(self.operation.infer(own.operands, own.choices), std::nullopt);
           })
      .def(
          "describe",
          [](Self self, const nb::args& args, const nb::kwargs& kwargs) {
            Call own(self.operation, args, kwargs);
            return self.operation.describe(own.borrower.stream().device(), own.operands,
                                           own.choices);
          },
          "The plan that such a call would take, in one line.")
      .def_prop_ro("name", [](Self self) { return self.operation.name(); })
      .def_prop_ro("summary", [](Self self) { return self.operation.summary(); })
      .def_prop_ro("options", [](Self self) { return self.operation.options(); })
      .def_prop_ro("strategies", [](Self self) { return self.operation.strategies(); })
      .def_prop_ro("operand_count", [](Self self) { return self.operation.operand_count(); })
      .def_prop_ro("takes_a_list",
                   [](Self self) { return self.operation.operand_count() == ops::any_number; })
      .def_prop_ro("optional_operands",
                   [](Self self) { return self.operation.optional_operands(); })
      .def_prop_ro("result_count", [](Self self) { return self.operation.result_count(); })
      .def_prop_ro("fuses_read", [](Self self) { return self.operation.fusion().reads; })
      .def_prop_ro("fuses_write", [](Self self) { return self.operation.fusion().writes; });
  module.def("_operation_names", [] {
    std::vector<std::string> names;
    std::ranges::transform(ops::operations(), std::back_inserter(names), &ops::Operation::name);
    return names;
  });
}

} // namespace kiln::python
