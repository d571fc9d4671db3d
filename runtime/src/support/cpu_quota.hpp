// How much CPU time the process's control groups allow, as a container's limit sets it.
#pragma once

#include <filesystem>
#include <optional>

namespace kiln::detail {

/// In cores, rounded up, or nothing if there is no limit. `root` holds proc/ and sys/.
std::optional<unsigned> cpu_quota(const std::filesystem::path& root = "/");

} // namespace kiln::detail
