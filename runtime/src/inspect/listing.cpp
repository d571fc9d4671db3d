// Traces lines of IR, CUDA and PTX back to instructions.
#include "runtime/src/inspect/listing.hpp"

#include "ir/src/text/print.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/support/lines.hpp"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>

namespace kiln::detail {
namespace {

/// Follows PTX's `.loc FILE LINE COLUMN[, function_name LABEL, inlined_at FILE LINE COLUMN]`.
class LineTable {
public:
  /// The line of the kernel's body that the operands of a `.loc` lead to, or 0.
  std::size_t follow(llvm::StringRef operands) {
    const llvm::StringRef place = operands.split(',').first.trim();
    const llvm::StringRef caller = operands.split("inlined_at").second.trim();
    // The caller may be inlined too. If so, its own `.loc` came earlier.
    const auto known = outermost_.find(caller);
    const std::size_t line =
        known != outermost_.end() ? known->second : line_of(caller.empty() ? place : caller);
    return outermost_[place] = line;
  }

private:
  static std::size_t line_of(llvm::StringRef place) {
    std::size_t line = 0;
    return place.consume_front("1 ") && !place.consumeInteger(10, line) ? line : 0;
  }

  llvm::StringMap<std::size_t> outermost_;
};

} // namespace

Listing list_ir(const Function& function) {
  const std::string text = print(function);
  std::vector<ValueId> order;
  walk(function, function.body, [&](ValueId id) { order.push_back(id); });

  // Within the body, each line but those that close a block is one instruction.
  Listing listing;
  auto next = order.begin();
  for (const llvm::StringRef line : lines_of(text)) {
    const bool is_instruction = line.starts_with(" ") && !line.ltrim().starts_with("}");
    listing.push_back({line.str(), is_instruction ? std::optional(*next++) : std::nullopt});
  }
  return listing;
}

Listing list_source(Program& program) {
  const GeneratedSource& source = program.source();
  Listing listing;
  for (const std::string_view line : lines_of(source.text)) {
    const auto origin = source.origins.empty() ? std::nullopt : source.origins.at(listing.size());
    listing.push_back({std::string(line), origin});
  }
  return listing;
}

Listing list_ptx(Program& program) {
  const GeneratedSource& source = program.source();
  const std::string ptx =
      program.compiler().ptx_of({program.function(), source.text, LineTables::On});
  LineTable table;
  std::optional<ValueId> origin;
  Listing listing;
  for (const llvm::StringRef line : lines_of(ptx)) {
    llvm::StringRef code = line.trim();
    if (code.consume_front(".loc\t")) {
      const std::size_t number = table.follow(code);
      origin = number - 1 < source.origins.size() ? source.origins[number - 1] : std::nullopt;
    } else if (code.starts_with(".file") || code.starts_with(".section")) {
      break; // Only the line tables follow.
    } else if (line == "}") {
      origin.reset();
      listing.push_back({line.str()});
    } else if (!code.empty() && !code.ends_with(" inline asm")) {
      const bool is_instruction = !code.starts_with("//") && !code.ends_with(":");
      listing.push_back({line.str(), is_instruction ? origin : std::nullopt});
    }
  }
  return listing;
}

} // namespace kiln::detail
