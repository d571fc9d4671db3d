// A group's limit holds for all those below it, so this takes the least on the way to the root.
#include "runtime/src/support/cpu_quota.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace kiln::detail {
namespace {

/// Version 2 has the quota and its period in one file, and version 1 in two. Either has no positive
/// number for a group without a limit.
double cores_of_group(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

} // namespace

std::optional<unsigned> cpu_quota(const std::filesystem::path& root) {
  double cores = HUGE_VAL;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:PATH, and its groups are in a folder named for the controllers.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    cores = std::min(cores, cores_of_group(group));
    for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
      cores = std::min(cores, cores_of_group(group /= name));
    }
  }
  return cores < HUGE_VAL ? std::optional(static_cast<unsigned>(std::ceil(cores))) : std::nullopt;
}

} // namespace kiln::detail
