// Everything that the command writes: results, files and notes.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// "1 kernel", "2 kernels".
inline std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

/// Writes to standard output, and throws if that fails.
void print(std::string_view text);

/// Writes one line to standard error.
void note(std::string_view message);

/// Whether the path is empty, "-", or another name for standard output.
bool is_standard_output(const std::string& path);

struct OutputFile {
  std::string path;
  std::vector<std::string_view> pieces;
};

/// Replaces all the files, or throws and leaves them as they were. Standard output, devices and
/// pipes are written in place.
void write_files(const std::vector<OutputFile>& files);

} // namespace kiln::cli
