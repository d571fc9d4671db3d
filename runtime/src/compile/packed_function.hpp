// A function in a tenth of the memory. Each Program keeps its expansion, which is seldom read
// again, and fresh pages are a good part of the time to load a kernel.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

class PackedFunction {
public:
  /// The function has been verified.
  explicit PackedFunction(const Function& function);

  [[nodiscard]] const FunctionHeader& header() const { return header_; }
  /// Rebuilds the function, with the same text and lines. Its file names are valid as long as this
  /// object is.
  [[nodiscard]] Function unpack() const;
  /// A key that two functions share only if their texts and their locations are equal.
  [[nodiscard]] std::string identity() const;

private:
  class Packer;
  class Unpacker;

  FunctionHeader header_;
  std::vector<std::uint32_t> words_;
  std::string names_;
  /// Each run of instructions from one file has its start among the words, and that file's name.
  std::string files_;
};

} // namespace kiln::detail
