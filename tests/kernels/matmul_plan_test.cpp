// The matmul's plans, on devices that run nothing.
#include "tests/support/fixtures.hpp"

#include <kiln/testing.hpp>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDry, "a matmul's plan starts with the strategy that forces it") {
  const ops::Operation& matmul = ops::find_operation("matmul");
  const auto starts = [&](const std::string& start, StorageType dtype, const Dims& a,
                          const Dims& b) {
    const std::vector operands{stream.empty(dtype, a), stream.empty(dtype, b)};
    const std::string plan = matmul.describe(device, operands, {});
    CHECK_MESSAGE(plan.starts_with(start), plan);
    CHECK(matmul.describe(device, operands, {.strategy = plan.substr(0, plan.find(':'))}) == plan);
    return plan;
  };
  CHECK(!contains(
      starts("wgmma,m=128,n=256,stages=4,cluster=1,splits=1:", bf16, {4096, 4096}, {4096, 4096}),
      "repacked"));
  CHECK(contains(starts("wgmma", bf16, {4097, 4093}, {4093, 4095}), "repacked"));
  CHECK(!contains(starts("wgmma", bf16, {256, 65536}, {65536, 256}), "splits=1:"));
  starts("wgmma,m=128,n=256", bf16, {4096, 1, 4096}, {4096, 4096});
  starts("mma", f16, {50, 33}, {33, 50});
  starts("tma_fma", f32, {512, 512}, {512, 512});
  starts("tma_mma", f64, {512, 512}, {512, 512});
  starts("fma", f32, {50, 33}, {33, 50});
  starts("mma,m=16,n=32,", f16, {1000, 9, 20}, {1000, 20, 31});
  starts("mma,m=128,n=64,", f16, {100000, 16}, {16, 40});
  // The last 8 rows would take a wave of their own.
  CHECK(contains(starts("tma_fma", f32, {4232, 4096}, {4096, 4096}), ",rows=4224:"));
  starts("thin,m=1", f32, {4096, 4096}, {4096});
}

TEST_CASE_FIXTURE(OnDry, "a forced matmul plan that does not fit is refused with the reason") {
  const auto refused = [&](const std::string& part, StorageType dtype,
                           const std::string& strategy) {
    const Tensor x = stream.empty(dtype, {64, 64});
    check_error(ErrorKind::InvalidArgument, part,
                [&] { static_cast<void>(ops::matmul(stream, x, x, {.strategy = strategy})); });
  };
  refused("does not fit a matmul of f32 with m=64, n=64 and k=64 on sm_90a: wgmma takes no f64, "
          "and f32 only with tf32",
          f32, "wgmma");
  refused("does not take that dtype", f32, "mma");
  refused("tma_mma takes only f64", f16, "tma_mma");
  refused("do not fit in registers", f16, "wgmma,m=256,n=256");
  refused("do not fit in registers", e4m3, "wgmma,m=128,n=256");
  refused("its n is a multiple of 16", f16, "wgmma,n=40");
  refused("a multiple of 16 that leaves some over", f16, "wgmma,rows=64");
  refused("a multiple of 16 that leaves some over", f16, "wgmma,rows=16,columns=16");
  refused("only a routine with TMA takes rows", f16, "mma,rows=16");
  refused("do not fit in registers", e4m3, "mma,m=128,n=256");
  refused("do not fit in registers", f64, "fma,m=256,n=128");
  refused("do not fit in registers", f64, "tma_mma,m=144,n=112");
  refused("do not fit in registers", f32, "tma_fma,m=144,n=224");
  refused("needs an n that is one", f16, "wgmma,m=32,n=32");
  refused("rows of 16-bit results", i8, "wgmma,m=32");
  refused("has room for 4 of that tile's stages", f16, "mma,m=128,n=256,stages=5");
  refused("only wgmma has clusters", f16, "mma,cluster=2");
  refused("thin takes only m and splits", f16, "thin,n=64");
}

TEST_CASE_FIXTURE(OnDry, "tf32x3 splits its operands only for a routine on the tensor cores") {
  const auto run = [&](std::int64_t m, std::int64_t k, const std::string& strategy) {
    const Tensor a = stream.empty(f32, {m, k});
    const Tensor b = stream.empty(f32, {256, k}).transpose();
    const Tensor out = stream.empty(f32, {m, 256});
    ops::matmul(stream, a, b, out, {.precision = ops::Precision::Tf32x3, .strategy = strategy});
  };
  for (const char* strategy : {"wgmma", "mma"}) {
    CHECK_NOTHROW(run(100, 256, strategy));
    CHECK_NOTHROW(run(0, 256, strategy));
    check_error(ErrorKind::InvalidArgument, "a k of 64 or more", [&] { run(256, 32, strategy); });
  }
  // There is room for the three tensors, and for no copy.
  device.set_memory_limit(device.bytes_in_use() + (3UL * 256 * 256 * 4));
  for (const char* strategy : {"fma,splits=1", "tma_fma,splits=1", "thin,splits=1"}) {
    CHECK_NOTHROW(run(256, 256, strategy));
  }
  check_error(ErrorKind::OutOfMemory, "limit", [&] { run(256, 256, "wgmma,splits=1"); });
}

TEST_CASE_FIXTURE(OnDry, "the knobs that a matmul's strategy leaves out suit those that it has") {
  const auto plan = [&](StorageType dtype, const std::string& strategy) {
    const Tensor x = stream.empty(dtype, {4096, 4096});
    return ops::find_operation("matmul").describe(device, std::vector{x, x},
                                                  {.strategy = strategy});
  };
  CHECK(plan(f16, "mma").starts_with("mma,m=128,n=256,"));
  CHECK(plan(f16, "mma,stages=5").starts_with("mma,m=128,n=128,"));
  CHECK(plan(f16, "mma,stages=8").starts_with("mma,m=128,n=64,"));
  CHECK(plan(e4m3, "mma,n=128").starts_with("mma,m=64,n=128,"));
}

TEST_CASE("one shape of weights takes at most 12 kernels, for any m up to 4,096") {
  for (const auto& [dtype, n, k] : {std::tuple<StorageType, int, int>{bf16, 4096, 4096},
                                    {bf16, 768, 3072},
                                    {bf16, 50304, 768},
                                    {f64, 1024, 1024}}) {
    const Stream stream = Device::open("dry").stream();
    const Tensor weights = stream.empty(dtype, {n, k}).transpose();
    const ops::MatmulOptions options{.bias = stream.empty(dtype, {n})};
    for (std::int64_t m = 1; m <= 4096; m += 1 + (m / 16)) {
      static_cast<void>(ops::matmul(stream, stream.empty(dtype, {m, k}), weights, options));
    }
    INFO(name(dtype), " ", n, "x", k);
    CHECK(stream.device().kernels().size() <= 12);
  }
}

TEST_CASE("a matmul takes no more scratch memory than the manual says") {
  const auto run_with = [](std::size_t scratch, std::int64_t side, std::int64_t k) {
    const Stream stream = Device::open("dry").stream();
    const Tensor a = stream.empty(bf16, {side, k});
    const Tensor out = stream.empty(bf16, {side, side});
    stream.device().set_memory_limit(stream.device().bytes_in_use() + scratch);
    ops::matmul(stream, a, a.transpose(), out);
  };
  const std::size_t for_splits = Device::open("dry").target().multiprocessors * (256UL << 10);
  CHECK_NOTHROW(run_with(0, 4096, 4096));
  CHECK_NOTHROW(run_with(for_splits, 256, 65536));
  CHECK_NOTHROW(run_with(2UL * 4096 * 4096 * 2, 4096, 4093));
  check_error(ErrorKind::OutOfMemory, "limit", [&] { run_with(0, 256, 65536); });
}

TEST_CASE("no default matmul plan spills, has a stack frame or draws a note from the assembler") {
  struct Call {
    std::string device;
    StorageType dtype;
    Dims mnk;
    /// The axes of each operand, in the order in which they are stored.
    std::string stored = "MK NK";
    ops::Activation activation = ops::Activation::GeluTanh;
    bool tf32 = false;
  };
  const Dims cube{4096, 4096, 4096};
  constexpr auto plain = ops::Activation::None;
  for (const Call& call : std::vector<Call>{{"dry", bf16, cube},
                                            {"dry", bf16, cube, "KM KN", plain},
                                            {"dry", bf16, {1024, 1024, 1024}},
                                            {"dry", bf16, {16, 14336, 4096}},
                                            {"dry", bf16, {256, 256, 65536}},
                                            {"dry", bf16, {4097, 4095, 4093}},
                                            {"dry", e4m3, {8192, 8192, 8192}},
                                            {"dry", i8, cube, "MK NK", plain},
                                            {"dry", f32, cube, "MK NK", plain, true},
                                            {"dry", f32, cube},
                                            {"dry", f32, cube, "MK KN", plain},
                                            {"dry", f64, {4, 4096, 4096}},
                                            {"dry", f64, cube, "KM KN"},
                                            {"dry", f32, {1, 4096, 4096}},
                                            {"dry", f32, {24, 4096, 4096}},
                                            {"dry", f32, {1 << 20, 48, 48}},
                                            {"dry", f16, {1 << 20, 96, 32}},
                                            {"dry:sm_120", bf16, cube},
                                            {"dry:sm_100", bf16, cube},
                                            {"dry:sm_100", e4m3, cube},
                                            {"dry:sm_89", f64, cube},
                                            {"dry:sm_89", e4m3, cube},
                                            {"dry:sm_89", i8, cube, "MK NK", plain},
                                            {"dry:sm_89", bf16, cube, "MK KN"},
                                            {"dry:sm_86", f16, cube, "MK KN", plain},
                                            {"dry:sm_80", bf16, cube},
                                            {"dry:sm_80", bf16, cube, "KM NK", plain},
                                            {"dry:sm_75", f16, cube}}) {
    const Stream stream = Device::open(call.device).stream();
    const auto factor = [&](std::int64_t rows, bool lies_along_k) {
      return lies_along_k ? stream.empty(call.dtype, {rows, call.mnk[2]})
                          : stream.empty(call.dtype, {call.mnk[2], rows}).transpose();
    };
    ops::MatmulOptions options{.activation = call.activation, .tf32 = call.tf32};
    if (call.activation != plain) {
      options.bias = stream.empty(bf16, {call.mnk[1]});
    }
    const std::size_t earlier = stream.device().kernels().size();
    static_cast<void>(ops::matmul(stream, factor(call.mnk[0], call.stored.starts_with("MK")),
                                  factor(call.mnk[1], call.stored.ends_with("NK")).transpose(),
                                  options));
    const std::vector<CompiledKernel> kernels = stream.device().kernels();
    CHECK(kernels.size() > earlier);
    for (const CompiledKernel& kernel : std::span(kernels).subspan(earlier)) {
      const testing::Verdict verdict = testing::fits(kernel, {});
      CHECK_MESSAGE(verdict, call.device, ", ", name(call.dtype), " ", to_string(call.mnk), ", ",
                    call.stored, ": ", verdict.failure);
    }
  }
}

} // namespace
} // namespace kiln::test
