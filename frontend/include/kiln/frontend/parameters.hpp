// How each C++ type of kernel parameter is passed, keyed and declared.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/frontend/constants.hpp>
#include <kiln/runtime/tensor.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// A launch's arguments, sorted by how they travel. Usual launches fit with no allocation.
struct Arguments {
  InlineVector<const Tensor*, 16> tensors;
  /// By tensor: `In` or `Out`.
  InlineVector<ir::Space, 16> spaces;
  InlineVector<const Scalar*, 16> scalars;
  /// The constants are first.
  Key key;
};

/// Appends a kernel's run-time parameters, in order.
class KILN_API Declarer {
public:
  Declarer(ir::Builder builder, std::string_view kernel, std::span<const std::string> names,
           Location at)
      : builder_(std::move(builder)), kernel_(kernel), names_(names), at_(at) {}

  [[nodiscard]] const ir::Builder& builder() const { return builder_; }

  ir::Value tensor(const Tensor& argument, Kind kind, ir::Space space);
  ir::Value scalar(Scalar argument, Kind kind);
  /// Passes over a constant, or a tensor that is absent.
  void skip() { ++position_; }

private:
  ir::Value declare(ir::Type type, int rank, Kind kind);

  ir::Builder builder_;
  std::string_view kernel_;
  std::span<const std::string> names_;
  Location at_;
  std::size_t position_ = 0;
};

/// A parameter of any type not named below is a compile-time constant.
template <class P> struct Parameter {
  using Argument = P;
  static void collect(Arguments& arguments, const P& value) { add_constant(arguments.key, value); }
  static P declare(Declarer& declarer, const P& value) {
    declarer.skip();
    return value;
  }
};

template <Kind K> struct Parameter<Handle<K>> {
  using Argument = Scalar;
  static void collect(Arguments& arguments, const Scalar& value) {
    arguments.scalars.push_back(&value);
  }
  static Handle<K> declare(Declarer& declarer, const Scalar& value) {
    return Handle<K>(declarer.scalar(value, K));
  }
};

template <class P, Kind K, ir::Space S> struct TensorParameter {
  using Argument = Tensor;
  static void collect(Arguments& arguments, const Tensor& tensor) {
    arguments.tensors.push_back(&tensor);
    arguments.spaces.push_back(S);
  }
  static P declare(Declarer& declarer, const Tensor& tensor) {
    return P(declarer.tensor(tensor, K, S));
  }
};

template <class H> struct Parameter<In<H>> : TensorParameter<In<H>, H::kind, ir::Space::In> {};
template <class H> struct Parameter<Out<H>> : TensorParameter<Out<H>, H::kind, ir::Space::Out> {};

/// Whether the argument is there is part of the key.
template <class P> struct Parameter<std::optional<P>> {
  using Argument = std::optional<typename Parameter<P>::Argument>;
  static void collect(Arguments& arguments, const Argument& value) {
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

} // namespace kiln::detail
