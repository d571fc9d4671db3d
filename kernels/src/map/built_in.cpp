// The library's own maps: gelu and the copies. Each has one function, so none needs a probe.
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/mapper.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/kernels/gelu.hpp>
#include <kiln/kernels/map.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln {
namespace detail {
namespace {

struct CastOptions {
  std::optional<StorageType> out_dtype{};
};
using UnaryCall = ops::Call<CastOptions>;
using UnaryOperation = ops::TypedOperation<CastOptions>;

/// A function of one tensor, with its result converted to the output's dtype.
struct UnaryMap {
  const Mapper& mapper;
  Number (*function)(const Number&);
  /// What it reads of its operand.
  Tensor (*view)(const Tensor&);
  /// Whether a given output may have any dtype.
  bool converts;

  [[nodiscard]] std::vector<Tensor> infer(const UnaryCall& call) const {
    const Tensor x = view(call.operands[0]);
    const StorageType natural =
        converts && call.are_outputs_given ? call.output().dtype() : x.dtype();
    return {Tensor::placeholder(call.options.out_dtype.value_or(natural), x.shape())};
  }

  void check(const UnaryCall& call) const {
    ops::check_like_results(call.operation, infer(call), call.outputs);
    ops::check_overlap(call.operation, std::array{view(call.operands[0])}, call.outputs,
                       ops::InPlace::Allowed);
  }

  [[nodiscard]] MapProblem problem(const UnaryCall& call) const {
    const Elementwise converted = [apply = function, dtype = call.output().dtype()](
                                      const Number& value) { return cast(apply(value), dtype); };
    return {.operands = {view(call.operands[0])},
            .function = [converted](int lanes) { return KeyedFunction(converted, lanes); }};
  }

  [[nodiscard]] UnaryOperation complete(ops::Definition<CastOptions> definition) const {
    definition.infer = std::bind_front(&UnaryMap::infer, *this);
    definition.check = std::bind_front(&UnaryMap::check, *this);
    return mapper.complete(definition, std::bind_front(&UnaryMap::problem, *this));
  }
};

Tensor require_floats(const Tensor& x) {
  if (kind_of(x.dtype()) != Kind::Float) {
    throw_error(ErrorKind::InvalidArgument, "gelu takes floats, not {}; convert it to f32 first",
                describe(x));
  }
  return x;
}

struct UnaryMaps {
  static Number same(const Number& x) { return x; }
  static Tensor whole(const Tensor& x) { return x; }

  Mapper gelus{"gelu"};
  Mapper copies{"copy"};

  UnaryOperation gelu =
      UnaryMap{.mapper = gelus,
               .function = [](const Number& x) { return Number(ops::gelu(x.as<Float>())); },
               .view = require_floats,
               .converts = false}
          .complete({.name = "gelu", .summary = "x * (1 + erf(x / sqrt(2))) / 2 of each element"});
  UnaryOperation copy =
      UnaryMap{.mapper = copies, .function = same, .view = whole, .converts = true}.complete(
          {.name = "copy", .summary = "the same elements, in the output's layout and dtype"});
  UnaryOperation cast =
      UnaryMap{.mapper = copies, .function = same, .view = whole, .converts = true}.complete(
          {.name = "cast",
           .summary = "the same elements in another dtype",
           .options = {{"out_dtype", &CastOptions::out_dtype, "The result's dtype"}}});
  UnaryOperation transpose =
      UnaryMap{.mapper = copies,
               .function = same,
               .view = [](const Tensor& x) { return x.transpose(); },
               .converts = true}
          .complete({.name = "transpose", .summary = "a copy with the axes in reverse order"});
};

const UnaryMaps& unary_maps() {
  static const auto& maps = *new UnaryMaps;
  return maps;
}

} // namespace

std::vector<ops::Operation> elementwise_operations() {
  const UnaryMaps& maps = unary_maps();
  return {maps.gelu, maps.copy, maps.cast, maps.transpose};
}

} // namespace detail

using detail::unary_maps;

Tensor ops::gelu(const Stream& stream, const Tensor& x) {
  return unary_maps().gelu(stream, {&x, 1}, {}).front();
}

void ops::gelu(const Stream& stream, const Tensor& x, const Tensor& out) {
  unary_maps().gelu.into(stream, {&x, 1}, {&out, 1}, {});
}

Tensor ops::copy(const Stream& stream, const Tensor& x, const MapOptions& options) {
  return unary_maps().copy(stream, {&x, 1}, {}, {options.strategy}).front();
}

void ops::copy(const Stream& stream, const Tensor& x, const Tensor& out,
               const MapOptions& options) {
  unary_maps().copy.into(stream, {&x, 1}, {&out, 1}, {}, {options.strategy});
}

Tensor ops::cast(const Stream& stream, const Tensor& x, StorageType dtype,
                 const MapOptions& options) {
  return unary_maps().cast(stream, {&x, 1}, {dtype}, {options.strategy}).front();
}

Tensor ops::transpose(const Stream& stream, const Tensor& x, const MapOptions& options) {
  return unary_maps().transpose(stream, {&x, 1}, {}, {options.strategy}).front();
}

void ops::transpose(const Stream& stream, const Tensor& x, const Tensor& out,
                    const MapOptions& options) {
  unary_maps().transpose.into(stream, {&x, 1}, {&out, 1}, {}, {options.strategy});
}

} // namespace kiln
