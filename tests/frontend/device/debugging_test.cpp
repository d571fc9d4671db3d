// Printing and assertions on the device.
#include "tests/support/fixtures.hpp"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <set>
#include <sstream>

namespace kiln::test {
namespace {

using PrintedLines = std::multiset<std::string>;

/// The lines that reach standard output until the work is done.
PrintedLines printed_by(const Stream& stream, const std::function<void()>& work) {
  const auto close_file = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(std::tmpfile());
  std::fflush(stdout);
  const auto restore = [](const int* saved) {
    std::fflush(stdout);
    dup2(*saved, STDOUT_FILENO);
    close(*saved);
  };
  {
    const int saved = dup(STDOUT_FILENO);
    const std::unique_ptr<const int, decltype(restore)> redirection(&saved);
    dup2(fileno(file.get()), STDOUT_FILENO);
    work();
    stream.synchronize();
  }
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(pread(fileno(file.get()), text.data(), text.size(), 0), 0));
  std::istringstream input(text);
  PrintedLines lines;
  for (std::string line; std::getline(input, line);) {
    lines.insert(line);
  }
  return lines;
}

TEST_CASE_FIXTURE(OnDevice, "each unit that reaches a print gives one line") {
  const Kernel kernel{"print", [](Scope& s, In<Float> x) {
                        const Int i = s.unit_pos();
                        s.if_(i % 20 == 1,
                              [&] { s.print("unit {} has {}: {}", i, x[i / 20], i > 30); });
                      }};
  const Tensor x = upload({1.5, -2, 0.1, 1e10, infinity, -0.0L}, f32).vectorized(2);
  CHECK(printed_by(stream, [&] { kernel.launch(stream, Grid(1, 45), x); }) ==
        PrintedLines{"unit 1 has [1.5, -2]: false", "unit 21 has [0.1, 1e+10]: false",
                     "unit 41 has [inf, -0]: true"});
}

TEST_CASE_FIXTURE(OnDevice, "print takes every dtype, and any text") {
  const Kernel kernel{"print_dtypes", [](Scope& s, const std::vector<Number>& n) {
                        s.print("{} {} {} {} {}", n[0], n[1], n[2], n[3], n[4]);
                        s.print("{} {} {} {} {}", n[5], n[6], n[7], n[8], n[9]);
                        s.print("100%d \"größe\" \\ {{}} */");
                      }};
  const auto launch = [&] {
    kernel.launch(stream, Grid(1, 1),
                  {std::int8_t{-128}, std::uint16_t{65535}, 4000000000U, INT64_MIN, UINT64_MAX,
                   Scalar(448, e4m3), Scalar(-0.75, e5m2), Scalar(65504, f16), Scalar(0.5, bf16),
                   1e-300});
  };
  CHECK(printed_by(stream, launch) ==
        PrintedLines{"-128 65535 4000000000 -9223372036854775808 18446744073709551615",
                     "448 -0.75 65504 0.5 1e-300", "100%d \"größe\" \\ {} */"});
}

TEST_CASE_FIXTURE(OnDevice, "a failed assertion throws with its line and text, checked or not") {
  for (const bool checked : {true, false}) {
    std::string line;
    const Kernel kernel{"positive",
                        [&](Scope& s, In<Int> x, Out<Int> y) {
                          const Int i = s.unit_pos();
                          line = next_line();
                          s.assert_(x[i] > 0, "x is positive");
                          y[i] = x[i];
                        },
                        {.checked = checked}};
    const Tensor y = stream.empty(i32, {3});
    const Location blamed = check_error(ErrorKind::KernelFault, "x is positive", [&] {
      kernel.launch(stream, Grid(1, 3), upload({1, 0, 3}, i32), y);
      stream.synchronize();
    });
    CHECK(to_string(blamed) == line);
    kernel.launch(stream, Grid(1, 3), upload({1, 2, 3}, i32), y);
    check(y, {1, 2, 3});
  }
}

} // namespace
} // namespace kiln::test
