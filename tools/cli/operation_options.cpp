// Reads the options of operations, and holds them against what each operation takes.
#include "operation_options.hpp"

#include "arguments.hpp"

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
  bool (*is_given)(const ops::Choices&);
};

constexpr std::array<Spelling, 4> spellings{{
    {ops::Option::Axes, "--axis", [](const auto& given) { return given.axes.has_value(); }},
    {ops::Option::Keepdims, "--keepdims", [](const auto& given) { return given.keepdims; }},
    {ops::Option::OutDType, "--out-dtype",
     [](const auto& given) { return given.out_dtype.has_value(); }},
    {ops::Option::Eps, "--eps", [](const auto& given) { return given.eps.has_value(); }},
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

std::vector<std::string> options_of(const ops::Operation& operation) {
  std::vector<std::string> flags;
  for (const Spelling& spelling : spellings) {
    if (operation.takes(spelling.option)) {
      flags.emplace_back(spelling.flag);
    }
  }
  return flags;
}

void refuse_other_options(const ops::Choices& choices, std::string_view subject,
                          const std::vector<std::string>& taken) {
  for (const Spelling& spelling : spellings) {
    if (spelling.is_given(choices) && std::ranges::count(taken, spelling.flag) == 0) {
      throw UsageError(fmt::format(
          "{} takes no {}; {}", subject, spelling.flag,
          taken.empty() ? "drop it" : fmt::format("it takes {}", fmt::join(taken, ", "))));
    }
  }
}

} // namespace kiln::cli
