// The command line's grammar. CLI11 is slow to compile, so no other file includes it.
#include "arguments.hpp"

#include "array.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <kiln/ir/error.hpp>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace kiln::cli {
namespace {

/// In the order of Stage.
constexpr std::array stage_names{"ir", "cuda", "ptx", "cubin", "stats"};

CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& help,
                      const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(name, take, help);
}

CLI::App& add_subcommand(CLI::App& app, Arguments& arguments, const std::string& name,
                         void (*function)(const Arguments&), const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.callback([&arguments, function] { arguments.subcommand = function; });
  command.add_option("--device", arguments.device, "cuda[:N], sim[:ARCH] or dry[:ARCH]");
  command.add_option("--vector", arguments.choices.vector_size, "Force the vector size")
      ->check(CLI::Range(1, max_lanes));
  command.add_option("--strategy", arguments.choices.strategy, "One that `kiln list OP` prints");
  command.add_flag("--json", arguments.json, "Print the result as JSON");
  command.add_flag("--verbose", arguments.verbose, "Note the device, the plan and the kernels");
  return command;
}

CLI::Option* add_operation(CLI::App& command, Arguments& arguments) {
  return add_text(command, "OP", "One that `kiln list` prints", [&](const std::string& name) {
    arguments.operation = &ops::find_operation(name);
  });
}

void add_call(CLI::App& command, Arguments& arguments) {
  add_operation(command, arguments)->required();
  command.add_option("OPERAND", arguments.operands,
                     "A .npy file, - for standard input, or random data such as f16:4096x512");
  add_text(command, "--dtype", "Convert the operands to this dtype",
           [&](const std::string& name) { arguments.dtype = parse_element_dtype(name); });
  command.parse_complete_callback([&arguments] {
    const std::size_t wanted = arguments.operation->operand_count();
    if (arguments.operands.size() != wanted) {
      throw UsageError(fmt::format("{} takes {} operand{}, not {}", arguments.operation->name(),
                                   wanted, wanted == 1 ? "" : "s", arguments.operands.size()));
    }
  });
}

void add_output(CLI::App& command, Arguments& arguments, const std::string& help) {
  command.add_option("-o,--output", arguments.output, help)->check([](const std::string& path) {
    return path.empty() ? "the file name is empty" : "";
  });
}

void add_dump_options(CLI::App& command, Arguments& arguments) {
  add_text(command, "--emit", "What to show of each kernel",
           [&](const std::string& name) {
             const auto position = std::ranges::find(stage_names, name) - stage_names.begin();
             arguments.stage = static_cast<Stage>(position);
           })
      ->check(CLI::IsMember(std::vector<std::string>(stage_names.begin(), stage_names.end())))
      ->required();
  add_text(command, "--arch", "The architecture to compile for (sm_90a)",
           [&](const std::string& name) { arguments.architecture = Target::named(name).name(); })
      ->excludes("--device");
  add_output(command, arguments, "Write to this file");
}

void add_subcommands(CLI::App& app, Arguments& arguments) {
  CLI::App& running = add_subcommand(app, arguments, "run", run, "Print or save a result");
  add_call(running, arguments);
  add_output(running, arguments, "Save the result in this .npy file");

  CLI::App& dumping =
      add_subcommand(app, arguments, "dump", dump, "Show an operation's kernels; needs no GPU");
  add_call(dumping, arguments);
  add_dump_options(dumping, arguments);

  add_call(add_subcommand(app, arguments, "bench", bench, "Time an operation"), arguments);
  add_operation(add_subcommand(app, arguments, "list", list,
                               "List the operations, or one operation's strategies"),
                arguments);
  add_subcommand(app, arguments, "devices", devices, "List the devices");
}

} // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs, shows and times the operations of Kiln, a JIT kernel compiler.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1);
  add_subcommands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  } catch (const Error& unknown_name) {
    throw UsageError(unknown_name.what());
  }
  if (arguments.subcommand == nullptr) {
    throw UsageError("name a subcommand: run, dump, bench, list or devices");
  }
  return arguments;
}

} // namespace kiln::cli
