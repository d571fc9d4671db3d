// The fusion seam: a user's function of broadcast operands in place of a kernel's load or store.
// The kernel sees contiguous tensors, so a subscript is a vector's position in row-major order.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/map/broadcast_reader.hpp"
#include "kernels/src/map/keyed_function.hpp"

#include <kiln/kernels/fused_args.hpp>

namespace kiln::detail {

struct FusedLoad {
  BroadcastReader inputs;
  KeyedFunction function;

  /// The vector that the function gives for these vectors of the inputs.
  [[nodiscard]] Number apply(Scope s, const std::vector<Number>& vectors) const {
    return function.expand(s, vectors).front();
  }
};

struct FusedStore {
  std::vector<Sink> sinks;
  BroadcastReader extras;
  std::optional<KeyedFunction> function;
  /// The dtype in which the function takes the kernel's result.
  StorageType dtype;

  /// Writes what the function gives for the result and these vectors of the extras.
  void write(Scope s, const Int& position, const Number& result,
             const std::vector<Number>& vectors) const;
};

/// The dtype in which a `write` takes a result: f32 for a narrow float.
inline StorageType handed_dtype(StorageType result) {
  return kind_of(result) == Kind::Float && result != f64 ? f32 : result;
}

const Elementwise& identity_function();

/// The same functions of other tensors.
FusedArgs replaced(const FusedArgs& args, ReplaceTensor input, ReplaceTensor extra);

/// Traces the `read`, or the identity if there is none. Throws unless that gives one result.
KeyedFunction keyed_read(std::string_view operation, const FusedArgs& args, int lanes,
                         const Target& target);

/// Traces the `write`, if there is one, for an operation that gives a `result` of that dtype.
std::optional<KeyedFunction> keyed_write(std::string_view operation, const FusedArgs& args,
                                         StorageType result, int lanes, const Target& target);

/// Throws unless the extras broadcast to the outputs, and overlap them only as the same view.
void check_extras(std::string_view operation, const FusedArgs& args,
                  std::span<const Tensor> outputs);

} // namespace kiln::detail
