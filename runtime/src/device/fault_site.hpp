// Turns what a compiled kernel reports into an error in the simulator's words.
#pragma once

#include "codegen/src/checks.hpp"

namespace kiln::detail {

/// A unit that failed a check: its index was not among the `length` from `start`.
struct UnitFault {
  std::int64_t cube;
  std::int64_t unit;
  std::int64_t index;
  std::int64_t start;
  std::int64_t length;
};

/// All that the error needs of the kernel, which it may outlive.
class FaultSite {
public:
  FaultSite(const Function& function, const CheckSite& check);

  [[nodiscard]] Error error(const std::string& kernel, const UnitFault& fault) const;

private:
  CheckSite::Subject subject_;
  StorageType dtype_;
  Location location_;
  /// What the unit did, in words that go before the index and after it.
  std::string before_;
  std::string after_;
  /// What follows the range.
  std::string ending_;
};

} // namespace kiln::detail
