// Stands in for libFuzzer: gives a target each file that is named, and each start of that file.
#include "tests/fuzz/target.hpp"

#include <fstream>
#include <iterator>
#include <span>
#include <vector>

// NOLINTNEXTLINE(bugprone-exception-escape): what a target throws is a crash, as under libFuzzer.
int main(int argc, char** argv) {
  kiln::test::require(argc > 1, "name the files to read");
  for (const char* path : std::span(argv + 1, argv + argc)) {
    std::ifstream file(path, std::ios::binary);
    kiln::test::require(file.is_open(), path);
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    for (auto end = bytes.begin(); end != bytes.end();) {
      // A copy, so that AddressSanitizer sees a read past its end.
      const std::vector<std::uint8_t> start(bytes.begin(), ++end);
      LLVMFuzzerTestOneInput(start.data(), start.size());
    }
  }
}
