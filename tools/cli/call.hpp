// What run, dump and bench work on: a named operation or a .kir file, with its operands.
#pragma once

#include "arguments.hpp"
#include "array.hpp"

#include <kiln/runtime/stream.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace kiln::cli {

struct Result {
  /// Tells it from the other results of its call.
  std::string name;
  Tensor tensor;
};

class Call {
public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// The architecture that a dump is for unless told otherwise. Empty for Kiln's default.
  [[nodiscard]] virtual std::string architecture() const { return ""; }
  /// The operands that are tensors. For a dry device, they have no bytes.
  [[nodiscard]] virtual std::vector<Array> load(const Stream& stream) const = 0;
  /// How it would run, in one line for people.
  [[nodiscard]] virtual std::string plan(const Device& device,
                                         std::span<const Tensor> tensors) const = 0;
  [[nodiscard]] virtual std::vector<Result> run(const Stream& stream,
                                                std::span<const Tensor> tensors) const = 0;
  /// Makes the kernel with no operands, if it can and none were given.
  [[nodiscard]] virtual bool compile_alone(const Device& /*device*/) const { return false; }
};

/// The arguments must outlive it. Throws UsageError if they do not suit their OP.
std::unique_ptr<Call> make_call(const Arguments& arguments);

/// The operation that OP names. Throws UsageError if there is none.
const ops::Operation& named_operation(const Arguments& arguments);

} // namespace kiln::cli
