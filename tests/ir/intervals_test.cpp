// Holds interval arithmetic against every pair of 8-bit values.
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/intervals.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

namespace kiln::detail {
namespace {

/// How many pairs from the two intervals give a result outside the claimed one.
int count_escapes(Op op, StorageType dtype, std::array<Interval, 2> known) {
  const Instruction instruction{
      .op = op, .type = {.dtype = dtype}, .operands = {ValueId{0}, ValueId{1}}};
  const Interval claimed = interval_of({}, instruction, known, dtype);
  int escapes = 0;
  for (auto a = known[0].lowest; a <= known[0].highest; ++a) {
    for (auto b = known[1].lowest; b <= known[1].highest; ++b) {
      const auto left = static_cast<std::uint64_t>(a);
      const auto right = static_cast<std::uint64_t>(b);
      std::uint64_t bits = 0;
      evaluate(op, dtype, dtype, {.result = {&bits, 1}, .operands = {&left, &right, &right}});
      const auto result = static_cast<std::int64_t>(bits);
      escapes += Interval{result, result}.is_within(claimed) ? 0 : 1;
    }
  }
  return escapes;
}

TEST_CASE("an interval holds every result that its operands can give") {
  std::mt19937 random(1);
  const auto some_interval = [&](StorageType dtype) {
    const int reach = random() % 2 == 0 ? 12 : 127;
    std::uniform_int_distribution value(has_sign(dtype) ? -reach - 1 : 0,
                                        has_sign(dtype) ? reach : (2 * reach) + 1);
    const int start = value(random);
    return Interval{start, std::clamp(value(random), start, start + 20)};
  };
  for (const Op op : {Op::Add, Op::Subtract, Op::Multiply, Op::Divide, Op::Remainder, Op::Min,
                      Op::Max, Op::And, Op::Or, Op::Xor, Op::ShiftLeft, Op::ShiftRight}) {
    int escapes = 0;
    for (int round = 0; round < 2000; ++round) {
      const StorageType dtype = round % 2 == 0 ? StorageType::I8 : StorageType::U8;
      escapes += count_escapes(op, dtype, {some_interval(dtype), some_interval(dtype)});
    }
    CHECK_MESSAGE(escapes == 0, std::string(info(op).name));
  }
}

} // namespace
} // namespace kiln::detail
