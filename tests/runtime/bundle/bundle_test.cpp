// Building a bundle, what a device takes from it, and what happens when that is not enough.
#include "runtime/src/store/bundle_contents.hpp"
#include "tests/runtime/bundle/fixture.hpp"

#include <kiln/kernels/reduce_sum.hpp>

#include <sys/wait.h>

#include <cstdlib>

namespace kiln::test {
namespace {

void launch_named(const Stream& stream, const std::string& name) {
  add_one(stream, name, stream.empty(f32, {3}), stream.empty(f32, {3}));
}

Names names_in(const BundleInfo& info) {
  Names names;
  for (const BundleInfo::Kernel& kernel : info.kernels) {
    names.push_back(kernel.architecture + ' ' + kernel.name);
  }
  return names;
}

Names launched(const Clocked& gpu) {
  Names names;
  for (const Machine::Launch& launch : std::exchange(gpu.machine->launches, {})) {
    names.push_back(launch.kernel);
  }
  return names;
}

float sum_of_ones(const Stream& stream, int count, const SumStrategy& strategy = {}) {
  return stream.download<float>(ops::sum(stream, stream.upload(Floats(count, 1)), strategy))[0];
}

/// No menu has a kernel for a stride of 2.
float sum_of_spaced_ones(const Stream& stream, int count, const SumStrategy& strategy = {}) {
  const Tensor ones = stream.upload(Floats(2 * std::size_t(count), 1)).view({count}, {2}, 0);
  return stream.download<float>(ops::sum(stream, ones, strategy))[0];
}

void sum_a_million(const Stream& stream) {
  static_cast<void>(ops::sum(stream, stream.empty(f32, {1 << 20})));
}

TEST_CASE_FIXTURE(Workshop, "a bundle has each target's kernels once, and those of merged ones") {
  build([](const Stream& stream) { launch_named(stream, "old"); });
  const BundleBuilder builder(uncached);
  builder.merge(bundle);
  for (const char* architecture : {"sm_90a", "sm_80", "sm_80"}) {
    launch_named(builder.device(architecture).stream(), "new");
  }
  launch_named(builder.device("sm_90a").stream(), "old");
  builder.save(bundle);
  CHECK(names_in(bundle_info(bundle)) == Names{"sm_80 new", "sm_90a new", "sm_90a old"});
  CHECK(builder.bytes() == contents_of(bundle));
  CHECK(nvrtc.compiles == 2);
}

TEST_CASE_FIXTURE(Workshop, "a bundle comes before the disk cache, and NVRTC makes the rest") {
  nvrtc.is_hollow = false;
  const CompiledKernel compiled = compile_named("held", cached);
  build([](const Stream& stream) { launch_named(stream, "held"); });
  const CompiledKernel loaded = compile_named("held", bundled);
  CHECK(loaded.stats().origin == Origin::Bundle);
  CHECK(loaded.stats().key == bundle_info(bundle).kernels.at(0).key);
  CHECK(loaded.stats().registers == compiled.stats().registers);
  CHECK(std::ranges::equal(loaded.cubin(), compiled.cubin()));
  CHECK(loaded.ptx() == compiled.ptx());
  check_error(ErrorKind::NotInBundle, "only the cubin",
              [&] { return compile_named("held", strict).ptx(); });
  CHECK(nvrtc.compiles == 0);
  CHECK(compile_named("other", bundled).stats().origin == Origin::Compiled);
}

TEST_CASE_FIXTURE(Workshop, "a bundle has PTX for an architecture that NVRTC does not know") {
  nvrtc.is_hollow = false;
  const BundleBuilder builder(uncached);
  launch_named(builder.device("sm_990a").stream(), "held");
  builder.save(bundle);
  strict.target = Target::named("sm_990a");
  CHECK(contains(compile_named("held", strict).ptx(), ".entry kiln_held"));
}

TEST_CASE("a bundle is not built for an architecture that no GPU goes by") {
  check_error(ErrorKind::InvalidArgument, "sm_90a there",
              [] { return BundleBuilder().device("sm_90"); });
}

TEST_CASE_FIXTURE(Workshop, "a strict device names the kernel that it lacks, and why it may") {
  build([](const Stream& stream) { launch_named(stream, "held"); });
  compile_named("on disk", cached);
  const Clocked gpu = compiling(strict);
  const auto refused = [&](const std::string& part, const std::function<void()>& action) {
    check_error(ErrorKind::NotInBundle, part, action);
  };
  refused("fixture.hpp:", [&] { launch_named(gpu.stream, "on disk"); });
  refused("kernel \"on disk\" for sm_90a is in no bundle",
          [&] { launch_named(gpu.stream, "on disk"); });
  refused("only for other dtypes", [&] {
    add_one(gpu.stream, "held", gpu.stream.empty(f16, {3}), gpu.stream.empty(f16, {3}));
  });
  refused("the bundles are for sm_90a",
          [&] { launch_named(Device::open("sim:sm_80", strict).stream(), "held"); });
  refused("has no bundle", [&] { compile_named("held", {.strict_bundles = true}); });
  const Kernel absent{"absent", [](Scope& /*s*/) {}};
  refused("no kernel of that name",
          [&] { absent.compile(Device::open("dry", strict), Grid(1, 1)); });

  add_one(gpu.stream, "held", gpu.x, gpu.y);
  CHECK(gpu.stream.download<float>(gpu.y) == Floats{2, 3, 4});
  CHECK(gpu.device.kernels().size() == 1);
  CHECK(nvrtc.compiles == 1);
}

TEST_CASE_FIXTURE(Workshop, "the general plan runs only if the usual one cannot be had") {
  build(
      [](const Stream& stream) { static_cast<void>(ops::sum(stream, stream.empty(f32, {100}))); });
  const Clocked gpu = compiling(strict);
  CHECK(sum_of_ones(gpu.stream, 70001) == 70001);
  CHECK(sum_of_spaced_ones(gpu.stream, 70001) == 70001);
  CHECK(sum_of_spaced_ones(gpu.stream, 70001, SumStrategy::Deterministic()) == 70001);
  CHECK(sum_of_spaced_ones(gpu.stream, 70001, SumStrategy::Autotune()) == 70001);
  CHECK(launched(gpu) == Names{"sum", "sum_general", "sum_general", "sum_general"});
  check_error(ErrorKind::NotInBundle, "kernel \"sum\"",
              [&] { sum_of_spaced_ones(gpu.stream, 70001, SumStrategy::OneShot(64)); });
  check_error(ErrorKind::NotInBundle, "kernel \"max\"",
              [&] { static_cast<void>(ops::max(gpu.stream, gpu.x)); });
  CHECK(nvrtc.compiles == 0);

  const Clocked lenient = compiling(bundled);
  CHECK(sum_of_spaced_ones(lenient.stream, 70001) == 70001);
  CHECK(launched(lenient) == Names{"sum"});
  CHECK(nvrtc.compiles == 1);
}

TEST_CASE_FIXTURE(Workshop, "without NVRTC, a bundle serves new sizes, and says what it lacks" *
                                doctest::test_suite("no_nvrtc") * doctest::skip()) {
  if (fork() == 0) { // This process must not find NVRTC.
    build(sum_a_million);
    _exit(0);
  }
  wait(nullptr);
  setenv("KILN_NVRTC", "/missing", 1);
  bundled.autotune = true;
  const Clocked gpu = compiling(bundled);
  CHECK(sum_of_ones(gpu.stream, 1001) == 1001);
  CHECK(sum_of_spaced_ones(gpu.stream, 1001) == 1001);
  CHECK(launched(gpu) == Names{"sum", "sum_general"});
  check_error(ErrorKind::Unavailable,
              "kernel \"other\" for sm_90a is in no bundle, and there is no NVRTC",
              [&] { launch_named(gpu.stream, "other"); });
}

TEST_CASE_FIXTURE(Workshop, "a bundle with one sum into f64 serves ReduceSum") {
  build([](const Stream& stream) {
    static_cast<void>(ops::sum(stream, stream.empty(f32, {1000}), {.out_dtype = f64}));
  });
  const ReduceSum kernel(Device::open("sim", strict));
  check_error(ErrorKind::NotInBundle, "sum",
              [&] { kernel.refresh_config({.strategy = "one-shot:4"}); });
  for (const int count : {0, 1, 1000, 70001}) {
    CHECK(kernel.execute({Floats(count, 2)}).get().sum == 2 * count);
  }
}

TEST_CASE_FIXTURE(Workshop, "a fallback expands its kernels on its first call only") {
  struct Counting : TensorArgs {
    State expand_init_state(Scope& s, const Input& x, const Output& y) const override {
      ++expansions;
      return TensorArgs::expand_init_state(s, x, y);
    }
    mutable int expansions = 0;
  };
  const Counting args;
  const auto expansions_of_a_call = [&](const Stream& stream, std::int64_t count) {
    args.expansions = 0;
    ops::reduce(stream, ReduceOp::Sum, args, stream.empty(f32, {count}), stream.empty(f32, {}));
    return args.expansions;
  };
  build([&](const Stream& stream) { expansions_of_a_call(stream, 4); });
  const Stream stream = Device::open("dry", strict).stream();
  const int probe = 1; // Every call of a user's hooks has one.
  CHECK(expansions_of_a_call(stream, 1 << 20) == probe + 2);
  CHECK(expansions_of_a_call(stream, 1 << 20) == probe);
}

TEST_CASE_FIXTURE(Workshop, "a plan of two kernels launches neither unless it has both") {
  const auto long_row = [](const Stream& stream, const std::string& strategy) {
    return ops::softmax(stream, stream.zeros(f32, {1, 8192}), {.strategy = strategy});
  };
  build([&](const Stream& stream) { long_row(stream, "split"); });
  detail::BundleContents contents = detail::Bundle(bundle).contents();
  std::erase_if(contents.kernels,
                [](const auto& entry) { return entry.second.name == "softmax_map"; });
  write_to(bundle, detail::encode_bundle(contents));

  const Clocked gpu = compiling(strict);
  check_error(ErrorKind::NotInBundle, "softmax_map", [&] { long_row(gpu.stream, "split"); });
  CHECK(launched(gpu).empty());
}

TEST_CASE_FIXTURE(Workshop, "each stage of a chain falls back on its own") {
  build([](const Stream& stream) {
    static_cast<void>(ops::sum(stream, stream.empty(f32, {1 << 24}), SumStrategy::Chained({})));
  });
  const Clocked gpu = compiling(strict);
  CHECK(sum_of_ones(gpu.stream, 5001, SumStrategy::Chained({})) == 5001);
  CHECK(launched(gpu).size() == 3);
}

TEST_CASE_FIXTURE(Workshop, "a bundle carries winners with their kernels, so nothing is tuned") {
  const Autotuner tuner("add", {"900", "600", "700"});
  const Clocked tuned({.cache_dir = cache, .autotune = true});
  tuned.run(tuner);
  const BundleBuilder builder(uncached);
  SUBCASE("from a device") { CHECK(builder.add_tuning(tuned.device) == 1); }
  SUBCASE("from its cache folder") { CHECK(builder.add_tuning(cache) == 1); }
  for (const char* architecture : {"sm_80", "sm_90a"}) {
    const Stream stream = builder.device(architecture).stream();
    tuner.run(stream, tuned.key, {},
              [](const Stream& on, std::string_view candidate, auto /*outputs*/) {
                launch_named(on, std::string(candidate));
              });
  }
  builder.save(bundle);
  const BundleInfo info = bundle_info(bundle);
  CHECK(names_in(info) == Names{"sm_80 900", "sm_90a 600", "sm_90a 900"});
  CHECK(info.winners.at(0).candidate == "600");

  clear_cache(cached);
  nvrtc.compiles = 0;
  strict.autotune = true;
  Clocked gpu(strict, {.identity = "another GPU and compiler", .compiles = true});
  gpu.run(tuner);
  gpu.key.sizes = {100};
  gpu.run(tuner, Tuning::Always);
  CHECK(launched(gpu) == Names{"600", "900"});
  CHECK(tuning_reports(gpu.device).size() == 1);
  CHECK(nvrtc.compiles == 0);
}

TEST_CASE_FIXTURE(Workshop,
                  "a winner that lacks a kernel gives way to the first candidate, whole") {
  const Autotuner tuner("add", {"900", "600"});
  const Clocked tuned({.cache_dir = "", .autotune = true});
  tuned.run(tuner);
  const BundleBuilder builder(uncached);
  builder.add_tuning(tuned.device);
  for (const char* name : {"900", "600"}) {
    launch_named(builder.device("sm_90a").stream(), name);
  }
  builder.save(bundle);

  const Clocked gpu = compiling(strict);
  gpu.run(tuner,
          [&](const Stream& on, std::string_view candidate, std::span<const Tensor> outputs) {
            add_one(on, candidate, gpu.x, outputs[0]);
            if (candidate == "600") {
              add_one(on, "second step", gpu.x, outputs[0]);
            }
          });
  CHECK(launched(gpu) == Names{"900"});
}

TEST_CASE_FIXTURE(Workshop,
                  "a bundle in use may be replaced, and is checked if it is overwritten") {
  build([](const Stream& stream) { launch_named(stream, "first"); });
  const Clocked early = compiling(strict);
  build([](const Stream& stream) { launch_named(stream, "second"); });
  add_one(early.stream, "first", early.x, early.y);
  CHECK(contains(early.device.kernels().at(0).cuda(), "kiln_first"));

  const Clocked late = compiling(strict);
  write_to(bundle, std::string(fs::file_size(bundle), 'x'));
  check_error(ErrorKind::Io, "overwritten while in use",
              [&] { launch_named(late.stream, "second"); });
  write_to(bundle, "");
  check_error(ErrorKind::Io, "cut short while in use",
              [&] { launch_named(late.stream, "second"); });
  CHECK(launched(late).empty());
}

TEST_CASE_FIXTURE(Workshop, "a long bundle finds each of its kernels, and damage to any") {
  build([](const Stream& stream) { launch_named(stream, "held"); });
  detail::BundleContents contents = detail::Bundle(bundle).contents();
  const auto code_for = [](int number) { return std::string(1000 + number, char(number)); };
  for (int number = 0; number < 400; number += 2) {
    contents.kernels.emplace(
        std::to_string(number),
        detail::BundledKernel::of("two\nlines", "sm_80", {.code = code_for(number)}));
  }
  const std::string whole = detail::encode_bundle(contents);
  write_to(bundle, whole);
  const detail::Bundle opened(bundle);
  for (int number = 0; number < 400; number += 2) {
    CHECK(opened.kernel(std::to_string(number)).code() == code_for(number));
    CHECK(!opened.has_kernel(std::to_string(number + 1)));
  }
  CHECK(compile_named("held", strict).stats().origin == Origin::Bundle);

  for (std::size_t at = whole.size() - 1; at > 30000; at -= 30000) {
    std::string changed = whole;
    changed[at] ^= 1;
    write_to(bundle, changed);
    check_error(ErrorKind::Io, "checksum does not match", [&] { Device::open("dry", bundled); });
  }
}

TEST_CASE_FIXTURE(Workshop, "a bundle that is cut or changed anywhere is refused at once") {
  build([](const Stream& stream) { launch_named(stream, "held"); });
  const std::string whole = contents_of(bundle);
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    write_to(bundle, bytes);
    check_error(ErrorKind::Io, cause, [&] { Device::open("dry", bundled); });
  };
  for (std::size_t at = 1; at < whole.size(); at += at < 64 ? 1 : 37) {
    INFO("at byte ", at);
    refused(whole.substr(0, at), "cut short");
    std::string changed = whole;
    changed[at] ^= 1;
    refused(changed, at < 64 ? bundle : "checksum does not match");
  }
  refused("", "it is empty");
  refused(whole + '\n', "it is damaged");
  refused("kiln bundle 3\nanything",
          "its format is version 3, and this Kiln reads up to version 2");
  refused("kiln bundle 2\r\n" + whole.substr(14), "line ends");
  refused("\x93NUMPY", "not a Kiln bundle");
  fs::remove(bundle);
  check_error(ErrorKind::Io, "No such file", [&] { bundle_info(bundle); });
  check_error(ErrorKind::Io, "Is a directory", [&] { bundle_info(folder); });
}

} // namespace
} // namespace kiln::test
