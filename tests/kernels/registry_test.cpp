// Users' own operations in the registry.
#include "tests/support/fixtures.hpp"

#include <set>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDry, "a registration hides an operation of its name for as long as it lives") {
  const std::size_t count = ops::operations().size();
  const std::string_view summary = ops::find_operation("gelu").summary();
  {
    const ops::Registration mine{"gelu", "mine", 0,
                                 [](auto&&...) { return std::vector<Tensor>{}; }};
    CHECK(ops::find_operation("gelu").summary() == "mine");
    CHECK(ops::operations().size() == count);
  }
  CHECK(ops::find_operation("gelu").summary() == summary);
}

TEST_CASE_FIXTURE(OnDry, "a registered operation gets the vector size, and may have two results") {
  int lanes = 0;
  const auto swap = [&](const Stream& /*stream*/, std::span<const Tensor> given, int vector_size) {
    lanes = vector_size;
    return std::vector{given[1], given[0]};
  };
  const ops::Registration registration{"swap", "", 2, swap};
  const ops::Operation& operation = ops::find_operation("swap");
  const std::vector operands{stream.empty(f16, {16}), stream.empty(f32, {16})};
  CHECK(operation.run_all(stream, operands, {}).at(0).dtype() == f32);
  CHECK(lanes == 4);
  CHECK(operation.run_all(stream, operands, {.vector_size = 8}).size() == 2);
  CHECK(lanes == 8);

  const auto refuses = [&](const std::string& part, std::size_t count,
                           const ops::Choices& choices) {
    check_error(ErrorKind::InvalidArgument, part, [&] {
      static_cast<void>(operation.run(stream, std::span(operands).first(count), choices));
    });
  };
  refuses("swap has 2 results; call run_all", 2, {});
  refuses("swap takes 2 operands, not 1", 1, {});
  refuses("swap has no strategies", 2, {.strategy = "fast"});
}

TEST_CASE_FIXTURE(OnSim, "each of the library's operations writes to a given output") {
  const Tensor x = upload({1, -2, 3, 0.5, 5, -6}, f32).reshape({2, 3});
  const Tensor row = upload({2, 3, 4}, f32);
  const std::vector all{x, row, row};
  const std::vector image_and_filter{x.reshape({2, 1, 3}), row.reshape({1, 1, 3})};
  const Tensor tokens = x.reshape({1, 1, 6, 1}).broadcast_to({1, 1, 6, 8});
  const std::vector cache{tokens, tokens, tokens, stream.zeros(i32, {1, 1}), upload({5}, i32)};
  // These have several results, or operands or scratch memory of their own.
  const std::set<std::string> tested_in_python{"attention_backward",
                                               "concatenate",
                                               "gather",
                                               "index_add",
                                               "scatter",
                                               "sort",
                                               "take",
                                               "topk"};
  for (const ops::Operation* operation : ops::operations()) {
    if (tested_in_python.contains(operation->name())) {
      continue;
    }
    INFO(std::string(operation->name()));
    const std::vector<Tensor>& dense = operation->name() == "conv" ? image_and_filter : all;
    const std::span operands = std::span(operation->name().ends_with("attention") ? cache : dense)
                                   .first(operation->operand_count());
    const Tensor made = operation->run(stream, operands, {});
    const std::vector out{stream.empty_like(made)};
    // With no room for another result, it cannot be a copy.
    device.set_memory_limit(device.bytes_in_use());
    operation->run_into(stream, operands, out, {});
    device.set_memory_limit({});
    check(out[0], download(made));
    check_error(ErrorKind::InvalidArgument, "has 1 result; give an output for each, and not 0",
                [&] { operation->run_into(stream, operands, {}, {}); });
  }
}

TEST_CASE_FIXTURE(OnSim, "a registered operation's results are copied to outputs that all fit") {
  const ops::Registration both{"both", "", 1, [](const Stream& on, auto given, int /*lanes*/) {
                                 return std::vector{ops::sum(on, given[0]), given[0].flip(0)};
                               }};
  const std::vector x{upload({1, 2, 4}, f32)};
  std::vector outputs{stream.zeros(f32, {}), stream.zeros(f64, {3})};
  const auto run = [&] { ops::find_operation("both").run_into(stream, x, outputs, {}); };
  check_error(ErrorKind::InvalidArgument, "cannot be written to f64 [3]", run);
  check(outputs[0], {0});
  outputs[1] = stream.zeros(f32, {3});
  run();
  check(outputs[0], {7});
  check(outputs[1], {4, 2, 1});
}

} // namespace
} // namespace kiln::test
