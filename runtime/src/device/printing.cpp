// Formats values as a GPU's printf does.
#include "runtime/src/device/printing.hpp"

#include "ir/src/ops/print_format.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

namespace kiln::detail {
namespace {

std::string format_lane(Scalar lane) {
  if (kind_of(lane.dtype()) != Kind::Float) {
    return to_string(lane);
  }
  const auto number = lane.as<double>();
  return std::isnan(number) ? "nan" : fmt::format("{:g}", number);
}

} // namespace

std::string printed_line(const Function& function, const Instruction& print,
                         llvm::function_ref<std::uint64_t(ValueId, int)> next_lane) {
  const std::vector<std::string> texts = split_print_format(print);
  std::string line;
  for (std::size_t i = 0; i < print.operands.size(); ++i) {
    const Type type = function.lowered(function[print.operands[i]].type);
    std::string lanes;
    for (int lane = 0; lane < type.lanes; ++lane) {
      lanes += lane == 0 ? "" : ", ";
      lanes += format_lane(Scalar::from_bits(next_lane(print.operands[i], lane), type.dtype));
    }
    line += texts[i] + (type.lanes == 1 ? lanes : fmt::format("[{}]", lanes));
  }
  return line + texts.back() + '\n';
}

void write_printed(const std::string& lines) {
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

} // namespace kiln::detail
