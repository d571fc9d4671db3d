// Reads the options of operations, and holds them against what each operation takes.
#include "operation_options.hpp"

#include <fmt/format.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::cli {
namespace {

struct Spelling {
  ops::Option option;
  std::string_view flag;
  bool (*is_given)(const Arguments&);
};

constexpr std::array<Spelling, 14> spellings{{
    {ops::Option::Axes, "--axis", [](const auto& given) { return given.choices.axes.has_value(); }},
    {ops::Option::Keepdims, "--keepdims", [](const auto& given) { return given.choices.keepdims; }},
    {ops::Option::OutDType, "--out-dtype",
     [](const auto& given) { return given.choices.out_dtype.has_value(); }},
    {ops::Option::Eps, "--eps", [](const auto& given) { return given.choices.eps.has_value(); }},
    {ops::Option::Bias, "--bias", [](const auto& given) { return given.bias.has_value(); }},
    {ops::Option::Activation, "--activation",
     [](const auto& given) { return given.choices.activation.has_value(); }},
    {ops::Option::Tf32, "--tf32", [](const auto& given) { return given.choices.tf32; }},
    {ops::Option::Stride, "--stride",
     [](const auto& given) { return given.choices.stride.has_value(); }},
    {ops::Option::Padding, "--padding",
     [](const auto& given) { return given.choices.padding.has_value(); }},
    {ops::Option::PaddingAfter, "--padding-after",
     [](const auto& given) { return given.choices.padding_after.has_value(); }},
    {ops::Option::Dilation, "--dilation",
     [](const auto& given) { return given.choices.dilation.has_value(); }},
    {ops::Option::Groups, "--groups",
     [](const auto& given) { return given.choices.groups.has_value(); }},
    {ops::Option::Layout, "--layout",
     [](const auto& given) { return given.choices.layout.has_value(); }},
    {ops::Option::Residual, "--residual",
     [](const auto& given) { return given.residual.has_value(); }},
}};

constexpr int most_spatial_axes = 3;

/// Nothing unless the text is 1 to `most` whole numbers, joined by commas.
std::optional<Dims> parse_numbers(std::string_view text, int most) {
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::StringRef(text).split(parts, ',');
  Dims numbers;
  for (const llvm::StringRef part : parts) {
    std::int64_t number = 0;
    if (part.trim().getAsInteger(10, number) || numbers.size() == most) {
      return std::nullopt;
    }
    numbers.push_back(number);
  }
  return numbers;
}

} // namespace

Dims parse_axes(std::string_view text) {
  if (const std::optional<Dims> axes = parse_numbers(text, max_rank)) {
    return *axes;
  }
  throw UsageError(fmt::format(
      "--axis takes 1 to {} whole numbers joined by commas, as in 0 or -1,-2, and not '{}'",
      max_rank, text));
}

Dims parse_spatial(std::string_view flag, std::string_view text) {
  if (const std::optional<Dims> numbers = parse_numbers(text, most_spatial_axes)) {
    return *numbers;
  }
  throw UsageError(
      fmt::format("{} takes 1 to {} whole numbers joined by commas, as in 2 or 2,1, and not '{}'",
                  flag, most_spatial_axes, text));
}

std::int64_t parse_groups(std::string_view text) {
  if (const std::optional<Dims> numbers = parse_numbers(text, 1)) {
    return (*numbers)[0];
  }
  throw UsageError(fmt::format("--groups takes a whole number, as in 32, and not '{}'", text));
}

ops::ConvLayout parse_layout(std::string_view name) {
  try {
    return ops::conv_layout_named(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

double parse_eps(std::string_view text) {
  double eps = 0;
  if (llvm::StringRef(text).getAsDouble(eps) || !std::isfinite(eps) || eps < 0) {
    throw UsageError(
        fmt::format("--eps takes a finite number from 0 up, as in 1e-5, and not '{}'", text));
  }
  return eps;
}

ops::Activation parse_activation(std::string_view name) {
  try {
    return ops::activation_named(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::vector<std::string> options_of(const ops::Operation& operation) {
  std::vector<std::string> flags;
  for (const Spelling& spelling : spellings) {
    if (operation.takes(spelling.option)) {
      flags.emplace_back(spelling.flag);
    }
  }
  return flags;
}

void refuse_other_options(const Arguments& arguments, std::string_view subject,
                          const std::vector<std::string>& taken) {
  for (const Spelling& spelling : spellings) {
    if (spelling.is_given(arguments) && std::ranges::count(taken, spelling.flag) == 0) {
      throw UsageError(fmt::format(
          "{} takes no {}; {}", subject, spelling.flag,
          taken.empty() ? "drop it" : fmt::format("it takes {}", fmt::join(taken, ", "))));
    }
  }
}

} // namespace kiln::cli
