// The host program may have set its thread to flush subnormals, to round otherwise, or to trap.
#pragma once

#include <cfenv>

namespace kiln::detail {

/// While one lives, its thread's floats follow the IR's rules.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&hosts_); }

private:
  std::fenv_t hosts_{};
};

} // namespace kiln::detail
