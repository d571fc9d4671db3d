// Reads and writes whole files. LLVM's file streams would take over the host's signal handlers.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace kiln::detail {

/// Nothing unless the path is a readable regular file of at most 1 GiB.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Makes what is missing of a folder and its parents, for their owner alone.
[[nodiscard]] std::error_code make_private_folder(const std::filesystem::path& folder);

/// Makes the folder if need be, and replaces the file atomically.
[[nodiscard]] std::error_code publish_file(const std::filesystem::path& path,
                                           std::string_view bytes);

/// Whether `publish_file` adds this to a file's name while it is writing.
bool is_draft_suffix(std::string_view suffix);

} // namespace kiln::detail
