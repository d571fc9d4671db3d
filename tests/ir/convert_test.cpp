// The IR's float conversions, against LLVM's APFloat.
#include "ir/src/types/convert.hpp"

#include <doctest/doctest.h>
#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/APSInt.h>

#include <random>

namespace kiln::detail {
namespace {

using llvm::APFloat;
using Patterns = std::vector<std::uint64_t>;

constexpr std::array<StorageType, 4> floats{f16, bf16, f32, f64};
constexpr std::array<StorageType, 8> integers{i8, i16, i32, i64, u8, u16, u32, u64};

unsigned width(StorageType dtype) { return static_cast<unsigned>(8 * size_of(dtype)); }

const llvm::fltSemantics& format_of(StorageType dtype) {
  switch (dtype) {
  case StorageType::F16: return APFloat::IEEEhalf();
  case StorageType::BF16: return APFloat::BFloat();
  case StorageType::F32: return APFloat::IEEEsingle();
  default: return APFloat::IEEEdouble();
  }
}

llvm::APInt low_bits(std::uint64_t bits, StorageType dtype) {
  return llvm::APInt(64, bits).trunc(width(dtype));
}

APFloat as_float(std::uint64_t bits, StorageType dtype) {
  return {format_of(dtype), low_bits(bits, dtype)};
}

APFloat rounded(APFloat value, StorageType dtype) {
  bool is_inexact = false;
  value.convert(format_of(dtype), APFloat::rmNearestTiesToEven, &is_inexact);
  return value;
}

bool is_same(const APFloat& a, const APFloat& b) {
  return a.isNaN() ? b.isNaN() : a.bitwiseIsEqual(b);
}

/// Every pattern of a narrow dtype. For a wide one, random patterns of every length whose low
/// bits make a tie, or miss one by the last bit. Signed integers are sign-extended.
Patterns patterns(StorageType dtype) {
  std::mt19937_64 random(1);
  Patterns result;
  for (std::uint64_t i = 0; i < std::uint64_t{1} << std::min(width(dtype), 16U); ++i) {
    std::uint64_t bits = i;
    if (width(dtype) > 16) {
      bits = kind_of(dtype) == Kind::Int ? random() >> (i % 64) : random();
      if (dtype == f64 && i % 2 == 0) { // An exponent near the range of f32.
        bits = (bits & 0x800fffffffffffff) | ((870 + (random() % 300)) << 52);
      }
      bits = ((bits | 1) & (~std::uint64_t{0} << (random() % width(dtype)))) + (i % 3) - 1;
      bits = kind_of(dtype) == Kind::Int && i % 5 == 0 ? 0 - bits : bits;
    }
    const llvm::APInt cut = low_bits(bits, dtype);
    const bool extends = kind_of(dtype) == Kind::Int && has_sign(dtype);
    result.push_back(extends ? cut.getSExtValue() : cut.getZExtValue());
  }
  return result;
}

template <class Agrees> void check_patterns(StorageType from, StorageType to, Agrees agrees) {
  const Patterns all = patterns(from);
  const auto wrong = std::ranges::find_if_not(
      all, [&](std::uint64_t bits) { return agrees(bits, convert(bits, from, to)); });
  CHECK_MESSAGE((wrong == all.end()), std::string(name_of(from)), " with the bits ", *wrong, " to ",
                std::string(name_of(to)));
}

TEST_CASE("a float converts to another as in APFloat") {
  for (const StorageType from : floats) {
    for (const StorageType to : floats) {
      check_patterns(from, to, [&](std::uint64_t bits, std::uint64_t result) {
        return is_same(rounded(as_float(bits, from), to), as_float(result, to));
      });
    }
  }
}

TEST_CASE("an integer converts to a float as in APFloat") {
  for (const StorageType from : integers) {
    for (const StorageType to : floats) {
      check_patterns(from, to, [&](std::uint64_t bits, std::uint64_t result) {
        APFloat expected(format_of(to));
        expected.convertFromAPInt(low_bits(bits, from), has_sign(from),
                                  APFloat::rmNearestTiesToEven);
        return is_same(expected, as_float(result, to));
      });
    }
  }
}

TEST_CASE("a float converts to an integer as in APFloat, which saturates too") {
  for (const StorageType from : floats) {
    for (const StorageType to : integers) {
      check_patterns(from, to, [&](std::uint64_t bits, std::uint64_t result) {
        llvm::APSInt expected(width(to), !has_sign(to));
        bool is_exact = false;
        as_float(bits, from).convertToInteger(expected, APFloat::rmTowardZero, &is_exact);
        return expected.extend(64).getZExtValue() == result;
      });
    }
  }
}

TEST_CASE("a double at or beside the tie between two narrow floats rounds once") {
  for (const StorageType dtype : {f16, bf16}) {
    int wrong = 0;
    const std::uint64_t infinity =
        APFloat::getInf(format_of(dtype)).bitcastToAPInt().getZExtValue();
    for (std::uint64_t below = 0; below + 1 < infinity; ++below) {
      const double tie = (rounded(as_float(below, dtype), f64).convertToDouble() +
                          rounded(as_float(below + 1, dtype), f64).convertToDouble()) /
                         2;
      const bool is_right = encode_float(std::nextafter(tie, 0.0), dtype) == below &&
                            encode_float(tie, dtype) == below + (below % 2) &&
                            encode_float(std::nextafter(tie, 2 * tie), dtype) == below + 1;
      wrong += is_right ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

} // namespace
} // namespace kiln::detail
