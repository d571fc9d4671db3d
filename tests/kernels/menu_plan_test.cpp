// The heuristics pick their kernels from short menus, which one warm-up compiles whole.
#include "tests/support/fixtures.hpp"

#include <kiln/runtime/background.hpp>
#include <kiln/runtime/layout.hpp>

#include <cmath>
#include <functional>
#include <random>

namespace kiln::test {
namespace {

using RowCall = Tensor (*)(const Stream&, const Tensor&);

Tensor softmax_rows(const Stream& stream, const Tensor& x) { return ops::softmax(stream, x); }
Tensor sum_rows(const Stream& stream, const Tensor& x) {
  return ops::sum(stream, x, {.axes = {1}});
}
Tensor scan_rows(const Stream& stream, const Tensor& x) {
  return ops::cumsum(stream, x, {.axis = 1});
}
Tensor norm_rows(const Stream& stream, const Tensor& x) {
  return ops::rms_norm(stream, x, stream.empty(x.dtype(), {x.shape(1)}));
}
Tensor map_rows(const Stream& stream, const Tensor& x) { return ops::gelu(stream, x); }
Number add(const Number& a, const Number& b) { return a + b; }
FusedArgs plus_row(const Stream& stream, const Tensor& x) {
  return {.inputs = {x, stream.empty(x.dtype(), {x.shape(1)})}, .read = add};
}
Tensor add_row(const Stream& stream, const Tensor& x) {
  return ops::map(stream, add, plus_row(stream, x).inputs);
}
Tensor fused_softmax_rows(const Stream& stream, const Tensor& x) {
  return ops::softmax(stream, plus_row(stream, x)).front();
}
Tensor fused_sum_rows(const Stream& stream, const Tensor& x) {
  return ops::reduce(stream, ReduceOp::Sum, plus_row(stream, x), {.axes = {1}});
}
Tensor softmax_columns(const Stream& stream, const Tensor& x) {
  return ops::softmax(stream, x, {.axis = 0});
}
Tensor scan_columns(const Stream& stream, const Tensor& x) {
  return ops::cumsum(stream, x, {.axis = 0});
}
Tensor sum_columns(const Stream& stream, const Tensor& x) {
  return ops::sum(stream, x, {.axes = {0}});
}
Tensor transpose(const Stream& stream, const Tensor& x) { return ops::transpose(stream, x); }

/// Checks that `later` makes no kernel after a warm-up of the call at one size.
void check_menu_serves(RowCall call,
                       const std::function<void(const Stream&, StorageType, RowCall)>& later,
                       const Dims& first = {64, 1024}) {
  for (const StorageType dtype : {f32, bf16}) {
    const Device device = Device::open("dry:sm_90a");
    compile_in_background(device, [&](const Stream& on) {
      return call(on, on.empty(dtype, first));
    }).get();
    const std::size_t known = device.kernels().size();
    later(device.stream(), dtype, call);
    INFO(std::string(device.kernels().back().name()), " of ", std::string(name_of(dtype)));
    CHECK(device.kernels().size() == known);
  }
}

/// Calls it for random matrices with at least 256 rows and columns.
void call_at_wide_sizes(const Stream& stream, StorageType dtype, RowCall call) {
  std::mt19937 dice(7);
  const auto side = [&](double most) {
    const std::int64_t multiple = dice() % 2 == 0 ? 1 : 8;
    return ceil_div(std::llround(std::exp2(std::uniform_real_distribution(8.0, most)(dice))),
                    multiple) *
           multiple;
  };
  for (int round = 0; round < 500; ++round) {
    const std::int64_t columns = side(17);
    call(stream, stream.empty(dtype, {side(29.8 - std::log2(columns)), columns}));
  }
}

/// Calls it for every short length and random ones up to 131,072, with any number of rows.
void call_at_many_sizes(const Stream& stream, StorageType dtype, RowCall call) {
  std::mt19937 dice(7);
  const auto up_to_power = [&](double most) {
    return std::llround(std::exp2(std::uniform_real_distribution(0.0, most)(dice)));
  };
  for (std::int64_t power = 2; power <= 1 << 17; power *= 2) {
    for (const std::int64_t rows : {1, 100, 2000}) {
      call(stream, stream.empty(dtype, {rows, power - 1}));
    }
  }
  for (std::int64_t i = 1; i <= 1500; ++i) {
    const std::int64_t multiple = i % 2 == 0 ? 1 : 8;
    const std::int64_t length = i <= 300 ? i : ceil_div(up_to_power(17), multiple) * multiple;
    const std::int64_t rows = up_to_power(std::min(20.0, 29.9 - std::log2(length)));
    call(stream, stream.empty(dtype, {rows, length}));
  }
}

/// Calls it for lengths from 2^17, with half to all of the rows that 2^30 elements allow.
void call_at_largest_sizes(const Stream& stream, StorageType dtype, RowCall call) {
  std::mt19937 dice(7);
  for (int round = 0; round < 500; ++round) {
    const std::int64_t drawn =
        std::llround(std::exp2(std::uniform_real_distribution(17.0, 29.0)(dice)));
    const std::int64_t length = round % 2 == 0 ? drawn : drawn / 8 * 8;
    const std::int64_t most = (std::int64_t{1} << 30) / length;
    call(stream,
         stream.empty(dtype, {std::uniform_int_distribution(most / 2, most)(dice), length}));
  }
}

TEST_CASE("a softmax or a row sum takes at most 32 kernels for all lengths") {
  for (const char* name : {"dry:sm_80", "dry:sm_90a"}) {
    for (const StorageType dtype : {f32, bf16}) {
      for (const RowCall call : {softmax_rows, sum_rows}) {
        const Device device = Device::open(name);
        call_at_many_sizes(device.stream(), dtype, call);
        CHECK(device.kernels().size() <= 32);
      }
    }
  }
}

TEST_CASE("after a warm-up at one size, no dense size of rows makes another kernel") {
  for (const RowCall call : {softmax_rows, sum_rows, scan_rows, norm_rows, map_rows}) {
    check_menu_serves(call, call_at_many_sizes);
    check_menu_serves(call, call_at_largest_sizes);
  }
}

TEST_CASE("a menu of columns serves any number of rows at the first call's width") {
  for (const std::int64_t columns : {1, 3, 48, 1000}) {
    const auto call_at_any_height = [&](const Stream& stream, StorageType dtype, RowCall call) {
      for (std::int64_t rows = 1; rows * columns <= 1 << 30; rows += 1 + rows / 64) {
        call(stream, stream.empty(dtype, {rows, columns}));
      }
    };
    for (const RowCall call : {softmax_columns, scan_columns, sum_columns, transpose}) {
      CAPTURE(columns);
      check_menu_serves(call, call_at_any_height, {500, columns});
    }
  }
}

TEST_CASE("menus serve fused calls, columns and transposition at sizes from 256 by 256") {
  for (const RowCall call : {add_row, fused_softmax_rows, fused_sum_rows, softmax_columns,
                             scan_columns, sum_columns, transpose}) {
    check_menu_serves(call, call_at_wide_sizes);
  }
}

TEST_CASE("a warm-up takes no menu for a call that forces its plan") {
  const Device device = Device::open("dry");
  compile_in_background(device, [](const Stream& on) {
    return ops::softmax(on, on.empty(f32, {64, 1024}), {.strategy = "general"});
  }).get();
  for (const CompiledKernel& kernel : device.kernels()) {
    CHECK(kernel.name().ends_with("_general"));
  }
  CHECK(device.kernels().size() > 1);
}

TEST_CASE("the general kernels for indices serve any sizes of the same ranks") {
  const Device device = Device::open("dry:sm_90a");
  const Stream stream = device.stream();
  const auto call_each = [&](std::int64_t count, std::int64_t width) {
    const Tensor source = stream.empty(f32, {count, width});
    const std::array operands{stream.empty(f32, {100, width}), stream.empty(i64, {count, width}),
                              source};
    for (const char* name : {"take", "gather", "scatter"}) {
      const ops::Operation& operation = ops::find_operation(name);
      std::ignore = operation.run(stream, std::span(operands).first(operation.operand_count()),
                                  {.strategy = "general"});
    }
    return std::ranges::count_if(device.kernels(), [](const CompiledKernel& kernel) {
      return !kernel.name().starts_with("copy");
    });
  };
  const auto known = call_each(50, 64);
  CHECK(call_each(7, 63) == known);
  CHECK(call_each(1, 1) == known);
}

} // namespace
} // namespace kiln::test
