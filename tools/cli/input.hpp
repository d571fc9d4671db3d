// A file or a pipe that the command reads.
#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// Never allocates much more than the file really has, whatever it is asked for.
class Input {
public:
  /// The path "-" is standard input. `remedy` ends the message if the file cannot be read.
  Input(const std::string& path, std::string_view remedy);

  /// Gives fewer bytes only at the end of the file.
  std::vector<std::byte> read_up_to(std::size_t count);
  /// Throws if the file ends within `what`.
  std::vector<std::byte> read(std::size_t count, std::string_view what);

private:
  /// Unknown for a pipe.
  [[nodiscard]] std::optional<std::size_t> bytes_left() const;

  std::string remedy_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened_;
  std::FILE* file_;
};

} // namespace kiln::cli
