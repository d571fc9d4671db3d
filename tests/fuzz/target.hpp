// What a fuzz target defines, and how it reports a broken promise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace kiln::test {

inline void require(bool holds, const char* otherwise) {
  if (!holds) {
    std::puts(otherwise);
    std::fflush(stdout);
    std::abort();
  }
}

} // namespace kiln::test
