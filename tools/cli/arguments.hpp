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
enum class Stage : std::uint8_t { Ir, Opt, Cuda, Llvm, Ptx, Sass, Cubin, Stats, Html, Bundle };

/// One option of an operation. A tensor's text is an operand.
struct GivenOption {
  std::string name;
  std::string text;
};

struct Arguments {
  void (*subcommand)(const Arguments&) = nullptr;
  /// The word after `cache` or `bundle`.
  std::string action;
  /// An operation's name or a file, if the subcommand has one.
  std::string subject;
  std::vector<std::string> operands;
  /// The strategy and the vector size. Options join them once their tensors are loaded.
  ops::Choices choices;
  std::vector<GivenOption> options;
  std::optional<StorageType> dtype;
  std::optional<Dim3> grid;
  std::vector<std::string> passes;
  std::string device;
  DeviceOptions device_options;
  std::vector<std::string> architectures;
  /// What else goes into a bundle.
  std::vector<std::string> workloads;
  std::vector<std::string> merged_bundles;
  std::vector<std::string> tuning_folders;
  std::vector<std::string> outputs;
  Stage stage = Stage::Ir;
  bool json = false;
  bool verbose = false;

  /// For the subcommands that take one `-o`. Empty without it.
  [[nodiscard]] std::string only_output() const { return outputs.empty() ? "" : outputs.front(); }
};

/// Loads the libraries that it names, since their operations bring flags. Gives nothing after
/// printing the help or the version. Throws UsageError.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

/// `defaults`, with the call on one line of a workload file. Throws UsageError.
Arguments parse_call(const std::string& line, Arguments defaults);

} // namespace kiln::cli
