// Finds the value that went wrong first, in the order in which a unit computes them.
#include "ir/src/function/signature.hpp"
#include "ir/src/ops/op_table.hpp"
#include "tests/random/outcome.hpp"
#include "tests/random/writer.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

namespace kiln::test {
namespace {

/// One vector of one tensor.
struct Cell {
  std::size_t tensor;
  std::int64_t index;
};

class Comparison {
public:
  Comparison(const RandomKernel& kernel, const Outcome& expected, const Outcome& actual)
      : kernel_(kernel), expected_(expected), actual_(actual) {}

  [[nodiscard]] std::string first_difference() const {
    std::map<std::vector<std::size_t>, std::string> by_moment;
    for (std::size_t number = 0; number < kernel_.probes.size(); ++number) {
      const Probe& probe = kernel_.probes[number];
      for (std::int64_t lap = 0; lap < laps_of(probe); ++lap) {
        for (std::int64_t unit = 0; unit < kernel_.units(); ++unit) {
          if (differs(cell_of(probe, lap, unit))) {
            by_moment[moment_of(number, lap)] = describe(probe, lap, unit);
            break;
          }
        }
      }
    }
    return by_moment.empty() ? first_in_any_tensor() : by_moment.begin()->second;
  }

private:
  static std::int64_t laps_of(const Probe& probe) {
    return std::lround(std::pow(max_laps, probe.loops.size()));
  }

  [[nodiscard]] Cell cell_of(const Probe& probe, std::int64_t lap, std::int64_t unit) const {
    return {.tensor = probe.tensor, .index = ((probe.first_row + lap) * kernel_.units()) + unit};
  }

  /// Sorts in the order of time: each loop and its lap, from the outermost, and then the probe.
  [[nodiscard]] std::vector<std::size_t> moment_of(std::size_t number, std::int64_t lap) const {
    const Probe& probe = kernel_.probes[number];
    std::vector<std::size_t> moment;
    std::int64_t laps = laps_of(probe);
    for (const std::size_t start : probe.loops) {
      laps /= max_laps;
      moment.insert(moment.end(), {start, static_cast<std::size_t>(lap / laps % max_laps)});
    }
    moment.push_back(number);
    return moment;
  }

  [[nodiscard]] Scalar lane_of(const Outcome& outcome, Cell cell, int lane) const {
    const ir::Type type = kernel_.tensors[cell.tensor].type;
    return Scalar::read(
        &outcome[cell.tensor][((cell.index * type.lanes) + lane) * size_of(type.dtype)],
        type.dtype);
  }

  [[nodiscard]] bool differs(Cell cell) const {
    const std::size_t size = bytes_of(kernel_.tensors[cell.tensor].type);
    const std::size_t at = cell.index * size;
    if (std::memcmp(&expected_[cell.tensor][at], &actual_[cell.tensor][at], size) == 0) {
      return false;
    }
    for (int lane = 0; lane < kernel_.tensors[cell.tensor].type.lanes; ++lane) {
      const Scalar a = lane_of(expected_, cell, lane);
      const Scalar b = lane_of(actual_, cell, lane);
      if (a.bits() != b.bits() && !(std::isnan(a.as<double>()) && std::isnan(b.as<double>()))) {
        return true;
      }
    }
    return false;
  }

  /// "f16x2 [1 (0x3c00), nan (0x7fff)]".
  [[nodiscard]] std::string text_of(const Outcome& outcome, Cell cell) const {
    const ir::Type type = kernel_.tensors[cell.tensor].type.element();
    std::string lanes;
    for (int lane = 0; lane < type.lanes; ++lane) {
      const Scalar value = lane_of(outcome, cell, lane);
      lanes += (lane == 0 ? "" : ", ") + to_string(value);
      lanes += kind_of(type.dtype) == Kind::Float ? fmt::format(" ({:#x})", value.bits()) : "";
    }
    return fmt::format("{} [{}]", to_string(type), lanes);
  }

  [[nodiscard]] std::string contrast(Cell cell) const {
    return fmt::format("\n  gives    {}\n  and not  {}", text_of(actual_, cell),
                       text_of(expected_, cell));
  }

  [[nodiscard]] std::string describe(const Probe& probe, std::int64_t lap,
                                     std::int64_t unit) const {
    std::string text = fmt::format("in unit {}, {}", unit, detail::info(probe.op).name);
    for (const std::size_t number : probe.operands) {
      const Probe& operand = kernel_.probes[number];
      const Cell cell = cell_of(operand, lap * laps_of(operand) / laps_of(probe), unit);
      text += "\n  of       " + text_of(expected_, cell);
    }
    return text + contrast(cell_of(probe, lap, unit));
  }

  /// What no probe wrote is an input, or the result of atomics.
  [[nodiscard]] std::string first_in_any_tensor() const {
    for (std::size_t tensor = 0; tensor < kernel_.tensors.size(); ++tensor) {
      const auto& [type, bytes] = kernel_.tensors[tensor];
      for (Cell cell{tensor, 0}; cell.index * bytes_of(type) < bytes.size(); ++cell.index) {
        if (differs(cell)) {
          return fmt::format("element {} of tensor {}, after {},{}", cell.index, tensor,
                             last_use(tensor), contrast(cell));
        }
      }
    }
    return "";
  }

  [[nodiscard]] std::string_view last_use(std::size_t tensor) const {
    const detail::Function& function = kernel_.function;
    const detail::ValueId parameter = detail::make_signature(function).tensors[tensor].parameter;
    std::string_view name = "no access";
    walk(function, function.body, [&](detail::ValueId id) {
      if (detail::is_access(function[id].op) && function[id].operands[0] == parameter) {
        name = detail::info(function[id].op).name;
      }
    });
    return name;
  }

  const RandomKernel& kernel_;
  const Outcome& expected_;
  const Outcome& actual_;
};

} // namespace

std::string first_difference(const RandomKernel& kernel, const Outcome& expected,
                             const Outcome& actual) {
  return expected == actual ? "" : Comparison(kernel, expected, actual).first_difference();
}

} // namespace kiln::test
