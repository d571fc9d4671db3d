// <kiln/testing.hpp>: what each check accepts, and what it says when it does not.
#include "tests/support/fixtures.hpp"

#include <kiln/testing.hpp>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace kiln::test {
namespace {

/// A scratch folder for stored files.
struct Pinning {
  Pinning() { REQUIRE(mkdtemp(folder.data()) != nullptr); }
  ~Pinning() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  /// A kernel with `count` multiplications in its middle.
  static CompiledKernel squares(int count, const DeviceOptions& options = {}) {
    const auto function = [](Scope& s, In<Float> x, Out<Float> y, int times) {
      const Int unit = s.unit_pos();
      std::vector<Float> powers{x[unit]};
      for (int i = 0; i < times; ++i) {
        powers.push_back(powers.back() * powers.back());
      }
      y[unit] = sqrt(abs(powers.back() + 1));
    };
    const Device dry = Device::open("dry", options);
    const Tensor x = dry.stream().empty(f32, {1});
    return Kernel{"squares", function}.compile(dry, Grid(1, 1), x, dry.stream().empty_like(x),
                                               count);
  }

  template <class Check> static void updating(const Check& check) {
    setenv("KILN_UPDATE_PINNED", "1", 1);
    CHECK(check());
    unsetenv("KILN_UPDATE_PINNED");
  }

  [[nodiscard]] std::string stored(const std::string& text) const {
    std::ofstream(folder + "/stored", std::ios::binary) << text;
    return folder + "/stored";
  }

  std::string folder = std::filesystem::temp_directory_path() / "kiln-XXXXXX";
};

TEST_CASE_FIXTURE(Pinning, "a stored file is written only on request, and then matches") {
  const std::string path = folder + "/new/squares.kir";
  CHECK(contains(testing::ir_matches(squares(1), path).failure, "KILN_UPDATE_PINNED=1"));
  CHECK(std::filesystem::is_empty(folder));
  for (const int count : {1, 2}) {
    CHECK(!testing::ir_matches(squares(count), path));
    updating([&] { return testing::ir_matches(squares(count), path); });
    CHECK(testing::ir_matches(squares(count), path));
  }
}

TEST_CASE_FIXTURE(Pinning, "a word in KILN_UPDATE_PINNED is refused, and changes no file") {
  const std::string path = stored(squares(1).ir());
  for (const std::string word : {"false", "OFF", "true"}) {
    setenv("KILN_UPDATE_PINNED", word.c_str(), 1);
    check_error(ErrorKind::InvalidArgument, "KILN_UPDATE_PINNED is \"" + word + "\"; set it to 1",
                [&] { static_cast<void>(testing::ir_matches(squares(2), path)); });
  }
  setenv("KILN_UPDATE_PINNED", "0", 1);
  CHECK(!testing::ir_matches(squares(2), path));
  unsetenv("KILN_UPDATE_PINNED");
  CHECK(testing::ir_matches(squares(1), path));
}

TEST_CASE_FIXTURE(Pinning, "a relative path needs a source file that can be found") {
  const std::string source = std::filesystem::relative(folder) / "stored";
  const Location at{.file = source.c_str(), .line = 1};
  updating([&] {
    return contains(testing::ir_matches(squares(1), "k.kir", at).failure, "an absolute path");
  });
  CHECK(std::filesystem::is_empty(folder));
  CHECK(testing::ir_matches(squares(1), stored(squares(1).ir()), at));
  CHECK(testing::ir_matches(squares(1), "stored", at));
}

TEST_CASE_FIXTURE(Pinning,
                  "a local array in memory is over the default budget, compiled or loaded") {
  const Kernel kernel{"lookup", [](Scope& s, In<Int> x, Out<Int> y) {
                        const Local table = s.local(i32, 256);
                        for (const Int i : s.range(256)) {
                          table[i] = x[i];
                        }
                        y[0] = table[x[0]];
                      }};
  for (const Origin origin : {Origin::Compiled, Origin::Disk}) {
    const Device dry = Device::open("dry", {.cache_dir = folder});
    const Tensor x = dry.stream().empty(i32, {256});
    const CompiledKernel lookup = kernel.compile(dry, Grid(1, 1), x, dry.stream().empty_like(x));
    CHECK(lookup.stats().origin == origin);
    CHECK(testing::fits(lookup, {}).failure.ends_with("uses 1024 local bytes, with a budget of 0"));
    CHECK(testing::fits(lookup, {.local_bytes = 1024}));
  }
}

TEST_CASE_FIXTURE(Pinning, "a difference is shown without the lines that were only renumbered") {
  const std::string failure = testing::ir_matches(squares(1), stored(squares(0).ir())).failure;
  CHECK(failure.substr(failure.find('\n')) == R"(
@@ -5 +5 @@
   %2 = unit_pos axis=all : index
   %3 = load %0, %2 : f32
+  %4 = multiply %3, %3 : f32  <- testing_test.cpp:28
   %5 = constant 0x3f800000 : f32 // 1
   %6 = add %4, %5 : f32
)");
  std::string other_operand = squares(1).ir();
  other_operand.replace(other_operand.find("add %4"), 6, "add %3");
  CHECK(contains(testing::ir_matches(squares(1), stored(other_operand)).failure,
                 "\n-  %6 = add %3, %5 : f32\n+  %6 = add %4, %5 : f32  <- "));
  CHECK(contains(testing::cuda_matches(squares(1), stored(squares(0).cuda())).failure,
                 ";  <- testing_test.cpp:28\n"));
  CHECK(testing::ir_matches(squares(500), stored("")).failure.ends_with("... and more\n"));
}

TEST_CASE_FIXTURE(Pinning, "a checkout's line ends, and line information, change no verdict") {
  const CompiledKernel plain = squares(1);
  std::string windows = "\xef\xbb\xbf";
  for (const char character : plain.cuda()) {
    windows += character == '\n' ? "\r\n" : std::string(1, character);
  }
  const CompiledKernel with_lines = squares(1, {.line_info = true});
  CHECK(contains(with_lines.cuda(), "testing_test.cpp"));
  CHECK(!contains(plain.cuda() + plain.ir(), "testing_test"));
  CHECK(testing::cuda_matches(with_lines, stored(windows)));
  CHECK(testing::cuda_matches(plain, stored(windows.substr(0, windows.size() - 2))));
  CHECK(!testing::cuda_matches(squares(2), stored(windows)));
}

TEST_CASE("a budget names each thing that a kernel uses too much of") {
  const CompiledKernel kernel = IrKernel::parse(R"(kir 1
        kernel "k" {
          %tile = shared len=8 : shared<u32>
          %one = constant 1 : u32
          store %tile, %one, %one
        })")
                                    .compile(Device::open("dry"));
  CHECK(testing::fits(kernel, {.registers = 32, .shared_bytes = 32}));
  const std::string failure = testing::fits(kernel, {.registers = 1, .shared_bytes = 31}).failure;
  CHECK(failure.ends_with(" registers, with a budget of 1; 32 shared bytes, with a budget of 31"));
  CHECK(contains(testing::fits(kernel, {.spill_bytes = -1}).failure, "0 spill bytes"));
}

TEST_CASE_FIXTURE(OnSim, "tensors are close within the tolerance, whatever their dtypes") {
  const Tensor actual = upload({100, 1, NAN, INFINITY}, f16).reshape({2, 2});
  const Tensor expected = upload({101, NAN, 1.5, INFINITY}, f64).reshape({2, 2}).transpose();
  CHECK(testing::all_close(stream, actual, expected, {.relative = 0.01, .absolute = 0.5}));
  CHECK(testing::all_close(stream, actual, expected, {.relative = 0.01}).failure ==
        "1 of the 4 elements of f16 [2, 2] differ by more than 0 + 0.01 * |expected|:\n"
        "  [0, 1] is 1, not 1.5");
  CHECK(testing::all_close(stream, actual, upload({1}, f16)).failure ==
        "the shape is [2, 2], not [1]");
  for (const Real wrong : {Real{NAN}, -infinity, Real{1}}) {
    CHECK(!testing::all_close(stream, upload({wrong}, f32), upload({infinity}, f32), {1, 1}));
  }
  CHECK(!testing::all_close(stream, upload({0x1p62L}, i64), upload({0x1p62L + 1}, i64)));
}

} // namespace
} // namespace kiln::test
