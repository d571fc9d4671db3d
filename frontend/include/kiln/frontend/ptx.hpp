// What `Scope::ptx` takes.
#pragma once

#include <kiln/frontend/buffers.hpp>

#include <string>
#include <vector>

namespace kiln {

/// A value of 16, 32 or 64 bits, with one register for each lane, or the generic address of a
/// tensor or a shared array.
class PtxOperand {
public:
  template <Expression T>
  PtxOperand(T&& source, Location at = Location::current()) // NOLINT(*-reference-overload)
      : value_(std::forward<T>(source).expand_read(at)) {}

  template <class H> PtxOperand(const detail::Array<H>& array) : value_(array.value()) {}

  /// For the Builder.
  [[nodiscard]] const ir::Value& value() const { return value_; }

private:
  ir::Value value_;
};

/// Instructions that a GPU runs as they are written. Nothing checks what they do.
struct InlinePtx {
  /// `%0` and on are the lanes of the result, then those of each operand.
  std::string text{};
  std::vector<PtxOperand> operands{};
  /// The lanes of the result.
  int vector_size = 1;
  /// The first architecture that has the instructions, such as "sm_80", or the only one, such as
  /// "sm_90a". Any other runs the portable body, or else refuses the kernel.
  std::string needs{};
  /// Whether the result follows from the operands alone, so that it may move or be dropped.
  bool pure = false;
};

} // namespace kiln
