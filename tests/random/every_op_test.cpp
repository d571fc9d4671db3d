// A back end that has no case for an op does not compile, unless it dispatches that op by its
// class. These take every such op through each back end, on every dtype that the op's rule admits.
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "tests/random/outcome.hpp"
#include "tests/random/writer.hpp"

#include <doctest/doctest.h>

#include <set>

namespace kiln::test {
namespace {

bool is_dispatched_by_class(const detail::OpInfo& row) {
  return row.is_in(detail::is::elementwise) || row.is_in(detail::is::atomic) ||
         row.is_in(detail::is::tensor_fact);
}

/// Writes a kernel of one unit that applies each such op to elements of one dtype.
class EveryOp {
public:
  EveryOp(StorageType dtype, const Target& target)
      : expansion_(std::make_shared<detail::Expansion>(detail::FunctionHeader{
            .name = "every_op", .target = target, .cube_dim = 1, .strict = true})),
        builder_(expansion_->builder()) {
    const ir::Value inexact = declare(dtype);
    const ir::Value exact = declare(dtype);
    const ir::Value truths = declare(boolean);
    const ir::Value multipliers = declare(u64);
    const ir::Value shifts = declare(u32);
    const ir::Value x = first_of(exact);
    const ir::Value condition = first_of(truths);
    const std::vector division{x, first_of(multipliers), first_of(shifts)};

    for (const detail::OpInfo& row : detail::all_ops()) {
      const ir::Value slot = builder_.constant(static_cast<int>(row.op));
      std::optional<ir::Value> result;
      if (row.is_in(detail::is::atomic)) {
        std::vector operands{exact, slot};
        operands.resize(row.operands, x);
        attempt(row, operands);
      } else if (row.is_in(detail::is::tensor_fact)) {
        attempt(row, {exact}, {.attributes = std::vector<std::int64_t>(row.attributes.size())});
      } else if (row.is_in(detail::is::elementwise)) {
        for (const auto& operands : {std::vector(row.operands, x), {condition, x, x}, division}) {
          result = result ? result : attempt(row, operands, {.type = x.type()});
        }
      }
      if (result) {
        const ir::Value& numbers = row.is_in(detail::is::inexact) ? inexact : exact;
        builder_.append(ir::Op::Store,
                        {result->type() == x.type() ? numbers : truths, slot, *result});
      }
    }
    kernel.function = expansion_->finish();
  }

  /// Its first tensor has the results on which devices may differ.
  RandomKernel kernel;
  std::set<ir::Op> ops;

private:
  /// An output with an element for each op, which holds 3.
  ir::Value declare(StorageType dtype) {
    const ir::Type type{.dtype = dtype, .space = ir::Space::Out};
    Bytes bytes(detail::all_ops().size() * size_of(dtype));
    for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
      Scalar(3).cast(dtype).write(&bytes[at]);
    }
    kernel.tensors.push_back({.type = type, .bytes = std::move(bytes)});
    return builder_.append(ir::Op::Parameter, {}, {.type = type, .attributes = {1}});
  }

  ir::Value first_of(const ir::Value& tensor) {
    return builder_.append(ir::Op::Load, {tensor, builder_.constant(0)});
  }

  /// Gives nothing if the op's rule refuses these operands.
  std::optional<ir::Value> attempt(const detail::OpInfo& row,
                                   const std::vector<ir::Value>& operands,
                                   const ir::Details& details = {}) {
    try {
      ir::Value result = builder_.append(row.op, operands, details);
      ops.insert(row.op);
      return result;
    } catch (const Error& error) {
      REQUIRE(error.kind() == ErrorKind::InvalidKernel);
      return std::nullopt;
    }
  }

  std::shared_ptr<detail::Expansion> expansion_;
  ir::Builder builder_;
};

TEST_CASE("NVRTC accepts every op that is dispatched by its class") {
  const Device device = Device::open("dry");
  std::set<ir::Op> ops;
  for (int dtype = 0; dtype < tensor_dtypes; ++dtype) {
    const EveryOp every(static_cast<StorageType>(dtype), device.target());
    ops.insert(every.ops.begin(), every.ops.end());
    detail::Program& program = *detail::Access::state(device).program_for(every.kernel.function);
    CHECK(detail::Access::compiled(program.shared_from_this()).stats().registers > 0);
  }
  for (const detail::OpInfo& row : detail::all_ops()) {
    CHECK_MESSAGE(ops.contains(row.op) == is_dispatched_by_class(row), std::string(row.name));
  }
}

TEST_CASE("the device and the simulator agree on every op that is dispatched by its class" *
          doctest::test_suite("on the device")) {
  const Device device = open_or_exit();
  for (int dtype = 0; dtype < tensor_dtypes; ++dtype) {
    INFO(std::string(name_of(static_cast<StorageType>(dtype))));
    const RandomKernel kernel = EveryOp(static_cast<StorageType>(dtype), device.target()).kernel;
    const Outcome expected = simulate(kernel, kernel.function);
    const Outcome actual = launch(kernel, device.stream());
    CHECK(std::equal(expected.begin() + 1, expected.end(), actual.begin() + 1, actual.end()));
  }
}

} // namespace
} // namespace kiln::test
