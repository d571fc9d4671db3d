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

constexpr std::array<Spelling, 7> spellings{{
    {ops::Option::Axes, "--axis", [](const auto& given) { return given.choices.axes.has_value(); }},
    {ops::Option::Keepdims, "--keepdims", [](const auto& given) { return given.choices.keepdims; }},
    {ops::Option::OutDType, "--out-dtype",
     [](const auto& given) { return given.choices.out_dtype.has_value(); }},
    {ops::Option::Eps, "--eps", [](const auto& given) { return given.choices.eps.has_value(); }},
    {ops::Option::Bias, "--bias", [](const auto& given) { return given.bias.has_value(); }},
    {ops::Option::Activation, "--activation",
     [](const auto& given) { return given.choices.activation.has_value(); }},
    {ops::Option::Tf32, "--tf32", [](const auto& given) { return given.choices.tf32; }},
}};

} // namespace

Dims parse_axes(std::string_view text) {
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::StringRef(text).split(parts, ',');
  Dims axes;
  for (const llvm::StringRef part : parts) {
    std::int64_t axis = 0;
    if (part.trim().getAsInteger(10, axis) || axes.size() == max_rank) {
      throw UsageError(fmt::format(
          "--axis takes 1 to {} whole numbers joined by commas, as in 0 or -1,-2, and not '{}'",
          max_rank, text));
    }
    axes.push_back(axis);
  }
  return axes;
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
