// A container's limit on CPU time, read from a made-up tree of control groups.
#include "runtime/src/support/cpu_quota.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace kiln::test {
namespace {

/// The files are named from the folder of the control groups. Gives 0 for no limit.
unsigned quota_with(const std::string& memberships, std::map<std::string, std::string> files) {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / ("kiln-quota-" + std::to_string(getpid()));
  files["../../../proc/self/cgroup"] = memberships;
  for (const auto& [name, text] : files) {
    const fs::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  const std::optional<unsigned> cores = detail::cpu_quota(root);
  fs::remove_all(root);
  return cores.value_or(0);
}

TEST_CASE("a quota is the least of a group and those above it, rounded up to whole cores") {
  CHECK(quota_with("0::/\n", {{"cpu.max", "150000 100000\n"}}) == 2);
  CHECK(quota_with("0::/a/b\n",
                   {{"a/cpu.max", "300000 100000\n"}, {"a/b/cpu.max", "max 100000\n"}}) == 3);
  CHECK(quota_with("4:memory:/x\n2:cpu,cpuacct:/docker/hidden\n",
                   {{"cpu,cpuacct/cpu.cfs_quota_us", "20000\n"},
                    {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}) == 1);
}

TEST_CASE("groups without a limit give no quota") {
  CHECK(quota_with("", {}) == 0);
  CHECK(quota_with("0::/\n", {{"cpu.max", "max 100000\n"}}) == 0);
  CHECK(quota_with("1:cpu:/\n",
                   {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}) == 0);
}

} // namespace
} // namespace kiln::test
