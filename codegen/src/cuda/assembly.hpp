// Inline PTX, for what CUDA has no function for without a header.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <optional>
#include <string>
#include <vector>

namespace kiln::detail::cuda {

/// An expression of a dtype of 16, 32 or 64 bits.
struct Register {
  StorageType dtype;
  std::string expression;
};

/// How far the compiler may move a piece of PTX.
enum class Motion : std::uint8_t {
  Free,   ///< The statement's results follow from its inputs.
  Pinned, ///< The statement stays where it is among the accesses to memory.
};

struct Assembly {
  /// `%0` and on are the registers that it updates, then the outputs, then the inputs.
  std::string text;
  std::vector<Register> updated{};
  std::vector<Register> outputs{};
  std::vector<Register> inputs{};
  Motion motion = Motion::Free;
};

/// An `asm` statement.
std::string spell_assembly(const Assembly& assembly);

/// Defines the function `name` as one free instruction with a result, and calls it. Without a
/// semicolon, `instruction` is only the opcode, and takes the result and then the arguments.
std::string call_instruction(Prelude& prelude, std::string_view name, std::string_view instruction,
                             StorageType result, const std::vector<Register>& arguments);

/// "%2, %3, %4".
std::string register_list(std::size_t first, std::size_t count);

/// The PTX name of a dtype: "s32", "u64", "f32".
std::string ptx_type(StorageType dtype);

/// A C++ string literal with exactly these bytes.
std::string string_literal(std::string_view text);

} // namespace kiln::detail::cuda
