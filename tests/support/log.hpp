// What KILN_LOG writes.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>

namespace kiln::test {

/// The lines that `action` logs. No other thread may use Kiln when it starts or ends.
inline std::string logged(const std::function<void()>& action) {
  std::array<char, 4096> text{};
  std::FILE* const usual = std::exchange(stderr, fmemopen(text.data(), text.size(), "w"));
  setenv("KILN_LOG", "1", 1);
  action();
  unsetenv("KILN_LOG");
  std::fclose(std::exchange(stderr, usual));
  return text.data();
}

} // namespace kiln::test
