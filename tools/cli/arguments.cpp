// The command line's grammar. CLI11 is slow to compile, so no other file includes it.
#include "arguments.hpp"

#include "array.hpp"
#include "libraries.hpp"
#include "operands.hpp"
#include "operation_options.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <kiln/ir/error.hpp>
#include <kiln/runtime/ir_kernel.hpp>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace kiln::cli {
namespace {

/// In the order of Stage.
constexpr std::array stage_names{"ir",   "opt",   "cuda",  "llvm", "ptx",
                                 "sass", "cubin", "stats", "html", "bundle"};

CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& help,
                      const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(name, take, help);
}

/// An option that may be repeated, with one value each time.
CLI::Option* add_files(CLI::App& command, const std::string& name, std::vector<std::string>& files,
                       const std::string& help) {
  const auto add = [&files](const std::string& file) { files.push_back(file); };
  return add_text(command, name, help, add)->trigger_on_parse()->check([](const std::string& file) {
    return file.empty() ? "the file name is empty" : "";
  });
}

void add_libraries(CLI::App& command) {
  add_text(command, "--load", "A shared library that registers operations", load_library)
      ->trigger_on_parse()
      ->check([](const std::string& file) { return file.empty() ? "the file name is empty" : ""; });
}

/// Before the rest is read.
void load_libraries(int argc, const char* const* argv) {
  CLI::App first_pass;
  first_pass.set_help_flag();
  add_libraries(*first_pass.allow_extras());
  try {
    first_pass.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

void add_choices(CLI::App& command, ops::Choices& choices) {
  command.add_option("--vector", choices.vector_size, "Force the vector size")
      ->check(CLI::Range(1, max_lanes));
  command.add_option("--strategy", choices.strategy, "One that `kiln list OP` prints");
}

CLI::App& add_subcommand(CLI::App& app, Arguments& arguments, const std::string& name,
                         void (*function)(const Arguments&), const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.callback([&arguments, function] { arguments.subcommand = function; });
  add_libraries(command);
  command.add_option("--device", arguments.device, "cuda[:N], cpu, sim[:ARCH] or dry[:ARCH]");
  add_choices(command, arguments.choices);
  command.add_flag("--json", arguments.json, "Print the result as JSON");
  command.add_flag("--verbose", arguments.verbose, "Note the device, the plan and the kernels");
  return command;
}

Dim3 parse_grid(const std::string& text) {
  const std::optional<Dims> extents = parse_extents(text);
  if (!extents || extents->empty() || extents->size() > 3) {
    throw UsageError("--grid takes the cubes along one to three axes, as in 64 or 16x4");
  }
  const auto along = [&](int axis) { return axis < extents->size() ? (*extents)[axis] : 1; };
  return {along(0), along(1), along(2)};
}

std::uint64_t parse_seed(const std::string& text) {
  try {
    return parse_scalar(text, u64).bits();
  } catch (const Error&) {
    throw UsageError(fmt::format("--seed takes a whole number from 0 to 2^64 - 1, not {}", text));
  }
}

void add_operation_option(CLI::App& command, Arguments& arguments, const ops::OptionInfo& option) {
  const auto take = [&given = arguments.options, name = option.name](const auto& texts) {
    std::erase_if(given, [&](const GivenOption& earlier) { return earlier.name == name; });
    for (const auto& text : texts) {
      given.push_back({name, text});
    }
  };
  const std::string flag = flag_of(option.name);
  const std::string help =
      option.words.empty() ? option.summary : option.summary + ": " + option.expected();
  if (option.type == ops::OptionType::Flag) {
    command.add_flag_function(
        flag, [take](std::int64_t count) { take(std::array{count > 0 ? "true" : "false"}); }, help);
  } else if (option.type == ops::OptionType::Tensors) {
    command.add_option_function<std::vector<std::string>>(flag, take, help + "; may be repeated")
        ->allow_extra_args(false);
  } else {
    add_text(command, flag, help, [take](const std::string& text) { take(std::array{text}); });
  }
}

/// Every operation's, after the command's own. Where two have one name, it is that of the
/// operation among `words`.
void add_operation_options(CLI::App& command, Arguments& arguments,
                           std::span<const std::string> words) {
  std::vector<const ops::Operation*> all = ops::operations();
  std::ranges::stable_partition(all, [&](const ops::Operation* operation) {
    return std::ranges::count(words, operation->name()) > 0;
  });
  for (const ops::Operation* operation : all) {
    for (const ops::OptionInfo& option : operation->options()) {
      if (command.get_option_no_throw(flag_of(option.name)) == nullptr) {
        add_operation_option(command, arguments, option);
      }
    }
  }
}

void add_call(CLI::App& command, Arguments& arguments) {
  command
      .add_option("OP", arguments.subject,
                  "One that `kiln list` prints, a .kir file, or FILE.py:NAME")
      ->required();
  command.add_option("OPERAND", arguments.operands,
                     "A .npy file, - for standard input, random data such as f16:4096x512, or a "
                     "number for a .kir file's scalar");
  add_text(command, "--dtype", "Convert the operands to this dtype",
           [&](const std::string& name) { arguments.dtype = parse_element_dtype(name); });
  add_text(command, "--grid", "The cubes that run a .kir file, such as 64 or 16x4",
           [&](const std::string& text) { arguments.grid = parse_grid(text); });
}

void add_device_options(CLI::App& command, Arguments& arguments) {
  std::optional<std::vector<std::string>>& bundles = arguments.device_options.bundles;
  add_text(command, "--bundle", "Take kernels and tuning results from this bundle",
           [&bundles](const std::string& file) {
             (bundles ? *bundles : bundles.emplace()).push_back(file);
           })
      ->trigger_on_parse();
  command.add_flag("--strict-bundles", arguments.device_options.strict_bundles,
                   "Fail instead of compiling a kernel that no bundle has");
  command.add_flag("--line-info", arguments.device_options.line_info,
                   "Have Nsight and compute-sanitizer point at the kernel's own source");
}

void add_output(CLI::App& command, Arguments& arguments, const std::string& help) {
  add_files(command, "-o,--output", arguments.outputs, help);
}

void add_simulator_options(CLI::App& command, Arguments& arguments) {
  SimulatorOptions& simulator = arguments.device_options.simulator;
  add_text(command, "--seed", "Run on the simulator, with a schedule that this number varies",
           [&](const std::string& text) { simulator.seed = parse_seed(text); });
  command.add_flag(
      "--count-accesses", simulator.count_accesses,
      "Run on the simulator, and note uncoalesced accesses and bank conflicts by line");
}

void add_opt_options(CLI::App& command, Arguments& arguments) {
  command.add_option("FILE", arguments.subject, "A .kir file, or - for standard input")->required();
  command.add_option("--passes", arguments.passes, "The passes to run, joined by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(IrKernel::pass_names()));
  add_output(command, arguments, "Write to this file");
}

void add_dump_options(CLI::App& command, Arguments& arguments) {
  add_text(command, "--emit", "What to show of each kernel",
           [&](const std::string& name) {
             const auto position = std::ranges::find(stage_names, name) - stage_names.begin();
             arguments.stage = static_cast<Stage>(position);
           })
      ->check(CLI::IsMember(std::vector<std::string>(stage_names.begin(), stage_names.end())))
      ->required();
  add_text(command, "--arch",
           "The architecture to compile for (a .kir file's, else sm_90a); a bundle takes several",
           [&](const std::string& names) {
             for (const llvm::StringRef name : llvm::split(names, ',')) {
               arguments.architectures.push_back(Target::named(name.trim()).name());
             }
           })
      ->trigger_on_parse()
      ->excludes("--device");
  add_files(command, "--workload", arguments.workloads,
            "For a bundle: a file with a call on each line");
  add_files(command, "--merge", arguments.merged_bundles, "For a bundle: another one to take in");
  add_files(command, "--tuning", arguments.tuning_folders,
            "For a bundle: a cache folder whose tuning results it carries");
  add_output(command, arguments, "Write to this file");
  command.get_option("OP")->required(false);
}

void check_dump(const Arguments& arguments) {
  const bool has_other_parts = !arguments.workloads.empty() || !arguments.merged_bundles.empty() ||
                               !arguments.tuning_folders.empty();
  const DeviceOptions& options = arguments.device_options;
  if (arguments.stage != Stage::Bundle && (has_other_parts || arguments.architectures.size() > 1)) {
    throw UsageError("--workload, --merge, --tuning and a second --arch are for --emit bundle");
  }
  if (arguments.stage == Stage::Bundle && (options.bundles || options.strict_bundles)) {
    throw UsageError(
        "--bundle and --strict-bundles are for using a bundle; to take one in, use --merge");
  }
  if (arguments.subject.empty() && !has_other_parts) {
    throw UsageError("OP is required");
  }
}

void add_actions(CLI::App& command, Arguments& arguments, const std::vector<std::string>& actions) {
  command.add_option("ACTION", arguments.action)->required()->check(CLI::IsMember(actions));
}

void add_subcommands(CLI::App& app, Arguments& arguments, std::span<const std::string> words) {
  CLI::App& running = add_subcommand(app, arguments, "run", run, "Print or save a result");
  add_call(running, arguments);
  add_device_options(running, arguments);
  add_output(running, arguments, "Save the result in this .npy file; one for each result");
  add_simulator_options(running, arguments);

  CLI::App& dumping =
      add_subcommand(app, arguments, "dump", dump, "Show an operation's kernels; needs no GPU");
  add_call(dumping, arguments);
  add_device_options(dumping, arguments);
  add_dump_options(dumping, arguments);

  CLI::App& timing = add_subcommand(app, arguments, "bench", bench, "Time an operation");
  add_call(timing, arguments);
  add_device_options(timing, arguments);
  for (CLI::App* command : {&running, &dumping, &timing}) {
    add_operation_options(*command, arguments, words);
  }

  add_opt_options(add_subcommand(app, arguments, "opt", opt, "Check and transform a .kir file"),
                  arguments);
  add_subcommand(app, arguments, "list", list, "List the operations, or one operation's strategies")
      .add_option("OP", arguments.subject, "One that `kiln list` prints");
  add_subcommand(app, arguments, "devices", devices, "List the devices");
  add_actions(add_subcommand(app, arguments, "cache", cache, "Show the disk cache, or empty it"),
              arguments, {"info", "clear"});

  CLI::App& listing = add_subcommand(app, arguments, "bundle", bundle, "Show what a bundle holds");
  add_actions(listing, arguments, {"info"});
  listing.add_option("FILE", arguments.subject, "One that `kiln dump --emit bundle` made")
      ->required();
}

/// If the words that were left over have an option, throws with those that the operation takes.
void refuse_unknown_option(const std::vector<std::string>& words, const std::string& subject) {
  const auto flag =
      std::ranges::find_if(words, [](const std::string& word) { return word.starts_with("--"); });
  for (const ops::Operation* operation : ops::operations()) {
    if (flag != words.end() && operation->name() == subject) {
      refuse_option(flag->substr(0, flag->find('=')), subject, operation->options());
    }
  }
}

} // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs, shows and times the operations of Kiln, a JIT kernel compiler.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1);
  add_libraries(app);
  load_libraries(argc, argv);
  add_subcommands(app, arguments, std::vector<std::string>(argv, argv + argc));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    refuse_unknown_option(app.remaining(true), arguments.subject);
    throw UsageError(error.what());
  } catch (const Error& unknown_name) {
    throw UsageError(unknown_name.what());
  }
  if (arguments.subcommand == nullptr) {
    throw UsageError("name a subcommand: run, dump, bench, opt, list, devices, cache or bundle");
  }
  if (arguments.subcommand != run && arguments.outputs.size() > 1) {
    throw UsageError("only run takes more than one -o");
  }
  if (arguments.subcommand == dump) {
    check_dump(arguments);
  }
  return arguments;
}

Arguments parse_call(const std::string& line, Arguments defaults) {
  defaults.operands.clear();
  CLI::App call;
  call.set_help_flag();
  add_call(call, defaults);
  add_choices(call, defaults.choices);
  add_operation_options(call, defaults, CLI::detail::split_up(line));
  try {
    call.parse(line);
  } catch (const CLI::ParseError& error) {
    refuse_unknown_option(call.remaining(), defaults.subject);
    throw UsageError(error.what());
  }
  return defaults;
}

} // namespace kiln::cli
