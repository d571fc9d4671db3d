// Brings a named option's value to its type, for every interface alike.
#include "kernels/src/common/throw_error.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/kernels/options.hpp>
#include <kiln/runtime/layout.hpp>

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>

namespace kiln::ops {
namespace {

using Converted = std::optional<OptionValue>;

bool is_in_range(const OptionInfo& option, double value) {
  return !option.least || (*option.least <= value && value <= option.most);
}

std::optional<Dims> integers_in(const OptionValue& value) {
  if (const auto* list = std::get_if<Dims>(&value)) {
    return *list;
  }
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    return Dims{*integer};
  }
  if (const auto* number = std::get_if<double>(&value)) {
    const bool is_whole = *number == std::trunc(*number) && std::abs(*number) < 0x1p63;
    return is_whole ? std::optional(Dims{static_cast<std::int64_t>(*number)}) : std::nullopt;
  }
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) {
    return std::nullopt;
  }
  Dims integers;
  for (const llvm::StringRef part : llvm::split(*text, ',')) {
    std::int64_t integer = 0;
    if (part.trim().getAsInteger(10, integer) || integers.size() == max_rank) {
      return std::nullopt;
    }
    integers.push_back(integer);
  }
  return integers;
}

std::optional<std::int64_t> integer_in(const OptionValue& value) {
  const std::optional<Dims> integers = integers_in(value);
  return integers && integers->size() == 1 ? std::optional((*integers)[0]) : std::nullopt;
}

std::optional<double> number_in(const OptionValue& value) {
  if (const auto* number = std::get_if<double>(&value)) {
    return *number;
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    double number = 0;
    return llvm::StringRef(*text).trim().getAsDouble(number) ? std::nullopt : std::optional(number);
  }
  return integer_in(value);
}

Converted as_flag(const OptionValue& value, llvm::StringRef text) {
  if (text == "true" || text == "false") {
    return text == "true";
  }
  const std::int64_t integer = integer_in(value).value_or(-1);
  return integer == 0 || integer == 1 ? Converted(integer == 1) : std::nullopt;
}

Converted as_dtype(llvm::StringRef text) {
  try {
    return parse_dtype(text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Converted as_function(const OptionInfo& option, const OptionValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    return Elementwise(TracedFunction::parse(*text, option.name));
  }
  return std::holds_alternative<Elementwise>(value) ? Converted(value) : std::nullopt;
}

Converted converted(const OptionInfo& option, const OptionValue& value) {
  const auto* given_text = std::get_if<std::string>(&value);
  const llvm::StringRef text = given_text == nullptr ? "" : llvm::StringRef(*given_text);
  switch (option.type) {
  case OptionType::Flag: return std::holds_alternative<bool>(value) ? value : as_flag(value, text);
  case OptionType::Integer: {
    const std::optional<std::int64_t> integer = integer_in(value);
    return integer && is_in_range(option, static_cast<double>(*integer)) ? Converted(*integer)
                                                                         : std::nullopt;
  }
  case OptionType::Number: {
    const std::optional<double> number = number_in(value);
    return number && is_in_range(option, *number) ? Converted(*number) : std::nullopt;
  }
  case OptionType::Integers: {
    const std::optional<Dims> integers = integers_in(value);
    return integers && is_in_range(option, integers->size()) ? Converted(*integers) : std::nullopt;
  }
  case OptionType::DType: {
    const Converted dtype = std::holds_alternative<StorageType>(value) ? value : as_dtype(text);
    return dtype && std::get<StorageType>(*dtype) != index_type ? dtype : std::nullopt;
  }
  case OptionType::Word: {
    const auto found = std::ranges::find(option.words, std::string_view(text));
    return found == option.words.end() ? std::nullopt : Converted(found - option.words.begin());
  }
  case OptionType::Text: return given_text != nullptr ? Converted(value) : std::nullopt;
  case OptionType::Function: return as_function(option, value);
  case OptionType::Tensor:
  case OptionType::Tensors: break;
  }
  return std::holds_alternative<Tensor>(value) ? Converted(value) : std::nullopt;
}

struct ValueText {
  std::string operator()(const Dims& integers) const { return to_string(integers); }
  std::string operator()(StorageType dtype) const { return std::string(name_of(dtype)); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Tensor& tensor) const { return describe(tensor); }
  std::string operator()(const Elementwise& /*function*/) const { return "a function"; }
  std::string operator()(auto number) const { return fmt::format("{}", number); }
};

} // namespace

std::string OptionInfo::expected() const {
  std::string range;
  if (least && most == std::numeric_limits<double>::max()) {
    range = fmt::format(" from {} up", *least);
  } else if (least && most && most != std::numeric_limits<int>::max()) {
    range = fmt::format(" from {} to {}", *least, *most);
  }
  switch (type) {
  case OptionType::Flag: return "true or false";
  case OptionType::Integer: return "a whole number" + range;
  case OptionType::Number: return least ? "a finite number" + range : "a number";
  case OptionType::Integers:
    return fmt::format("{} to {} whole numbers joined by commas", least.value_or(1),
                       most.value_or(max_rank));
  case OptionType::DType: return "a tensor's dtype, such as f32, bf16, i64 or bool";
  case OptionType::Word: return fmt::format("one of {}", fmt::join(words, ", "));
  case OptionType::Text: return "text";
  case OptionType::Function: return "a function";
  case OptionType::Tensor:
  case OptionType::Tensors: break;
  }
  return "a tensor";
}

OptionValue OptionInfo::convert(const OptionValue& value, std::string_view label) const {
  if (Converted result = converted(*this, value)) {
    return *std::move(result);
  }
  throw_error(ErrorKind::InvalidArgument, "{} takes {}, and not {}", label, expected(),
              std::visit(ValueText{}, value));
}

} // namespace kiln::ops
