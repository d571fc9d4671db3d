// The C API's edge: statuses, messages, bad arguments and options of other versions.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"

#include <kiln/kiln.h>

#include <thread>

namespace kiln::test {
namespace {

constexpr std::string_view store_text = R"(kir 1
kernel "store" cube=1 checked {
  %value = parameter rank=0 : i8
  %y = parameter rank=1 : out<i8>
  %i = absolute_pos axis=x : index
  store %y, %i, %value
})";

void check_status(KilnStatus status, KilnStatus expected, std::string_view part,
                  Location at = Location::current()) {
  INFO("checked at ", to_string(at), "; the message is: ", std::string(kiln_last_error()));
  CHECK(status == expected);
  CHECK(contains(kiln_last_error(), part));
}

void check_invalid(KilnStatus status, std::string_view part, Location at = Location::current()) {
  check_status(status, KILN_INVALID_ARGUMENT, part, at);
}

KilnRunOptions default_options() {
  KilnRunOptions options{};
  options.size = sizeof options;
  return options;
}

struct InC {
  InC() {
    REQUIRE(kiln_device_open("sim", nullptr, &device) == KILN_OK);
    REQUIRE(kiln_stream_wrap(device, nullptr, &stream) == KILN_OK);
  }
  InC(const InC&) = delete;
  InC& operator=(const InC&) = delete;
  ~InC() {
    kiln_device_release(device);
    kiln_stream_release(stream);
  }

  KilnStatus sum(const KilnRunOptions* options) const {
    return kiln_run(stream, "sum", &x, 1, &total, 1, options);
  }

  KilnDevice* device = nullptr;
  KilnStream* stream = nullptr;
  std::array<float, 3> values{1, 2, 4};
  float total_value = 0;
  std::int64_t length = 3;
  DLTensor x{values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, 0};
  DLTensor total{&total_value, x.device, 0, x.dtype, nullptr, nullptr, 0};
};

TEST_CASE("the C API's numbers and layouts are those of the version that brought them") {
  CHECK(kiln_api_version() == KILN_C_API_VERSION);
  CHECK(std::array<int, 13>{KILN_OK, KILN_INVALID_ARGUMENT, KILN_INVALID_KERNEL,
                            KILN_INVALID_LAUNCH, KILN_KERNEL_FAULT, KILN_UNAVAILABLE,
                            KILN_OUT_OF_MEMORY, KILN_COMPILATION, KILN_DRIVER, KILN_DEVICE_LOST,
                            KILN_IO, KILN_INTERNAL, KILN_NOT_IN_BUNDLE} ==
        std::array{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  CHECK(offsetof(KilnDeviceOptions, strict_bundles) == 32);
  CHECK(offsetof(KilnDeviceOptions, threads) == 40);
  CHECK(offsetof(KilnRunOptions, keepdims) == 44);
  CHECK(offsetof(KilnRunOptions, tf32) == 64);
  CHECK(offsetof(KilnRunOptions, stride) == 72);
  CHECK(offsetof(KilnRunOptions, residual) == 216);
  CHECK(offsetof(KilnRunOptions, named) == 224);
  CHECK(sizeof(KilnOption) == 48);
}

KilnRunOptions naming(std::span<const KilnOption> named) {
  KilnRunOptions options = default_options();
  options.named = named.data();
  options.named_count = named.size();
  return options;
}

TEST_CASE_FIXTURE(InC, "named options reach all of a matmul's epilogue") {
  float two = 2;
  float ten = 10;
  const DLTensor scale{&two, x.device, 0, x.dtype, nullptr, nullptr, 0};
  const DLTensor addend{&ten, x.device, 0, x.dtype, nullptr, nullptr, 0};
  const std::array<KilnOption, 5> named{{{"alpha", nullptr, nullptr, nullptr, 0, 0.5},
                                         {"scales", &scale, nullptr, nullptr, 0, 0},
                                         {"scales", &scale, nullptr, nullptr, 0, 0},
                                         {"addend", &addend, nullptr, nullptr, 0, 0},
                                         {"beta", nullptr, "-1", nullptr, 0, 0}}};
  const KilnRunOptions options = naming(named);
  REQUIRE(kiln_run(stream, "matmul", std::array{x, x}.data(), 2, &total, 1, &options) == KILN_OK);
  CHECK(total_value == 32); // 0.5 * 2 * 2 * (1 + 4 + 16) - 10
}

TEST_CASE_FIXTURE(InC, "a named option takes a function as its text") {
  const std::string text = trace([](const Int& /*sequence*/, const Int& /*head*/,
                                    const Int& /*query*/, const Int& key) { return key > 0; },
                                 {i32, i32, i32, i32})
                               .text();
  std::array<std::int64_t, 4> shape{1, 1, 3, 8};
  std::array<std::int64_t, 4> strides{0, 0, 1, 0};
  std::array<float, 24> results{};
  const DLTensor tokens{values.data(), x.device, 4, x.dtype, shape.data(), strides.data(), 0};
  const DLTensor out{results.data(), x.device, 4, x.dtype, shape.data(), nullptr, 0};
  const std::array<KilnOption, 2> named{{{"visible", nullptr, text.c_str(), nullptr, 0, 0},
                                         {"scale", nullptr, nullptr, nullptr, 0, 0}}};
  const KilnRunOptions options = naming(named);
  REQUIRE(kiln_run(stream, "attention", std::array{tokens, tokens, tokens}.data(), 3, &out, 1,
                   &options) == KILN_OK);
  CHECK(std::ranges::count(results, 3) == 24); // The mean of 2 and 4
}

TEST_CASE_FIXTURE(InC, "a named option that is unknown or of a wrong type is refused") {
  const auto refuses = [&](std::string_view part, const KilnOption& option) {
    const KilnRunOptions options = naming({&option, 1});
    check_invalid(sum(&options), part);
  };
  refuses("sum takes no \"alpha\"; it takes axis, keepdims, out_dtype, accumulate",
          {"alpha", nullptr, nullptr, nullptr, 0, 1});
  refuses("the axis of sum takes 1 to 8 whole numbers",
          {"axis", nullptr, nullptr, nullptr, 0, 0.5});
  refuses("the keepdims of sum takes true or false", {"keepdims", &x, nullptr, nullptr, 0, 0});
  refuses("`options->named[0]`: `name` is null", {});
  CHECK(total_value == 0);
}

TEST_CASE_FIXTURE(InC, "C allocates a tensor, casts into it, and copies from it") {
  DLTensor* wide = nullptr;
  REQUIRE(kiln_tensor_new(stream, {kDLFloat, 64, 1}, &length, 1, &wide) == KILN_OK);
  CHECK(kiln_run(stream, "cast", &x, 1, wide, 1, nullptr) == KILN_OK);
  CHECK(static_cast<double*>(wide->data)[2] == 4);
  values = {};
  CHECK(kiln_run(stream, "copy", wide, 1, &x, 1, nullptr) == KILN_OK);
  CHECK(values == std::array<float, 3>{1, 2, 4});
  kiln_result_release(wide);
  const std::int64_t negative = -1;
  check_invalid(kiln_tensor_new(stream, x.dtype, &negative, 1, &wide), "negative extent");
  CHECK(wide == nullptr);
}

constexpr std::string_view scale_text = R"(kir 1
function "scale" {
  %a = parameter rank=0 : f32
  %x = parameter rank=0 : f32
  %product = multiply %a, %x : f32
  yield %product
})";

TEST_CASE_FIXTURE(InC, "C maps a function from text, and reads its scalar at each call") {
  KilnFunction* function = nullptr;
  check_status(kiln_function_parse(store_text.data(), store_text.size(), "f.kir", &function),
               KILN_INVALID_KERNEL, "f.kir");
  REQUIRE(kiln_function_parse(scale_text.data(), scale_text.size(), nullptr, &function) == KILN_OK);
  for (const float factor : {2.0F, 5.0F}) {
    total_value = factor;
    CHECK(kiln_map(stream, function, std::array{total, x}.data(), 2, &x, 1, nullptr) == KILN_OK);
  }
  CHECK(values == std::array<float, 3>{10, 20, 40});
  check_invalid(kiln_map(stream, function, &x, 1, &x, 1, nullptr), "takes 2 operands");
  kiln_function_release(function);
}

TEST_CASE_FIXTURE(InC, "a repeated call from C follows each change to a tensor at one address") {
  const auto total_of_x = [&] {
    REQUIRE(sum(nullptr) == KILN_OK);
    REQUIRE(kiln_stream_synchronize(stream) == KILN_OK);
    return total_value;
  };
  CHECK(total_of_x() == 7);
  values[0] = 8;
  CHECK(total_of_x() == 14);
  length = 2;
  CHECK(total_of_x() == 10);
  std::int64_t stride = 2;
  x.strides = &stride;
  CHECK(total_of_x() == 12);
  x.strides = nullptr;
  CHECK(total_of_x() == 10);
  x.shape = nullptr;
  check_invalid(sum(nullptr), "a null shape");
  x.shape = &length;
  x.device.device_type = kDLCUDA;
  check_invalid(sum(nullptr), "on cuda:0");
}

TEST_CASE_FIXTURE(InC, "a repeated call from C follows each change to an option at one address") {
  std::array<float, 3> others{1, 1, 1};
  std::array<DLTensor, 2> operands{x, x};
  operands[1].data = others.data();
  float scale = 1;
  DLTensor scales = total;
  scales.data = &scale;
  std::string alpha = "2";
  std::array<KilnOption, 2> named{{{"alpha", nullptr, alpha.c_str(), nullptr, 0, 0},
                                   {"scales", &scales, nullptr, nullptr, 0, 0}}};
  const KilnRunOptions options = naming(named);
  const auto run = [&] {
    return kiln_run(stream, "matmul", operands.data(), 2, &total, 1, &options);
  };
  const auto product = [&] {
    REQUIRE(run() == KILN_OK);
    REQUIRE(kiln_stream_synchronize(stream) == KILN_OK);
    return total_value;
  };
  CHECK(product() == 14);
  alpha[0] = '3';
  CHECK(product() == 21);
  float other_scale = 10;
  scales.data = &other_scale;
  CHECK(product() == 210);
  named[0].text = nullptr;
  named[0].number = 5;
  CHECK(product() == 350);
  named[0].name = "alphb";
  check_invalid(run(), "takes no \"alphb\"");
}

TEST_CASE_FIXTURE(InC, "a repeated call from C allocates nothing") {
  KilnDevice* dry = nullptr;
  KilnStream* on = nullptr;
  REQUIRE(kiln_device_open("dry", nullptr, &dry) == KILN_OK);
  REQUIRE(kiln_stream_wrap(dry, nullptr, &on) == KILN_OK);
  const KilnOption scales{"scales", &total, nullptr, nullptr, 0, 0};
  KilnRunOptions options = naming({&scales, 1});
  options.strategy = "heuristic,splits=1";
  const std::array operands{x, x};
  const auto run = [&] { return kiln_run(on, "matmul", operands.data(), 2, &total, 1, &options); };
  REQUIRE(run() == KILN_OK);
  const int before = heap_use().made;
  const KilnStatus status = run();
  const int made = heap_use().made - before;
  CHECK(status == KILN_OK);
  CHECK(made == 0);
  kiln_stream_release(on);
  kiln_device_release(dry);
}

TEST_CASE_FIXTURE(InC, "the C API refuses each null that it cannot take") {
  KilnStream* other = stream;
  KilnKernel* kernel = nullptr;
  const std::array<std::int64_t, 3> cubes{1, 1, 1};
  check_invalid(kiln_device_open("sim", nullptr, nullptr), "kiln_device_open: `device` is null");
  check_invalid(kiln_device_check(nullptr), "`device` is null");
  check_invalid(kiln_stream_wrap(nullptr, nullptr, &other), "`device` is null");
  CHECK(other == nullptr);
  check_invalid(kiln_stream_wrap(device, nullptr, nullptr), "`stream` is null");
  check_invalid(kiln_stream_synchronize(nullptr), "`stream` is null");
  check_invalid(kiln_run(nullptr, "sum", &x, 1, &total, 1, nullptr), "`stream` is null");
  check_invalid(kiln_run(stream, nullptr, &x, 1, &total, 1, nullptr), "`operation` is null");
  check_invalid(kiln_run(stream, "sum", nullptr, 1, &total, 1, nullptr), "`operands` is null");
  check_invalid(kiln_run(stream, "sum", &x, 1, nullptr, 1, nullptr), "`outputs` is null");
  check_invalid(kiln_run_new(stream, "sum", &x, 1, nullptr, 1, nullptr), "`results` is null");
  check_invalid(kiln_kernel_compile(device, nullptr, 5, nullptr, &kernel), "`text` is null");
  check_invalid(kiln_kernel_launch(nullptr, stream, cubes.data(), &x, 1), "`kernel` is null");
  KilnRunOptions no_axes = default_options();
  no_axes.axis_count = 1;
  check_invalid(sum(&no_axes), "`options->axes` is null");
  KilnRunOptions no_count = default_options();
  no_count.axes = cubes.data();
  check_invalid(sum(&no_count), "`options->axis_count` is 0");

  kiln_device_release(nullptr);
  kiln_stream_release(nullptr);
  kiln_kernel_release(nullptr);
  kiln_result_release(nullptr);
}

TEST_CASE_FIXTURE(InC, "a refused call in C names its cause, and writes nothing") {
  check_invalid(kiln_run(stream, "summ", &x, 1, &total, 1, nullptr), "no operation \"summ\"");
  check_invalid(kiln_run(stream, "sum", &x, 0, &total, 1, nullptr), "takes 1 operand, not 0");
  check_invalid(kiln_run(stream, "sum", &x, 1, &total, 0, nullptr), "has 1 result");
  check_invalid(kiln_run(stream, "sum", &x, SIZE_MAX, &total, 1, nullptr), "has a count of");
  check_invalid(kiln_run(stream, "gelu", &x, 1, &total, 1, nullptr), "cannot be written to");
  std::array<DLTensor*, 2> results{&x, &x};
  check_invalid(kiln_run_new(stream, "sum", &x, 1, results.data(), 2, nullptr), "set it to 1");
  CHECK(results == std::array<DLTensor*, 2>{});
  total.device = {kDLCUDA, 0};
  check_invalid(sum(nullptr), "kiln_run: `outputs[0]`: a DLTensor on cuda:0");
  CHECK(total_value == 0);
}

TEST_CASE_FIXTURE(
    InC, "options in C may be of a later version if its fields are unused, but never cut short") {
  struct Later {
    KilnRunOptions known;
    std::int64_t added;
  } later{};
  later.known.size = sizeof later;
  CHECK(sum(&later.known) == KILN_OK);
  CHECK(total_value == 7);
  later.added = 1;
  check_invalid(sum(&later.known), "use a later Kiln");

  for (const std::size_t size : {std::size_t{0}, sizeof(void*), offsetof(KilnRunOptions, tf32),
                                 sizeof later.known + 1, std::size_t{1} << 40}) {
    later.known.size = size;
    check_invalid(sum(&later.known), "set it to the struct's sizeof");
  }
}

TEST_CASE_FIXTURE(InC, "options in C of the first version end before a convolution's") {
  KilnRunOptions options = default_options();
  options.groups = 2;
  check_invalid(sum(&options), "sum takes no \"groups\"");
  options.size = offsetof(KilnRunOptions, stride);
  CHECK(sum(&options) == KILN_OK);
  CHECK(total_value == 7);
}

TEST_CASE_FIXTURE(InC, "a convolution's options in C are refused if malformed, or for a sum") {
  const auto with = [&](auto field, auto value) {
    KilnRunOptions options = default_options();
    options.*field = value;
    return sum(&options);
  };
  using Options = KilnRunOptions;
  check_invalid(with(&Options::stride, KilnSpatial{4, {}}), "`options->stride.count` is 4");
  check_invalid(with(&Options::padding, KilnSpatial{0, {1}}), "`options->padding.count` is 0");
  check_invalid(with(&Options::layout, "hwcn"), "sum takes no \"layout\"; it takes axis");

  const KilnSpatial one{1, {1}};
  check_invalid(with(&Options::stride, one), "sum takes no \"stride\";");
  check_invalid(with(&Options::padding, one), "sum takes no \"padding\";");
  check_invalid(with(&Options::padding_after, one), "sum takes no \"padding_after\";");
  check_invalid(with(&Options::dilation, one), "sum takes no \"dilation\";");
  check_invalid(with(&Options::layout, "nchw"), "sum takes no \"layout\";");
  check_invalid(with(&Options::residual, &x), "sum takes no \"residual\";");
}

TEST_CASE_FIXTURE(InC, "a new result in C has the dtype and the axes that are asked for") {
  KilnRunOptions options = default_options();
  options.out_dtype = {kDLFloat, 64, 1};
  options.keepdims = 1;
  DLTensor* result = nullptr;
  REQUIRE(kiln_run_new(stream, "sum", &x, 1, &result, 1, &options) == KILN_OK);
  CHECK(std::tuple(result->ndim, result->shape[0], result->dtype.bits) == std::tuple(1, 1, 64));
  CHECK(*static_cast<double*>(result->data) == 7);
  const std::size_t held = Device::open("sim").bytes_in_use();
  kiln_result_release(result);
  CHECK(Device::open("sim").bytes_in_use() == held - sizeof(double));
}

TEST_CASE_FIXTURE(InC, "no exception leaves the C API") {
  const auto throwing = [&](auto thrown) {
    const ops::Registration mine{"mine", "", 0,
                                 [&](auto&&...) -> std::vector<Tensor> { throw thrown(); }};
    return kiln_run(stream, "mine", nullptr, 0, nullptr, 0, nullptr);
  };
  check_status(throwing([] { return std::bad_alloc(); }), KILN_OUT_OF_MEMORY, "the host");
  check_status(throwing([] { return std::logic_error("{}%s"); }), KILN_INTERNAL, "{}%s");
  check_status(throwing([] { return 42; }), KILN_INTERNAL, "unknown type");
  check_status(throwing([] { return Error(ErrorKind::DeviceLost, "gone"); }), KILN_DEVICE_LOST,
               "gone");
}

TEST_CASE_FIXTURE(InC, "a kernel in C checks its text, its grid and its arguments") {
  KilnKernel* kernel = nullptr;
  const std::string_view cut = store_text.substr(0, 30);
  check_status(kiln_kernel_compile(device, cut.data(), cut.size(), "cut.kir", &kernel),
               KILN_INVALID_KERNEL, "cut.kir:2:");
  // With the literal's terminator, as its sizeof would count.
  REQUIRE(kiln_kernel_compile(device, store_text.data(), store_text.size() + 1, {}, &kernel) ==
          KILN_OK);
  std::int64_t value = -5;
  std::array<std::int8_t, 3> y{};
  std::array<std::int64_t, 3> cubes{2, 1, 1};
  std::array arguments{DLTensor{&value, x.device, 0, {kDLInt, 64, 1}, {}, {}, 0},
                       DLTensor{y.data(), x.device, 1, {kDLInt, 8, 1}, &length, {}, 0}};
  const auto launch = [&](std::size_t count = 2) {
    return kiln_kernel_launch(kernel, stream, cubes.data(), arguments.data(), count);
  };
  CHECK(launch() == KILN_OK);
  CHECK(y == std::array<std::int8_t, 3>{-5, -5, 0});

  check_status(launch(1), KILN_INVALID_LAUNCH, "has 2 parameters");
  check_invalid(kiln_kernel_launch(kernel, stream, nullptr, arguments.data(), 2), "`cubes`");
  cubes = {4, 1, 1};
  check_status(launch(), KILN_KERNEL_FAULT, "kernel.kir:6");
  cubes = {1, 1 << 16, 1};
  check_status(launch(), KILN_INVALID_LAUNCH, "65536");
  value = 128;
  check_status(launch(), KILN_INVALID_LAUNCH, "128");
  arguments[0] = arguments[1];
  check_status(launch(), KILN_INVALID_LAUNCH, "`arguments[0]`: its parameter is a scalar");
  kiln_kernel_release(kernel);
}

TEST_CASE("threads each have their own last message in C" * doctest::test_suite("threads")) {
  check_invalid(kiln_device_check(nullptr), "kiln_device_check");
  std::thread([] {
    CHECK(std::string(kiln_last_error()).empty());
    check_invalid(kiln_stream_synchronize(nullptr), "kiln_stream_synchronize");
  }).join();
  CHECK(contains(kiln_last_error(), "kiln_device_check"));
}

TEST_CASE("a device in C takes bundles, strict mode and a cache folder") {
  KilnDevice* device = nullptr;
  check_invalid(kiln_device_open("tpu", nullptr, &device), "no device \"tpu\"");
  const char* const path = "/missing/kernels.bundle";
  KilnDeviceOptions options{sizeof options, "", &path, 1, 1, 0};
  check_status(kiln_device_open("dry", &options, &device), KILN_IO, path);

  options.bundle_count = 0;
  REQUIRE(kiln_device_open("dry", &options, &device) == KILN_OK);
  KilnKernel* kernel = nullptr;
  check_status(kiln_kernel_compile(device, store_text.data(), store_text.size(), {}, &kernel),
               KILN_NOT_IN_BUNDLE, "store");
  kiln_device_release(device);
}

} // namespace
} // namespace kiln::test
