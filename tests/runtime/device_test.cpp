// Opening devices, and what is particular to the dry device and the simulator.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

TEST_CASE("a device's full name and target follow from the name that opened it") {
  CHECK(Device::open("sim").name() == "sim:sm_90a");
  CHECK(Device::open("sim:sm_80").target().architecture == 80);
  CHECK(Device::open("dry:sm_75").target().max_shared_bytes == 65536);
  Target small = Target::named("sm_86");
  small.multiprocessors = 3;
  const Device given = Device::open("dry", {.target = small});
  CHECK(given.name() == "dry:sm_86");
  CHECK(given.target() == small);
  const std::vector<std::string> names = Device::names();
  CHECK(std::vector(names.end() - 2, names.end()) == std::vector<std::string>{"sim", "dry"});
}

TEST_CASE("a name gives the same device again, unless it is dry or has options") {
  const Device sim = Device::open("sim");
  CHECK(Device::open(sim.name()) == sim);
  CHECK(Device::open("sim:sm_80") != sim);
  CHECK(Device::open("sim", {.force_64_bit_indices = true}) != sim);
  CHECK(Device::open("dry") != Device::open("dry"));
}

TEST_CASE("a tensor can be used after every handle to its device is gone") {
  const Tensor x = Device::open("sim:sm_86").stream().upload(std::vector{7});
  CHECK(Device::open("sim:sm_86").stream().download<int>(x) == std::vector{7});
}

// It needs a process of its own, with KILN_NVRTC naming no file.
TEST_CASE_FIXTURE(OnSim, "without NVRTC, only compiling fails" * doctest::test_suite("no_nvrtc") *
                             doctest::skip()) {
  const Tensor x = upload({1, 2}, f32);
  for (int attempt = 0; attempt < 2; ++attempt) {
    check(ops::sum(stream, x), {3});
    const CompiledKernel kernel = device.kernels().at(0);
    check_error(ErrorKind::Unavailable, "cannot load NVRTC", [&] { return kernel.ptx(); });
    CHECK(contains(kernel.cuda(), "__global__"));
  }
}

TEST_CASE("a device that does not exist is refused") {
  const auto refused = [](const char* name, const std::string& message,
                          const DeviceOptions& options = {}) {
    check_error(ErrorKind::InvalidArgument, message, [&] { Device::open(name, options); });
  };
  refused("gpu", R"(there is no device "gpu"; name cuda, cuda:N, cpu, sim)");
  refused("cuda:x", R"(there is no device "cuda:x")");
  refused("sim:sm_70", R"("sm_70" is not an architecture that Kiln supports)");
  refused("dry:sm_80a", R"("sm_80a" is not an architecture)");
  refused("dry:sm_80", "its target says sm_75", {.target = Target::named("sm_75")});
  refused("sim", "no device has this target's limits", {.target = Target{.architecture = 90}});
  Target no_registers = Target::named("cpu");
  no_registers.vector_registers = 0;
  refused("sim", "no device has this target's limits", {.target = no_registers});
  refused("cuda", "a GPU has its own target", {.target = Target::named("sm_80")});
  check_error(ErrorKind::Unavailable, "GPU", [] { Device::open("cuda:999"); });
}

TEST_CASE_FIXTURE(OnSim, "what belongs to one device is refused on another") {
  const Stream other = Device::open("dry").stream();
  constexpr ErrorKind kind = ErrorKind::InvalidArgument;
  check_error(kind, "a tensor of one device (dry:sm_90a) cannot be used on another (sim:sm_90a)",
              [&] { return ops::gelu(stream, other.empty(f32, {4})); });
  check_error(kind, "an event of one device", [&] { stream.wait(other.record()); });
  check_error(kind, "a graph of one device", [&] { stream.replay(other.capture([] {})); });
}

TEST_CASE_FIXTURE(OnDry, "the dry device records kernels in order, and has no results") {
  const Tensor huge = stream.empty(f32, {std::int64_t{1} << 38});
  const Tensor total = ops::sum(stream, ops::gelu(stream, huge));
  const std::vector<CompiledKernel> kernels = device.kernels();
  REQUIRE(kernels.size() == 2);
  CHECK(kernels[0].name() == "gelu");
  CHECK(kernels[1].name() == "sum");
  CHECK(contains(kernels[0].ir(), "approx_exp2"));
  CHECK(contains(kernels[0].cuda(), "__global__"));
  CHECK(contains(kernels[0].ptx(), ".target sm_90a"));
  CHECK(kernels[0].cubin()[1] == std::byte{'E'});
  CHECK(kernels[1].stats().shared_bytes > 0);
  check_error(ErrorKind::InvalidArgument, "cannot download from dry:sm_90a",
              [&] { return download(total); });
}

TEST_CASE("an architecture newer than NVRTC gets PTX for an older one") {
  const Device device = Device::open("dry:sm_990");
  static_cast<void>(ops::gelu(device.stream(), device.stream().empty(f32, {4})));
  const CompiledKernel kernel = device.kernels().at(0);
  CHECK(contains(kernel.ptx(), ".target sm_1"));
  check_error(ErrorKind::Unavailable, "does not know sm_990", [&] { return kernel.cubin(); });
}

TEST_CASE_FIXTURE(OnSim, "a full simulator is an error, and the process goes on") {
  check_error(ErrorKind::OutOfMemory, "cannot allocate 1125899906842624 bytes",
              [&] { return stream.empty(u8, {std::int64_t{1} << 50}); });
  CHECK(device.bytes_in_use() == 0);
  check(stream.zeros(u8, {1}), {0});
}

/// A kernel in which unit 1 of cube 1 uses `index`, and the others 0.
struct Straying : OnSim {
  std::string line;

  /// Checks that `access` faults at `line`, and that the device still works.
  void check_fault(const std::string& message, Scalar index,
                   const std::function<void(Scope&, In<Int>, Out<Int>, Int)>& access) const {
    const Kernel kernel{"stray",
                        [&](Scope& s, In<Int> x, Out<Int> y, Int given) {
                          access(s, x, y, select(s.absolute_pos() == 3, given, 0));
                        },
                        {.parameter_names = {"x"}}};
    const Tensor memory = upload(Values(12, 1), i32);
    const Location blamed = check_error(
        ErrorKind::KernelFault, R"(in kernel "stray", unit 1 of cube 1 )" + message, [&] {
          kernel.launch(stream, Grid(2, 2), memory.slice(0, 0, 8).vectorized(4),
                        memory.slice(0, 8, 10), index);
          stream.synchronize();
        });
    CHECK(to_string(blamed) == line);
    check(ops::sum(stream, memory.slice(0, 10, 12)), {2});
  }
};

TEST_CASE_FIXTURE(Straying, "the simulator reports a read outside a view, with its line") {
  const auto read = [&](Scope&, In<Int> x, Out<Int> y, Int index) {
    line = next_line();
    const Int vector = x[index];
    y[0] = lane(vector, 0);
  };
  check_fault(R"(reads out of bounds: index 2 of in<i32x4> "x" is not in [0, 2))", 2, read);
  check_fault("reads out of bounds: index -1 of", -1, read);
  check_fault("reads out of bounds: index 4294967296 of", std::int64_t{1} << 32, read);
  check_fault("reads out of bounds: index 18446744073709551615 of", UINT64_MAX, read);
}

TEST_CASE_FIXTURE(Straying, "the simulator stops a write outside a view, with its line") {
  check_fault("writes out of bounds: index 2 of out<i32>", 2,
              [&](Scope&, In<Int>, Out<Int> y, Int index) {
                line = next_line();
                y[index] = 5;
              });
  check_fault("writes out of bounds: index 3 of out<i32>", 3,
              [&](Scope&, In<Int>, Out<Int> y, Int index) {
                line = next_line();
                atomic_add(y[index], 5);
              });
}

TEST_CASE_FIXTURE(Straying, "the simulator keeps each shared array apart from the next") {
  check_fault(R"(writes out of bounds: index 4 of shared<i32> "tile" is not in [0, 4))", 4,
              [&](Scope& s, In<Int>, Out<Int>, Int index) {
                const Shared tile = s.shared(i32, 4, {.name = "tile"});
                s.shared(i32, 4)[0] = 0;
                line = next_line();
                tile[index] = 5;
              });
}

TEST_CASE_FIXTURE(Straying, "the simulator reports a loop that would never end") {
  check_fault("loops with a step of 0", 1, [&](Scope& s, In<Int>, Out<Int> y, Int index) {
    line = next_line();
    for (const Int k : s.range(0, 2, 1 - index)) {
      y[k] = 0;
    }
  });
  check_fault("steps its loop's counter past the range of u8", std::uint8_t{255},
              [&](Scope& s, In<Int>, Out<Int> y, Int index) {
                line = next_line();
                for (const Int k : s.range(0, index, 2)) {
                  y[0] = cast(k, i32);
                }
              });
}

} // namespace
} // namespace kiln::test
