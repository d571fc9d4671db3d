// Scalar, and the ScalarState that packs a launch's scalars.
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace kiln::test {
namespace {

template <class T> std::vector<T> values_of(const ScalarState& state) {
  const std::span<const std::byte> bytes = state.bytes(dtype_of<T>);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

TEST_CASE("a new ScalarState is empty") {
  const ScalarState state;
  CHECK(state.bytes().empty());
  CHECK(state.count(f32) == 0);
}

TEST_CASE("a ScalarState groups values by dtype, in push order") {
  ScalarState state;
  state.push(1.5F);
  state.push(-7);
  state.push(2.5F);
  state.push(9.0);
  state.push(3);
  state.push(0.5F);
  CHECK(state.count(f32) == 3);
  CHECK(values_of<float>(state) == std::vector{1.5F, 2.5F, 0.5F});
  CHECK(values_of<int>(state) == std::vector{-7, 3});
  CHECK(values_of<double>(state) == std::vector{9.0});
  CHECK(state.count(u32) == 0);
}

TEST_CASE("a ScalarState takes every dtype, and aligns each group") {
  ScalarState state;
  for (const StorageType dtype : all_dtypes) {
    state.push(Scalar(1, dtype));
  }
  for (const StorageType dtype : all_dtypes) {
    const std::span<const std::byte> group = state.bytes(dtype);
    REQUIRE(group.size() == size_of(dtype));
    std::uint64_t bits = 0;
    std::memcpy(&bits, group.data(), group.size());
    CHECK(bits == encode(1, dtype));
    CHECK((group.data() - state.bytes().data()) % size_of(dtype) == 0);
  }
}

TEST_CASE("a ScalarState is laid out as a C struct with its widest members first") {
  ScalarState state;
  state.push(std::uint8_t{1});
  CHECK(state.bytes().size() == 1);
  state.push(std::int16_t{0x0302});
  CHECK(state.bytes().size() == 4);
  state.push(std::int64_t{4});
  const std::array<std::uint8_t, 16> expected{4, 0, 0, 0, 0, 0, 0, 0, 2, 3, 1};
  CHECK(std::ranges::equal(state.bytes(), std::as_bytes(std::span(expected))));
}

TEST_CASE("push_raw adds whole values, and nothing else") {
  const std::array values{1.0F, 2.0F};
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  ScalarState state;
  state.push(0.5F);
  state.push_raw(bytes, f32);
  for (const std::size_t count : {0, 3, 6}) {
    check_error(ErrorKind::InvalidArgument,
                std::to_string(count) + " bytes do not make whole f32 values",
                [&] { state.push_raw(bytes.first(count), f32); });
  }
  CHECK(values_of<float>(state) == std::vector{0.5F, 1.0F, 2.0F});
}

TEST_CASE("a ScalarState grows to any size, and its copies are independent") {
  for (const int count : {2, 1000}) {
    ScalarState state;
    for (int i = 0; i < count; ++i) {
      state.push(i);
      state.push(std::int64_t{i});
    }
    ScalarState copy = state;
    copy.push(count);
    std::vector<int> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(values_of<int>(state) == expected);
    CHECK(std::ranges::equal(values_of<std::int64_t>(copy), expected));
    CHECK(state.bytes().size() == 12 * count);
    expected.push_back(count);
    CHECK(values_of<int>(copy) == expected);
  }
}

TEST_CASE("a ScalarState can be given its own bytes") {
  ScalarState state;
  state.push(7);
  state.push(1.0);
  for (int doubling = 0; doubling < 8; ++doubling) {
    state.push_raw(state.bytes(i32), i32);
  }
  CHECK(values_of<int>(state) == std::vector(256, 7));
  state.push_raw(state.bytes(i32).first(8), u64);
  CHECK(values_of<std::uint64_t>(state) == std::vector<std::uint64_t>{0x700000007});
}

TEST_CASE("a Scalar keeps the dtype of its C++ type") {
  CHECK(Scalar(true).dtype() == boolean);
  CHECK(Scalar(std::uint16_t{1}).dtype() == u16);
  CHECK(Scalar(1LL).dtype() == i64);
  CHECK(Scalar(BFloat16{0x3fc0}).as<double>() == 1.5);
  CHECK(Scalar(std::int8_t{-1}).bits() == UINT64_MAX);
  CHECK(Scalar(std::uint8_t{255}).bits() == 255);
}

TEST_CASE("a Scalar takes another dtype only if its value fits") {
  CHECK(Scalar(0.1, f16).bits() == 0x2e66);
  CHECK(Scalar(-128, i8).as<int>() == -128);
  constexpr ErrorKind kind = ErrorKind::InvalidArgument;
  check_error(kind, "-129 is out of range for i8", [] { return Scalar(-129, i8); });
  check_error(kind, "-1 is out of range for u64", [] { return Scalar(-1, u64); });
  check_error(kind, "is out of range for i64", [] { return Scalar(UINT64_MAX, i64); });
  check_error(kind, "2 is out of range for bool", [] { return Scalar(2, boolean); });
  check_error(kind, "1e+300 is out of range for f32", [] { return Scalar(1e300, f32); });
  check_error(kind, "number 2 cannot be i32", [] { return Scalar(2.0, i32); });
}

TEST_CASE("a Scalar prints as the shortest text that identifies it") {
  for (const StorageType dtype : {f16, bf16, f32, f64}) {
    CHECK(to_string(Scalar(0.1, dtype)) == "0.1");
    CHECK(to_string(Scalar(-0.0, dtype)) == "-0");
    CHECK(to_string(Scalar::from_bits(encode(-infinity, dtype), dtype)) == "-inf");
    CHECK(to_string(Scalar::from_bits(encode(not_a_number, dtype), dtype)) == "nan");
  }
  CHECK(to_string(Scalar(INT64_MIN)) == "-9223372036854775808");
  CHECK(to_string(Scalar(UINT64_MAX)) == "18446744073709551615");
  CHECK(to_string(Scalar(true)) == "true");
}

TEST_CASE("a dtype is found by its name") {
  for (const StorageType dtype : all_dtypes) {
    CHECK(parse_dtype(name_of(dtype)) == dtype);
  }
  check_error(ErrorKind::InvalidArgument, R"("float" is not a dtype; the dtypes are bool, i8)",
              [] { parse_dtype("float"); });
}

} // namespace
} // namespace kiln::test
