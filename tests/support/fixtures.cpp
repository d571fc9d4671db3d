// Opens the suite's device, and compares what it computed with what was expected.
#include "tests/support/fixtures.hpp"

#include "tests/support/skips.hpp"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <sstream>

namespace kiln::test {
namespace {

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

Device open_or_skip() {
  try {
    return Device::open("", {.force_64_bit_indices = is_set("KILN_TEST_64_BIT_INDICES")});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) {
      throw;
    }
    std::cout << "Skipped: " << error.what() << '\n';
    std::exit(KILN_SKIP_RETURN_CODE);
  }
}

const Device& suite_device() {
  static const Device device = open_or_skip();
  return device;
}

bool matches(Real actual, Real expected, StorageType dtype, Tolerance tolerance) {
  if (std::isnan(expected)) {
    return std::isnan(actual);
  }
  if (std::isfinite(expected) && (tolerance.relative > 0 || tolerance.absolute > 0)) {
    return std::abs(actual - expected) <=
           tolerance.absolute + (tolerance.relative * std::abs(expected));
  }
  return actual == expected &&
         (kind_of(dtype) != Kind::Float || std::signbit(actual) == std::signbit(expected));
}

bool survives_parsing(const std::string& ir) { return IrKernel::parse(ir).text() == ir; }

void report_skip(const Device& device, bool is_expected, const std::string& needed) {
  if (!is_expected) {
    FAIL_CHECK("skipped for want of ", needed, ", which ", device.name(), " has");
  }
  note_skip("it needs " + needed);
}

/// Stated apart from `Target::has`, so that a mistake there cannot hide the cases of a feature.
int first_architecture_with(Feature feature) {
  switch (feature) {
  case Feature::TensorCores:
  case Feature::InlinePtx: return 75;
  case Feature::Bf16Instructions:
  case Feature::AsyncCopies: return 80;
  case Feature::Fp8Instructions: return 89;
  case Feature::Clusters:
  case Feature::Tma:
  case Feature::Warpgroups: return 90;
  }
  return 0;
}

} // namespace

Tensor Fixture::upload(const Values& values, StorageType dtype) const {
  const std::size_t size = size_of(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = encode(values[i], dtype);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return stream.upload(bytes, dtype, {std::ssize(values)});
}

Values Fixture::download(const Tensor& tensor) const {
  const std::size_t size = size_of(tensor.dtype());
  std::vector<std::byte> bytes(tensor.size() * size);
  stream.download(tensor, bytes);
  return tabulate(tensor.size(), [&](std::int64_t i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    return decode(bits, tensor.dtype());
  });
}

void Fixture::check(const Tensor& tensor, const Values& expected, Tolerance tolerance,
                    Location at) const {
  INFO("checked at ", to_string(at), ", in a tensor of ", name(tensor.dtype()));
  const Values actual = download(tensor);
  REQUIRE(actual.size() == expected.size());
  std::ostringstream report;
  report.precision(21);
  int wrong_elements = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!matches(actual[i], expected[i], tensor.dtype(), tolerance) && ++wrong_elements <= 4) {
      report << "[" << i << "] is " << actual[i] << ", not " << expected[i] << "; ";
    }
  }
  CHECK_MESSAGE(wrong_elements == 0, report.str());
}

void Fixture::skip(Needs needs) const {
  const std::string& opened = device.name();
  switch (needs) {
  case Needs::Gpu: return report_skip(device, !opened.starts_with("cuda"), "a GPU");
  case Needs::MachineCode: return report_skip(device, opened.starts_with("sim"), "machine code");
  case Needs::CpuTarget: return report_skip(device, !opened.ends_with("cpu"), "the CPU's target");
  }
}

void Fixture::skip_before(int architecture) const {
  report_skip(device, device.target().architecture < architecture,
              "sm_" + std::to_string(architecture));
}

bool Fixture::lacks(Feature feature) const {
  if (device.target().has(feature)) {
    return false;
  }
  if (feature == Feature::Warpgroups) { // Later architectures lack them too.
    report_skip(device, device.target().name() != "sm_90a", "sm_90a");
  } else {
    skip_before(first_architecture_with(feature));
  }
  return true;
}

std::vector<std::string> Fixture::available(std::vector<std::string> strategies) const {
  std::erase_if(strategies, [&](const std::string& strategy) {
    const std::string routine = strategy.substr(0, strategy.find(','));
    if (routine == "wgmma" || routine == "im2col" || routine.starts_with("tma_")) {
      return lacks(Feature::Warpgroups);
    }
    if (routine == "mma" || routine == "gather" || routine == "stem") {
      return lacks(Feature::TensorCores);
    }
    return (routine == "panels" || routine == "dots" || routine == "channels") &&
           !device.target().is_cpu();
  });
  return strategies;
}

// Any option makes it another device than the one that `open("sim")` shares.
OnSim::OnSim() : Fixture(Device::open("sim", {.target = Target::named("sm_90a")})) {}

OnDevice::OnDevice() : Fixture(suite_device()), earlier_kernels_(device.kernels()) {
  require_check_or_skip();
}

void OnDevice::on_each_cpu(const std::function<void()>& body) {
  if (!device.target().is_cpu()) {
    return skip(Needs::CpuTarget);
  }
  body();
  if (!is_native()) {
    Target wide = device.target();
    wide.vector_bytes = 64;
    wide.vector_registers = 32;
    wide.has_bf16_dot = true;
    const auto own = std::exchange<Fixture>(*this, Fixture(Device::open("sim", {.target = wide})));
    body();
    static_cast<Fixture&>(*this) = own;
  }
}

OnDevice::~OnDevice() { // NOLINT(bugprone-exception-escape): a CHECK catches what it evaluates.
  const std::vector<CompiledKernel> kernels = device.kernels();
  for (std::size_t i = earlier_kernels_.size(); i < kernels.size(); ++i) {
    INFO("in the kernel ", kernels[i].name());
    CHECK(survives_parsing(kernels[i].ir()));
    CHECK(survives_parsing(kernels[i].optimized_ir()));
    if (is_set("KILN_TEST_NVRTC")) {
      CHECK(kernels[i].stats().registers > 0);
    }
  }
}

} // namespace kiln::test
