// The printer, the verifier and the canonical order, on functions made with the Builder alone.
#include "ir/src/function/expansion.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/passes/canonical_order.hpp"
#include "ir/src/text/print.hpp"
#include "tests/support/errors.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

using ir::Builder;
using ir::Value;

/// A function with one tensor of i32, and a constant 0 to subscript it with.
Function build(const std::function<void(const Builder&, const Value&, const Value&)>& body) {
  const auto expansion = std::make_shared<Expansion>(
      FunctionHeader{.name = "f", .target = Target::named("sm_80"), .cube_dim = {32, 2}});
  const Builder b = expansion->builder();
  const Value y =
      b.append(Op::Parameter, {},
               {.type = {.dtype = i32, .space = Space::Out}, .attributes = {1}, .name = "y"});
  body(b, y, b.constant(0));
  return expansion->finish();
}

/// A loop that holds a guard, a branch and an atomic.
Function sample() {
  return build([](const Builder& b, const Value& y, const Value& zero) {
    const Value loop = b.append(Op::For, {zero, b.constant(8), b.constant(2)});
    b.enter(loop);
    const Value is_first = b.append(Op::Equal, {loop, zero});
    const Value guard = b.append(Op::Guard, {is_first, zero});
    b.enter(guard);
    b.append(Op::Yield, {b.append(Op::Load, {y, loop})});
    b.leave(guard);
    const Value branch = b.append(Op::If, {is_first});
    b.enter(branch, 1);
    b.append(Op::AtomicAdd, {y, zero, guard}, {.attributes = {1}});
    b.leave(branch);
    b.leave(loop);
    b.append(Op::Barrier, {});
  });
}

ValueId find(const Function& function, Op op) {
  return static_cast<ValueId>(std::ranges::find(function.instructions, op, &Instruction::op) -
                              function.instructions.begin());
}

/// The text without the lines that every function here starts and ends with.
std::string body_text(const Function& function) {
  const std::string text = print(function);
  const std::size_t start = text.find('\n', text.find("parameter"));
  return text.substr(start, text.size() - start - 2);
}

TEST_CASE("the printer shows the header, names, attributes and nested blocks") {
  CHECK(print(sample()) == R"(kir 1
kernel "f" target=sm_80 cube=32x2x1 index=i32 {
  %0 = parameter "y" rank=1 : out<i32>
  %1 = constant 0 : i32
  %2 = constant 8 : i32
  %3 = constant 2 : i32
  %4 = for %1, %2, %3 : i32 {
    %5 = equal %4, %1 : bool
    %6 = guard %5, %1 : i32 {
      %7 = load %0, %4 : i32
      yield %7
    }
    if %5 {
    } {
      %8 = atomic_add %0, %1, %6 order=acquire : i32
    }
  }
  barrier
}
)");
}

TEST_CASE("the printer gives a float by its bits, and an integer in full") {
  const Function function = build([](const Builder& b, const Value&, const Value&) {
    for (const Scalar value : {Scalar(0.1), Scalar(-0.0F), Scalar(Float16{0x7e01}),
                               Scalar(BFloat16{0xff80}), Scalar(INT64_MIN), Scalar(true)}) {
      static_cast<void>(b.constant(value));
    }
  });
  CHECK(body_text(function) == R"(
  %1 = constant 0 : i32
  %2 = constant 0x3fb999999999999a : f64 // 0.1
  %3 = constant 0x80000000 : f32 // -0
  %4 = constant 0x7e01 : f16 // nan
  %5 = constant 0xff80 : bf16 // -inf
  %6 = constant -9223372036854775808 : i64
  %7 = constant true : bool
)");
}

/// Checks that the verifier accepts the sample, and refuses it once it is damaged.
void check_damage(const std::string& message, const std::function<void(Function&)>& damage) {
  Function function = sample();
  CHECK_NOTHROW(verify(function));
  damage(function);
  test::check_error(ErrorKind::InvalidKernel, message, [&] { verify(function); });
}

TEST_CASE("the verifier refuses an operand that is out of sight") {
  const std::string message = "uses a value that is not defined before it in an enclosing block";
  check_damage(message, [](Function& f) { std::swap(f.body[1], f.body[4]); });
  check_damage(message,
               [](Function& f) { f[find(f, Op::AtomicAdd)].operands[2] = find(f, Op::Load); });
  check_damage(message, [](Function& f) { f[find(f, Op::Load)].operands[1] = find(f, Op::Guard); });
  check_damage(message, [](Function& f) { f[find(f, Op::Load)].operands[1] = ValueId{999}; });
}

TEST_CASE("the verifier refuses an instruction that does not match its row of the op table") {
  check_damage("this load does not have the type that its operands imply",
               [](Function& f) { f[find(f, Op::Load)].type.lanes = 2; });
  check_damage("the operand count of equal is 2, not 1",
               [](Function& f) { f[find(f, Op::Equal)].operands.pop_back(); });
  check_damage("the block count of if is 2, not 1",
               [](Function& f) { f[find(f, Op::If)].blocks.pop_back(); });
  check_damage("9 is not a valid order",
               [](Function& f) { f[find(f, Op::AtomicAdd)].attributes[0] = 9; });
  check_damage("an In cannot be written", [](Function& f) { f[f.body[0]].type.space = Space::In; });
}

TEST_CASE("the verifier refuses an instruction that is missing, repeated or misplaced") {
  check_damage("this barrier stands in the kernel twice",
               [](Function& f) { f.body.push_back(f.body.back()); });
  check_damage("this parameter is out of place",
               [](Function& f) { std::swap(f.body[0], f.body[1]); });
  check_damage("this guard needs i32 from its block, and gets nothing",
               [](Function& f) { f[find(f, Op::Guard)].blocks[0].pop_back(); });
  check_damage("this yield is out of place", [](Function& f) {
    f[f.body.back()] = {.op = Op::Yield, .type = f[f.body.back()].type, .operands = {f.body[1]}};
  });
}

std::string canonical_text(Function function) {
  order_canonically(function);
  verify(function);
  const std::string once = body_text(function);
  order_canonically(function);
  CHECK(body_text(function) == once);
  return body_text(function);
}

TEST_CASE("the canonical order is the same however operands were evaluated, with loads first") {
  std::array order{0, 1, 2};
  do {
    const Function function = build([&](const Builder& b, const Value& y, const Value& zero) {
      std::vector terms(3, zero);
      for (const int k : order) {
        terms[k] = b.append(Op::Negate, {b.append(Op::Load, {y, b.constant(k + 1)})});
      }
      const Value left = b.append(Op::Subtract, {terms[0], terms[1]});
      b.append(Op::Store, {y, zero, b.append(Op::Add, {left, terms[2]})});
    });
    CHECK(canonical_text(function) == R"(
  %1 = constant 1 : i32
  %2 = load %0, %1 : i32
  %3 = constant 2 : i32
  %4 = load %0, %3 : i32
  %5 = constant 3 : i32
  %6 = load %0, %5 : i32
  %7 = constant 0 : i32
  %8 = negate %2 : i32
  %9 = negate %4 : i32
  %10 = subtract %8, %9 : i32
  %11 = negate %6 : i32
  %12 = add %10, %11 : i32
  store %0, %7, %12
)");
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("the canonical order moves nothing across an effect, and drops what nothing uses") {
  const Function function = build([](const Builder& b, const Value& y, const Value& zero) {
    const Value before = b.append(Op::Load, {y, zero});
    b.append(Op::Negate, {before});
    b.append(Op::Barrier, {});
    const Value after = b.append(Op::Load, {y, zero});
    b.append(Op::AtomicAdd, {y, after, before}, {.attributes = {0}});
  });
  CHECK(canonical_text(function) == R"(
  %1 = constant 0 : i32
  %2 = load %0, %1 : i32
  barrier
  %3 = load %0, %1 : i32
  %4 = atomic_add %0, %3, %2 : i32
)");
}

TEST_CASE("a very long chain of values does not overflow the stack") {
  constexpr std::size_t length = 200000;
  Function function = build([](const Builder& b, const Value& y, const Value& zero) {
    Value last = zero;
    for (std::size_t i = 0; i < length; ++i) {
      last = b.append(Op::Not, {last});
    }
    b.append(Op::Store, {y, zero, last});
  });
  order_canonically(function);
  CHECK(function.body.size() == length + 3);
}

} // namespace
} // namespace kiln::detail
