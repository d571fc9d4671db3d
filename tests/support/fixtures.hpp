// The devices that tests run on, and how values of any dtype get there and back.
#pragma once

#include "tests/support/errors.hpp"
#include "tests/support/numbers.hpp"

#include <kiln/kiln.hpp>

namespace kiln::test {

/// How far a finite result may be from the expected one. With none, even a zero's sign counts.
struct Tolerance {
  Real relative = 0;
  Real absolute = 0;
};

/// Why a device cannot run a case, or a part of one.
enum class Needs : std::uint8_t {
  Gpu,
  MachineCode, ///< A GPU or the CPU, as `is_native` says.
  CpuTarget,
};

/// A device and its default stream.
struct Fixture {
  explicit Fixture(const Device& opened) : device(opened), stream(opened.stream()) {}

  /// A tensor of one axis with the nearest values of `dtype`.
  [[nodiscard]] Tensor upload(const Values& values, StorageType dtype) const;
  /// The elements of any view, in row-major order.
  [[nodiscard]] Values download(const Tensor& tensor) const;
  /// Checks a tensor's elements, and reports the first few that differ. NaN matches NaN.
  void check(const Tensor& tensor, const Values& expected, Tolerance tolerance = {},
             Location at = Location::current()) const;

  /// Reports that the case leaves something out. It fails if this device has what is needed.
  void skip(Needs needs) const;
  /// The same for what needs an architecture, such as 80 for sm_80.
  void skip_before(int architecture) const;

  /// Whether the device lacks the feature. If so, it reports a skip.
  [[nodiscard]] bool lacks(Feature feature) const;

  /// Those of a product's strategies that the device has the instructions for.
  [[nodiscard]] std::vector<std::string> available(std::vector<std::string> strategies) const;

  Device device;
  Stream stream;
};

/// A simulator of its own.
struct OnSim : Fixture {
  OnSim();
};

/// A dry device of its own.
struct OnDry : Fixture {
  OnDry() : Fixture(Device::open("dry")) {}
};

/// The device that `KILN_DEVICE` names, shared by the whole suite. If it is absent, the program
/// exits as skipped. A case on it must check something or skip. Two more variables, when set to
/// anything, change the run:
/// - `KILN_TEST_64_BIT_INDICES` lowers every index to 64 bits;
/// - `KILN_TEST_NVRTC` has NVRTC compile each kernel that a test made, once the test is over.
struct OnDevice : Fixture {
  OnDevice();
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

  [[nodiscard]] bool is_gpu() const { return device.name().starts_with("cuda"); }
  /// Whether it runs machine code, and so goes on past a fault, can be timed, and takes large
  /// inputs.
  [[nodiscard]] bool is_native() const { return !device.name().starts_with("sim"); }

  /// Runs `body` if the device has a CPU's target, and else reports a skip. A simulator runs it
  /// again as a CPU with AVX-512 and its instructions for bf16.
  void on_each_cpu(const std::function<void()>& body);

private:
  /// Holding them keeps them first in the device's list, which otherwise loses dropped kernels.
  std::vector<CompiledKernel> earlier_kernels_;
};

/// The dtype's name, as doctest prints it.
inline std::string name(StorageType dtype) { return std::string(name_of(dtype)); }

} // namespace kiln::test
