// Checks and traces the two functions of a FusedArgs.
#include "kernels/src/map/fusion.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/frontend/casts.hpp>

namespace kiln::detail {

void FusedStore::write(Scope s, const Int& position, const Number& result,
                       const std::vector<Number>& vectors) const {
  std::vector<Number> operands{cast(result, dtype)};
  std::ranges::copy(vectors, std::back_inserter(operands));
  std::vector<Number> results;
  for (const Number& given : function ? function->expand(s, operands) : operands) {
    results.push_back(cast(given, sinks[results.size()].tensor.dtype()));
  }
  extras.traversal.at(position).write(sinks, results);
}

const Elementwise& identity_function() {
  static const auto& identity = *new Elementwise([](const Number& x) { return x; });
  return identity;
}

FusedArgs replaced(const FusedArgs& args, ReplaceTensor input, ReplaceTensor extra) {
  return {replaced(args.inputs, input), args.read, replaced(args.extras, extra), args.write};
}

KeyedFunction keyed_read(std::string_view operation, const FusedArgs& args, int lanes,
                         const Target& target) {
  if (tensors_among(args.inputs).empty()) {
    throw_error(ErrorKind::InvalidArgument, "a fused {} needs a tensor among its inputs",
                operation);
  }
  if (!args.read && args.inputs.size() > 1) {
    throw_error(ErrorKind::InvalidArgument, "a fused {} of {} inputs needs a read", operation,
                args.inputs.size());
  }
  KeyedFunction read(args.read ? *args.read : identity_function(), dtypes_of(args.inputs), lanes,
                     target);
  if (read.result_dtypes().size() != 1) {
    throw_error(ErrorKind::InvalidArgument, "the read of a fused {} gives {} results; give one",
                operation, read.result_dtypes().size());
  }
  return read;
}

std::optional<KeyedFunction> keyed_write(std::string_view operation, const FusedArgs& args,
                                         StorageType result, int lanes, const Target& target) {
  if (args.write) {
    std::vector<StorageType> dtypes = dtypes_of(args.extras);
    dtypes.insert(dtypes.begin(), handed_dtype(result));
    return KeyedFunction(*args.write, dtypes, lanes, target);
  }
  if (!args.extras.empty()) {
    throw_error(ErrorKind::InvalidArgument, "a fused {} takes extras only with a write", operation);
  }
  return std::nullopt;
}

void check_extras(std::string_view operation, const FusedArgs& args,
                  std::span<const Tensor> outputs) {
  const std::vector<Tensor> extras = tensors_among(args.extras);
  try {
    for (const Tensor& extra : extras) {
      static_cast<void>(extra.broadcast_to(outputs.front().shape()));
    }
  } catch (const Error& error) {
    throw_error(error.kind(), "the extras of a fused {} must broadcast to its output, but {}",
                operation, error.what());
  }
  ops::check_overlap(operation, extras, outputs, ops::InPlace::Allowed);
}

} // namespace kiln::detail
