// How each C++ type of kernel parameter is passed, keyed and declared.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/frontend/constants.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/runtime/tensor.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace kiln {
namespace detail {
template <class P> struct Parameter;
} // namespace detail

/// What a launch passes for a parameter of type `P`, such as a Tensor for an `In<Float>`.
template <class P> using ArgumentFor = typename detail::Parameter<P>::Argument;

/// A launch's arguments, sorted by how they travel. Usual launches fit with no allocation.
struct KILN_API KernelArguments {
  /// Adds the argument of the next parameter. Unless that is a constant, it must outlive this.
  template <class P> void add(const ArgumentFor<P>& argument) {
    detail::Parameter<P>::collect(*this, argument);
  }
  template <class P>
    requires(!std::same_as<ArgumentFor<P>, P>)
  void add(const ArgumentFor<P>&& temporary) = delete;

  /// Puts these in the places of the last outputs, and gives each the vector size that it replaces.
  /// They must outlive this.
  void replace_last_outputs(std::span<Tensor> outputs);

  detail::InlineVector<const Tensor*, 16> tensors;
  /// By tensor: `In` or `Out`.
  detail::InlineVector<ir::Space, 16> spaces;
  detail::InlineVector<const Scalar*, 16> scalars;
  /// The constants are first.
  detail::Key key;
};

/// Appends a kernel's run-time parameters, in order.
class KILN_API Declarer {
public:
  Declarer(ir::Builder builder, std::string_view kernel, std::span<const std::string> names,
           Location at)
      : builder_(std::move(builder)), kernel_(kernel), names_(names), at_(at) {}

  [[nodiscard]] const ir::Builder& builder() const { return builder_; }

  /// The next parameter, as the kernel's body sees it.
  template <class P> P declare(const ArgumentFor<P>& argument) {
    return detail::Parameter<P>::declare(*this, argument);
  }

  ir::Value tensor(const Tensor& argument, Kind kind, ir::Space space);
  ir::Value scalar(Scalar argument, Kind kind);
  /// Passes over a constant, or a tensor that is absent.
  void skip() { ++path_.back(); }

  /// Gives `declare()`, whose parameters are the parts of one: a struct's fields, a list's
  /// elements.
  template <class Declare> auto group(const Declare& declare) {
    path_.push_back(0);
    auto whole = declare();
    path_.pop_back();
    skip();
    return whole;
  }

private:
  ir::Value append(ir::Type type, int rank, Kind kind);

  ir::Builder builder_;
  std::string_view kernel_;
  std::span<const std::string> names_;
  Location at_;
  /// The next parameter's position, then its position in each group that it is part of.
  std::vector<std::size_t> path_{0};
};

namespace detail {

/// A parameter of any type not named below is a compile-time constant.
template <class P> struct Parameter {
  using Argument = P;
  static void collect(KernelArguments& arguments, const P& value) {
    add_constant(arguments.key, value);
  }
  static P declare(Declarer& declarer, const P& value) {
    declarer.skip();
    return value;
  }
};

template <Kind K> struct Parameter<Handle<K>> {
  using Argument = Scalar;
  static void collect(KernelArguments& arguments, const Scalar& value) {
    arguments.scalars.push_back(&value);
  }
  static Handle<K> declare(Declarer& declarer, const Scalar& value) {
    return Handle<K>(declarer.scalar(value, K));
  }
};

template <class P, Kind K, ir::Space S> struct TensorParameter {
  using Argument = Tensor;
  static void collect(KernelArguments& arguments, const Tensor& tensor) {
    arguments.tensors.push_back(&tensor);
    arguments.spaces.push_back(S);
  }
  static P declare(Declarer& declarer, const Tensor& tensor) {
    return P(declarer.tensor(tensor, K, S));
  }
};

template <class H> struct Parameter<In<H>> : TensorParameter<In<H>, H::kind, ir::Space::In> {};
template <class H> struct Parameter<Out<H>> : TensorParameter<Out<H>, H::kind, ir::Space::Out> {};

template <> struct Parameter<Divisor> {
  using Argument = Divisor::Argument;

  static void collect(KernelArguments& arguments, const Argument& divisor) {
    for (const Scalar* scalar : {&divisor.value, &divisor.multiplier, &divisor.shift}) {
      arguments.scalars.push_back(scalar);
    }
  }

  static Divisor declare(Declarer& declarer, const Argument& divisor) {
    const auto part = [&](Scalar scalar) { return Int(declarer.scalar(scalar, Kind::Int)); };
    return declarer.group([&] {
      return Divisor{part(divisor.value), part(divisor.multiplier), part(divisor.shift)};
    });
  }
};

/// Whether the argument is there is part of the key.
template <class P> struct Parameter<std::optional<P>> {
  using Argument = std::optional<typename Parameter<P>::Argument>;
  static void collect(KernelArguments& arguments, const Argument& value) {
    add_bytes(arguments.key, value.has_value());
    if (value) {
      Parameter<P>::collect(arguments, *value);
    }
  }
  static std::optional<P> declare(Declarer& declarer, const Argument& value) {
    if (value) {
      return Parameter<P>::declare(declarer, *value);
    }
    declarer.skip();
    return std::nullopt;
  }
};

/// A parameter that is not a constant: its argument has another type.
template <class P>
concept RunTime = !std::same_as<typename Parameter<P>::Argument, P>;

/// A list's length is part of the key.
template <RunTime P> struct Parameter<std::vector<P>> {
  using Argument = std::vector<typename Parameter<P>::Argument>;

  static void collect(KernelArguments& arguments, const Argument& list) {
    add_bytes(arguments.key, list.size());
    for (const auto& element : list) {
      Parameter<P>::collect(arguments, element);
    }
  }

  static std::vector<P> declare(Declarer& declarer, const Argument& list) {
    return declarer.group([&] {
      std::vector<P> declared;
      declared.reserve(list.size());
      for (const auto& element : list) {
        declared.push_back(Parameter<P>::declare(declarer, element));
      }
      return declared;
    });
  }
};

template <class P, class Fields> struct StructParameter;

/// A struct's argument has one for each field, in braces.
template <class P, class... F> struct StructParameter<P, TypeList<F...>> {
  using Argument = std::tuple<typename Parameter<F>::Argument...>;

  static void collect(KernelArguments& arguments, const Argument& fields) {
    std::apply([&](const auto&... field) { (Parameter<F>::collect(arguments, field), ...); },
               fields);
  }

  static P declare(Declarer& declarer, const Argument& fields) {
    const auto each = [&](const auto&... field) {
      return P{Parameter<F>::declare(declarer, field)...};
    };
    return declarer.group([&] { return std::apply(each, fields); });
  }
};

template <class... F> constexpr bool has_run_time_field(TypeList<F...> /*fields*/) {
  return (RunTime<F> || ...);
}

/// An array's one type is asked directly, since a constant one can be of any length.
template <class P> constexpr bool is_run_time_struct() {
  if constexpr (!std::is_aggregate_v<P>) {
    return false;
  } else if constexpr (is_sequence<P>) {
    return RunTime<typename P::value_type>;
  } else {
    return has_run_time_field(FieldsOf<P>{});
  }
}

template <class P>
  requires(is_run_time_struct<P>())
struct Parameter<P> : StructParameter<P, FieldsOf<P>> {};

} // namespace detail
} // namespace kiln
