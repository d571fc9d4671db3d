// What the command line asks for.
#pragma once

#include <kiln/ir/dtype.hpp>
#include <kiln/kernels/registry.hpp>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace kiln::cli {

/// A command line that could not work with any input. Its exit status is 2.
class UsageError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// What `dump` shows of a kernel.
enum class Stage : std::uint8_t { Ir, Cuda, Ptx, Cubin, Stats };

struct Arguments {
  void (*subcommand)(const Arguments&) = nullptr;
  /// Null only for `devices` and a bare `list`.
  const ops::Operation* operation = nullptr;
  std::vector<std::string> operands;
  ops::Choices choices;
  std::optional<StorageType> dtype;
  std::string device;
  std::string architecture;
  std::string output;
  Stage stage = Stage::Ir;
  bool json = false;
  bool verbose = false;
};

/// Gives nothing after printing the help or the version. Throws UsageError.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

} // namespace kiln::cli
