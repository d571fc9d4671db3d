// The body of a kernel as it is written: its lines, and the name of each value.
#pragma once

#include "codegen/src/cuda/emit.hpp"
#include "codegen/src/cuda/prelude.hpp"
#include "ir/src/passes/intervals.hpp"

#include <fmt/core.h>

namespace kiln::detail::cuda {

class Writer {
public:
  Writer(const Function& source, const Signature& layout);

  const Function& function;
  const Signature& signature;
  /// By `index_of`, if the kernel has checks.
  std::vector<Interval> intervals;
  /// By `index_of`, once a `reinterpret` has asked: the values that conditions pick among
  /// constants.
  std::vector<bool> is_choice;
  /// The bools that become numbers, by `index_of`. Filled in when a logic operation first asks.
  std::vector<bool> is_numbered;
  Prelude prelude;
  /// The text of the body, where each line came from, and its checks.
  GeneratedSource body;
  /// The instruction that is being written.
  std::optional<ValueId> current;
  std::size_t depth = 0;

  template <class... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
    // Not format_to: clang++ 19 cannot link that against a libfmt 9 that g++ built.
    start_line().append(fmt::format(format, std::forward<Args>(args)...)).push_back('\n');
  }

  [[nodiscard]] Type type_of(ValueId id) const { return function.lowered(function[id].type); }

  /// The expression that stands for a result. It needs no parentheses.
  [[nodiscard]] const std::string& name(ValueId id) const { return names_[index_of(id)]; }
  void set_name(ValueId id, std::string expression) {
    names_[index_of(id)] = std::move(expression);
  }
  [[nodiscard]] const std::string& operand(ValueId id, std::size_t position) const {
    return name(function[id].operands[position]);
  }

  /// One lane of a value. A scalar stands for every lane.
  [[nodiscard]] std::string lane(ValueId id, std::string_view which = "k") const;
  /// Word `k` of the bytes of a value with narrow lanes, taken as words of a wider dtype.
  std::string word(ValueId id, StorageType dtype, std::string_view which = "k");

  /// "f32x4 v7", which also names the result.
  std::string declare(ValueId id);
  void define(ValueId id, std::string_view expression);
  /// The expression gives lane `k`.
  void define_by_lane(ValueId id, std::string_view expression);
  /// The expression gives word `k`.
  void define_by_word(ValueId id, StorageType dtype, std::string_view expression);
  /// A name for what the result is made from.
  [[nodiscard]] std::string temporary(ValueId id) const;
  /// The words that hold a value. The last may have room to spare.
  [[nodiscard]] Type words_of(ValueId id, StorageType dtype) const;

private:
  /// Gives the text to append the line to.
  std::string& start_line();
  const std::string& name_result(ValueId id);

  std::vector<int> numbers_;
  /// By `index_of`.
  std::vector<std::string> names_;
};

} // namespace kiln::detail::cuda
