// The lines that `KILN_LOG=1` writes to standard error.
#pragma once

#include "runtime/src/support/environment.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>

namespace kiln::detail {

inline bool is_logging() { return is_switched_on("KILN_LOG"); }

template <class... Args> void log_event(fmt::format_string<Args...> format, Args&&... args) {
  if (is_logging()) {
    const std::string line =
        "kiln: log: " + fmt::format(format, std::forward<Args>(args)...) + '\n';
    std::fputs(line.c_str(), stderr);
  }
}

class Stopwatch {
public:
  /// The time since it was made: "41.27 ms".
  [[nodiscard]] std::string text() const {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    return fmt::format("{:.2f} ms", time.count());
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

} // namespace kiln::detail
