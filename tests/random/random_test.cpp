// What must hold for every kernel, tried on random ones. With `KILN_RANDOM_REDUCE=1`, a kernel that
// differs from the simulator is shrunk and printed.
#include "ir/src/function/verify.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/environment.hpp"
#include "tests/random/outcome.hpp"
#include "tests/random/reduce.hpp"
#include "tests/random/seeds.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

#include <set>

namespace kiln::test {
namespace {

/// With and without clusters, and the instructions for bf16 and fp8.
Target target_for(std::uint64_t seed) {
  return Target::named(std::array{"sm_90a", "sm_75", "sm_100", "sm_80"}[seed % 4]);
}

TEST_CASE("the generator uses every operation that computes, on every dtype") {
  using ir::Op;
  std::set<Op> ops;
  std::set<StorageType> dtypes;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const detail::Function function = generate(seed, target_for(0), Math::Any).function;
    walk(function, function.body, [&](detail::ValueId id) {
      ops.insert(function[id].op);
      dtypes.insert(function[id].op == Op::Multiply ? function[id].type.dtype : boolean);
    });
  }
  // Those whose results depend on the schedule, the layout or the device, or that have none. The
  // tests of views try vector accesses at every dtype, size and alignment.
  const std::set left_out{
      Op::AtomicLoad, Op::AtomicStore, Op::AtomicExchange, Op::AtomicCompareExchange,
      Op::Residency,  Op::Fence,       Op::Print,          Op::Assert,
      Op::Ptx,        Op::PurePtx,     Op::LoadVector,     Op::StoreVector};
  for (const detail::OpInfo& row : detail::all_ops()) {
    const Op op = row.op;
    INFO(std::string(row.name));
    const bool needs_a_protocol =
        detail::is_pipelining(op) || op == Op::Tile || op == Op::TensorMap || op == Op::Im2colMap;
    CHECK(ops.contains(op) ==
          (!left_out.contains(op) && !detail::is_tensor_fact(op) && !needs_a_protocol));
  }
  CHECK(dtypes.size() == detail::dtype_table.size());
}

TEST_CASE("a difference is traced to the operation that made it") {
  // With its first `xor` made an `or`, a kernel goes wrong there, if anywhere.
  int traced = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const RandomKernel kernel = generate(seed, target_for(0), Math::Exact, Watch::Everything);
    detail::Function wrong = kernel.function;
    const auto victim =
        std::ranges::find(wrong.instructions, ir::Op::Xor, &detail::Instruction::op);
    if (victim != wrong.instructions.end()) {
      victim->op = ir::Op::Or;
      const std::string text = first_difference(kernel, simulate_meaning(kernel, kernel.function),
                                                simulate_meaning(kernel, wrong));
      CHECK_MESSAGE((text.empty() || contains(text, ", xor\n  of ")), text);
      traced += text.empty() ? 0 : 1;
    }
  }
  CHECK(traced > 0);
}

TEST_CASE("a kernel is reduced to what its fault needs") {
  // The fault is that its results change when each `xor` is made an `or`.
  const auto shows_fault = [](const RandomKernel& kernel, const detail::Function& function) {
    detail::Function wrong = function;
    for (detail::Instruction& instruction : wrong.instructions) {
      instruction.op = instruction.op == ir::Op::Xor ? ir::Op::Or : instruction.op;
    }
    return simulate_meaning(kernel, function) != simulate_meaning(kernel, wrong);
  };
  RandomKernel kernel;
  for (std::uint64_t seed = 0; seed == 0 || !shows_fault(kernel, kernel.function); ++seed) {
    kernel = generate(seed, target_for(0), Math::Exact);
  }
  const detail::Function reduced = reduce(kernel.function, std::bind_front(shows_fault, kernel));
  const auto count = [](const detail::Function& function, ir::Op op) {
    int found = 0;
    walk(function, function.body,
         [&](detail::ValueId id) { found += function[id].op == op ? 1 : 0; });
    return found;
  };
  CHECK(shows_fault(kernel, reduced));
  CHECK(count(kernel.function, ir::Op::Store) > 1);
  CHECK(count(reduced, ir::Op::Store) == 1);
  CHECK(count(reduced, ir::Op::Xor) == 1);
}

TEST_CASE("each pass keeps a kernel's results, under any schedule") {
  check_seeds(200, [](std::uint64_t seed) -> std::string {
    const RandomKernel kernel = generate(seed, target_for(seed), Math::Any);
    detail::Function function = kernel.function;
    const Outcome expected = simulate_meaning(kernel, function);
    detail::canonicalize(function);
    bool is_widened = false;
    for (const detail::Pass& pass : detail::passes()) {
      pass.run(function);
      detail::verify(function);
      is_widened = is_widened || pass.name == "widen";
      const std::string text = first_difference(
          kernel, expected,
          is_widened ? simulate(kernel, function, seed) : simulate_meaning(kernel, function, seed));
      if (!text.empty()) {
        return fmt::format("after the pass {}, {}", pass.name, text);
      }
    }
    return "";
  });
}

TEST_CASE("a kernel's text reads back as the same kernel") {
  check_seeds(100, [](std::uint64_t seed) -> std::string {
    const RandomKernel kernel = generate(seed, target_for(seed), Math::Any);
    detail::Function optimized = kernel.function;
    detail::canonicalize(optimized);
    detail::run_passes(optimized);
    for (const std::string& text : {detail::print(kernel.function), detail::print(optimized)}) {
      if (detail::print(detail::parse(text, "random.kir")) != text) {
        return "this prints as another text:\n" + text;
      }
    }
    const detail::Function parsed = detail::parse(detail::print(optimized), "random.kir");
    return first_difference(kernel, simulate(kernel, optimized), simulate(kernel, parsed));
  });
}

/// CUDA 13.0 miscompiles each of these, unless the code generator steers round its faults.
constexpr std::array<std::uint64_t, 7> miscompiled_seeds{2303,  7485,  10848, 11285,
                                                         12961, 17300, 19150};

bool compiles(std::uint64_t seed, const Target& target, Math math) {
  const Device device = Device::open("dry", {.target = target});
  detail::Program& program =
      *detail::Access::state(device).program_for(generate(seed, target, math).function);
  return detail::Access::compiled(program.shared_from_this()).stats().registers > 0;
}

TEST_CASE("NVRTC accepts a kernel's source") {
  check_seeds(16, [](std::uint64_t seed) {
    return compiles(seed, target_for(seed), Math::Any) ? "" : "the kernel has no registers";
  });
}

TEST_CASE("NVRTC accepts the source that steers round its faults") {
  const Target target = Target::named("sm_90a");
  for (const std::uint64_t seed : miscompiled_seeds) {
    CHECK_MESSAGE(compiles(seed, target, Math::Exact), "seed ", seed);
  }
  CHECK(compiles(504, target, Math::Exact)); // It hides a lane whose C++ type is not u32.
}

/// The text of the least kernel that still differs from the simulator.
std::string reduce_difference(const Device& device, const RandomKernel& kernel) {
  return detail::print(reduce(kernel.function, [&](const detail::Function& function) {
    RandomKernel candidate = kernel;
    candidate.function = function;
    const Outcome expected = simulate_meaning(candidate, function);
    return !first_difference(kernel, expected, launch(candidate, device.new_stream())).empty();
  }));
}

TEST_CASE("the device agrees with the simulator, bit for bit" *
          doctest::test_suite("on the device")) {
  const Device device = open_or_exit();
  fmt::print("comparing {} ({}) with the simulator\n", device.name(), device.description());
  const FindProblem find_difference = [&](std::uint64_t seed) {
    const auto compare = [&](Watch watch) {
      const RandomKernel kernel = generate(seed, device.target(), Math::Exact, watch);
      const Outcome expected = simulate_meaning(kernel, kernel.function);
      return first_difference(kernel, expected, launch(kernel, device.new_stream()));
    };
    const std::string symptom = compare(Watch::Results);
    if (!symptom.empty() && detail::is_switched_on("KILN_RANDOM_REDUCE")) {
      return symptom + '\n' +
             reduce_difference(device, generate(seed, device.target(), Math::Exact));
    }
    const std::string cause = symptom.empty() ? "" : compare(Watch::Everything);
    return symptom.empty() || !cause.empty() ? cause
                                             : "only if not all values are stored, " + symptom;
  };
  check_seeds(50, find_difference);
  if (device.target().is_cpu()) {
    // Unless the lowering steers round its faults, LLVM 19 never ends on the first two of these,
    // and lets a masked store overrun in the last.
    for (const std::uint64_t seed : {3884, 10727, 14306}) {
      CHECK_MESSAGE(find_difference(seed).empty(), "seed ", seed);
    }
    return;
  }
  for (const std::uint64_t seed : miscompiled_seeds) {
    CHECK_MESSAGE(find_difference(seed).empty(), "seed ", seed);
  }
}

} // namespace
} // namespace kiln::test
