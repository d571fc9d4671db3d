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
enum class Stage : std::uint8_t { Ir, Opt, Cuda, Ptx, Cubin, Stats, Html };

struct Arguments {
  void (*subcommand)(const Arguments&) = nullptr;
  std::vector<std::string> libraries;
  /// An operation's name or a .kir file. Empty only for `devices` and a bare `list`.
  std::string subject;
  std::vector<std::string> operands;
  ops::Choices choices;
  std::optional<StorageType> dtype;
  std::optional<Dim3> grid;
  std::vector<std::string> passes;
  std::string device;
  DeviceOptions device_options;
  std::string architecture;
  std::vector<std::string> outputs;
  Stage stage = Stage::Ir;
  bool json = false;
  bool verbose = false;

  /// For the subcommands that take one `-o`. Empty without it.
  [[nodiscard]] std::string only_output() const { return outputs.empty() ? "" : outputs.front(); }
};

/// Gives nothing after printing the help or the version. Throws UsageError.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

} // namespace kiln::cli
