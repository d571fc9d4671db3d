// Random bytes seldom get past the parser. These changes often do, and so reach the passes.
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace kiln::detail {
namespace {

class Mutator {
public:
  Mutator(llvm::StringRef text, unsigned seed) : random_(seed) {
    for (const llvm::StringRef line : llvm::split(text, '\n')) {
      lines_.emplace_back(line);
    }
  }

  std::string mutate() && {
    const auto line = lines_.begin() + below(lines_.size());
    switch (below(6)) {
    case 0: lines_.erase(line); break;
    case 1: std::swap(*line, pick(lines_)); break;
    case 2: lines_.insert(line, new_instruction()); break;
    case 3: return with_another_dtype();
    default: replace_word(*line);
    }
    return llvm::join(lines_, "\n");
  }

private:
  std::size_t below(std::size_t count) { return random_() % count; }
  template <class Range> auto pick(Range& range) -> decltype(range[0]) {
    return range[below(std::size(range))];
  }

  const OpInfo& any_row() { return all_ops()[below(all_ops().size())]; }
  std::string any_value() { return fmt::format("%{}", below(lines_.size())); }
  std::string_view any_number() {
    static constexpr auto edges = std::to_array<std::string_view>(
        {"0", "1", "-1", "2", "16", "33", "255", "2147483647", "-2147483648", "4294967296",
         "9223372036854775807", "-9223372036854775808"});
    return pick(edges);
  }

  /// Its operands are the result of one line, and it has that line's type.
  std::string new_instruction() {
    const llvm::StringRef model = pick(lines_);
    const OpInfo& row = any_row();
    const bool has_result = below(4) != 0;
    std::string text =
        (has_result ? fmt::format("%{} = ", lines_.size()) : "") + std::string(row.name);
    for (std::size_t i = 0; i < row.operands + (row.is_variadic ? below(3) : 0); ++i) {
      text += (i == 0 ? " " : ", ") +
              (below(3) == 0 ? any_value() : model.trim().split(' ').first.str());
    }
    for (const Attribute& attribute : row.attributes) {
      text += fmt::format(" {}={}", attribute.name,
                          attribute.words.empty() ? any_number() : pick(attribute.words));
    }
    text += has_result ? " :" + model.split(':').second.split('{').first.str() : "";
    return text + (row.blocks > 0 ? " {\n}" : "");
  }

  void replace_word(std::string& line) {
    llvm::SmallVector<llvm::StringRef> words;
    llvm::SplitString(line, words, " ,=");
    if (words.empty()) {
      return;
    }
    const llvm::StringRef word = pick(words);
    const bool is_number = llvm::isDigit(word.front()) || word.front() == '-';
    line.replace(word.data() - line.data(), word.size(),
                 word.front() == '%' ? any_value()
                                     : std::string(is_number ? any_number() : any_row().name));
  }

  /// Everywhere at once, so that the types still agree.
  std::string with_another_dtype() {
    llvm::SmallVector<llvm::StringRef> parts;
    const std::string text = llvm::join(lines_, "\n");
    llvm::StringRef(text).split(parts, pick(dtype_table).name);
    return llvm::join(parts, pick(dtype_table).name);
  }

  std::minstd_rand random_;
  std::vector<std::string> lines_;
};

} // namespace
} // namespace kiln::detail

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  if (seed % 3 == 0) {
    return LLVMFuzzerMutate(data, size, most);
  }
  const std::string text =
      kiln::detail::Mutator({reinterpret_cast<const char*>(data), size}, seed).mutate();
  return text.copy(reinterpret_cast<char*>(data), most);
}
