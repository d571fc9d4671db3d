// Launches a Python function as a kernel. A repeated launch runs no Python: the function's key
// finds its variant.
#include "borrower.hpp"
#include "keys.hpp"
#include "language.hpp"

namespace kiln::python {
namespace {

/// What a parameter's annotation makes it.
enum class Role : std::uint8_t { In, Out, Float, Int, Bool, Number, Divisor, Constant };

struct Parameter {
  std::string name;
  Role role;
  /// Null if it has none.
  nb::object default_value;

  [[nodiscard]] bool takes_tensors() const { return role == Role::In || role == Role::Out; }
};

using Given = llvm::SmallVector<nb::handle, 12>;

/// Python's numbers have no dtype, so they take the role's usual one.
Scalar scalar_for(const Parameter& parameter, nb::handle given) {
  const auto literal = from<Scalar>(given);
  const bool is_integer = PyLong_CheckExact(given.ptr());
  if (!is_integer && !PyFloat_CheckExact(given.ptr())) {
    return literal;
  }
  const auto dtype = is_integer && parameter.role != Role::Float ? StorageType(index_type) : f32;
  try {
    return {literal, dtype};
  } catch (const Error&) {
    return {literal, dtype, here()}; // Finding the line is slow, so only an error does that.
  }
}

/// The arguments of one launch, in the order of the parameters.
class Arguments {
public:
  Arguments(std::span<const Parameter> parameters, const Given& given, nb::handle function)
      : parameters_(parameters), given_(given) {
    std::size_t most = 0;
    for (std::size_t i = 0; i < given.size(); ++i) {
      most += is_list(given[i]) ? nb::len(given[i]) : 1;
      borrower.note(parameters[i].takes_tensors() ? given[i] : nb::none());
    }
    held_.reserve(most); // `collected` points into it.
    key_.add(function);
  }

  [[nodiscard]] bool is_key_whole() const { return key_.is_whole(); }

  void convert() {
    for (std::size_t i = 0; i < given_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      if (parameter.role == Role::Constant || given_[i].is_none()) {
        key_.add(given_[i]);
      } else if (is_list(given_[i])) {
        key_.add_bytes(nb::len(given_[i]) << 8 | 0xff);
        std::ranges::for_each(given_[i], [&](nb::handle one) { hold(parameter, one); });
      } else {
        key_.add_bytes(std::size_t{0xfe});
        hold(parameter, given_[i]);
      }
    }
    if (!key_.is_whole()) {
      refuse_tensors_as_constants();
    }
  }

  [[nodiscard]] KernelArguments collected() const {
    KernelArguments all;
    all.add<std::string_view>(key_.is_whole() ? key_.text() : std::string_view());
    for (const auto& [role, value] : held_) {
      if (const auto* const tensor = std::get_if<Tensor>(&value)) {
        role == Role::In ? all.add<In<Number>>(*tensor) : all.add<Out<Number>>(*tensor);
      } else if (const auto* const scalar = std::get_if<Scalar>(&value)) {
        all.add<Number>(*scalar);
      } else {
        all.add<Divisor>(std::get<Divisor::Argument>(value));
      }
    }
    return all;
  }

  /// What the function gets after its scope.
  [[nodiscard]] nb::list declare(Declarer& declarer) const {
    nb::list declared;
    const Held* next = held_.begin();
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (parameters_[i].role == Role::Constant || given_[i].is_none()) {
        declarer.skip();
        declared.append(given_[i]);
      } else if (is_list(given_[i])) {
        declared.append(declarer.group([&] {
          nb::list elements;
          for (std::size_t count = nb::len(given_[i]); count > 0; --count) {
            elements.append(declare(declarer, *next++));
          }
          return elements;
        }));
      } else {
        declared.append(declare(declarer, *next++));
      }
    }
    return declared;
  }

  Borrower borrower;

private:
  struct Held {
    Role role;
    std::variant<Tensor, Scalar, Divisor::Argument> value;
  };

  void hold(const Parameter& parameter, nb::handle given) {
    if (parameter.takes_tensors()) {
      const Use use = parameter.role == Role::Out ? Use::Written : Use::Read;
      held_.push_back({parameter.role, borrower.borrow(given, use, parameter.name)});
    } else if (parameter.role == Role::Divisor) {
      held_.push_back({parameter.role, Divisor::Argument(from<Dims>(given)[0], here())});
    } else {
      held_.push_back({parameter.role, scalar_for(parameter, given)});
    }
  }

  static nb::object declare(Declarer& declarer, const Held& held) {
    const auto scalar = [&](Kind kind) {
      return nb::cast(Value(declarer.scalar(std::get<Scalar>(held.value), kind)));
    };
    switch (held.role) {
    case Role::In: return nb::cast(declarer.declare<In<Number>>(std::get<Tensor>(held.value)));
    case Role::Out: return nb::cast(declarer.declare<Out<Number>>(std::get<Tensor>(held.value)));
    case Role::Float: return scalar(Kind::Float);
    case Role::Int: return scalar(Kind::Int);
    case Role::Bool: return scalar(Kind::Bool);
    case Role::Number: return scalar(Kind::Number);
    default: return nb::cast(declarer.declare<Divisor>(std::get<Divisor::Argument>(held.value)));
    }
  }

  void refuse_tensors_as_constants() const {
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (parameters_[i].role == Role::Constant && is_tensor(given_[i])) {
        refuse(given_[i],
               fmt::format("a constant as {} (for a tensor, annotate it as kiln.In or kiln.Out)",
                           parameters_[i].name));
      }
    }
  }

  std::span<const Parameter> parameters_;
  const Given& given_;
  PythonKey key_;
  llvm::SmallVector<Held, 6> held_;
};

class PythonKernel {
public:
  PythonKernel(const std::string& name, nb::object function, std::vector<Parameter> parameters,
               KernelOptions options)
      : function_(std::move(function)), parameters_(std::move(parameters)),
        retraced_(name, options), keyed_(name, (options.fixed = options.bounded = true, options)) {}

  /// Gives `use(kernel, stream, arguments, expand, line)`, which runs without the GIL.
  template <class Use>
  auto with_call(const nb::args& args, const nb::kwargs& kwargs, const Use& use) const {
    const Given given = match(args, kwargs);
    Arguments arguments(parameters_, given, function_);
    const Stream& stream = arguments.borrower.stream();
    arguments.convert();
    const Location at = here();
    return until_types_settle([&](nb::object& carried) {
      const auto expand = [&](Declarer& declarer) {
        const WithGil locked;
        const nb::list declared = arguments.declare(declarer);
        Scope s(declarer.builder());
        expand_function(function_, s, declared, carried, true);
      };
      const WithoutGil unlocked;
      return use(arguments.is_key_whole() ? keyed_ : retraced_, stream, arguments.collected(),
                 std::cref(expand), at);
    });
  }

  /// The function's globals hold the kernel, so the collector must see through it.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) {
      Py_VISIT(nb::inst_ptr<PythonKernel>(self)->function_.ptr());
    }
    return 0;
  }

private:
  [[nodiscard]] Given match(const nb::args& args, const nb::kwargs& kwargs) const {
    Given given;
    for (const nb::handle argument : args) {
      given.push_back(argument);
    }
    std::size_t named = 0;
    while (given.size() < parameters_.size()) {
      const Parameter& parameter = parameters_[given.size()];
      const nb::handle value =
          kwargs.empty() ? nullptr : PyDict_GetItemString(kwargs.ptr(), parameter.name.c_str());
      named += value.is_valid() ? 1 : 0;
      given.push_back(value.is_valid() ? value : parameter.default_value);
    }
    if (given.size() > parameters_.size() || named != kwargs.size() ||
        !std::ranges::all_of(given, &nb::handle::is_valid)) {
      from_package("_kernel", "refuse_arguments")(function_, args, kwargs);
    }
    return given;
  }

  nb::object function_;
  std::vector<Parameter> parameters_;
  /// For launches whose key is not whole, and for the others.
  ErasedKernel retraced_;
  ErasedKernel keyed_;
};

/// `kernel[grid]`.
struct Launch {
  nb::object kernel;
  Grid grid;

  [[nodiscard]] const PythonKernel& own() const { return *nb::inst_ptr<PythonKernel>(kernel); }
};

PyObject* with_grid(PyObject* kernel, PyObject* grid) {
  return in_slot<const PythonKernel>(kernel, [&](const PythonKernel& /*own*/) {
    static const nb::handle type = nb::type<Grid>();
    const bool is_grid = nb::handle(grid).type().is(type) && nb::inst_ready(grid);
    return nb::cast(
        Launch{nb::borrow(kernel), is_grid ? *nb::inst_ptr<Grid>(grid) : Grid(from<Dim3>(grid))});
  });
}

nb::object launch(const Launch& self, const nb::args& args, const nb::kwargs& kwargs) {
  self.own().with_call(args, kwargs,
                       [&](const ErasedKernel& kernel, const Stream& stream,
                           KernelArguments&& arguments, const ErasedKernel::Expand& expand,
                           Location at) {
                         kernel.launch(stream, self.grid, std::move(arguments), expand, at);
                         stream.device().check();
                       });
  return nb::none();
}

CompiledKernel compile(const Launch& self, const nb::args& args, const nb::kwargs& kwargs) {
  return self.own().with_call(
      args, kwargs,
      [&](const ErasedKernel& kernel, const Stream& stream, KernelArguments&& arguments,
          const ErasedKernel::Expand& expand, Location at) {
        return kernel.compile(stream.device(), self.grid, std::move(arguments), expand, at);
      });
}

void construct(PythonKernel* self, const std::string& name, nb::object function,
               const nb::list& listed, bool checked, bool strict) {
  KernelOptions options{.checked = checked, .strict = strict};
  std::vector<Parameter> parameters;
  for (const nb::handle one : listed) {
    parameters.push_back({nb::cast<std::string>(one[0]), nb::cast<Role>(one[1]),
                          nb::len(one) > 2 ? nb::object(one[2]) : nb::object()});
    options.parameter_names.push_back(parameters.back().name);
  }
  new (self) PythonKernel(name, std::move(function), std::move(parameters), std::move(options));
}

/// Lets Ctrl-C stop a tuning between its stages.
void check_signals(const TuningProgress& /*progress*/) {
  const WithGil locked;
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

std::optional<std::string> tune(const Autotuner& self, const Stream& stream,
                                const std::vector<StorageType>& dtypes, const Dims& sizes,
                                const std::string& layout, const std::vector<TensorObject>& outputs,
                                const nb::callable& launch) {
  std::vector<Tensor> tensors;
  std::ranges::transform(outputs, std::back_inserter(tensors), &TensorObject::tensor);
  const auto launcher = [&](const Stream& on, std::string_view candidate,
                            std::span<const Tensor> to) {
    const WithGil locked;
    std::vector<TensorObject> objects;
    std::ranges::transform(to, std::back_inserter(objects),
                           [&](const Tensor& tensor) { return TensorObject{tensor, on}; });
    try {
      call_python(launch, on, candidate, std::move(objects));
    } catch (nb::python_error& error) {
      rethrow_in_cpp(error); // The tuner skips a candidate that does not fit.
    }
  };
  allow_interruption(stream.device());
  const WithoutGil unlocked;
  return std::optional<std::string>(
      self.tune(stream, {dtypes, sizes, layout}, tensors, launcher, Tuning::Always));
}

} // namespace

void allow_interruption(const Device& device) { watch_tuning(device, check_signals); }

void bind_kernels(nb::module_& module) {
  nb::enum_<Role>(module, "_Role")
      .value("IN", Role::In)
      .value("OUT", Role::Out)
      .value("FLOAT", Role::Float)
      .value("INT", Role::Int)
      .value("BOOL", Role::Bool)
      .value("NUMBER", Role::Number)
      .value("DIVISOR", Role::Divisor)
      .value("CONSTANT", Role::Constant);
  static const std::array launch_slots{call_slot<const Launch, launch>(), PyType_Slot{}};
  nb::class_<Launch>(
      module, "Launch",
      "A kernel with its grid. Calling it queues the kernel, and first compiles it if need be.",
      nb::type_slots(launch_slots.data()))
      .def("compile", compile, "The variant that such a launch would use. It launches nothing.");
  static std::array slots{
      PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(PythonKernel::traverse)},
      PyType_Slot{Py_mp_subscript, reinterpret_cast<void*>(with_grid)}, PyType_Slot{}};
  nb::class_<PythonKernel>(module, "_Kernel", nb::type_slots(slots.data()))
      .def("__init__", construct);
  nb::class_<Autotuner>(module, "_Autotuner")
      .def("__init__",
           [](Autotuner* self, const std::string& name, const std::vector<std::string>& candidates,
              const std::string& revision) {
             new (self) Autotuner(name, candidates, {.revision = revision});
           })
      .def("tune", tune);
}

} // namespace kiln::python
