// Users' own operations in the registry.
#include "tests/support/fixtures.hpp"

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

} // namespace
} // namespace kiln::test
