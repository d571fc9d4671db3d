// kiln list and kiln devices: the names that the other subcommands take.
#include "call.hpp"
#include "json.hpp"
#include "operation_options.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <fmt/format.h>

namespace kiln::cli {
namespace {

/// One that does not open gets a note, and hides no other. A bad setting is still an error.
std::vector<Device> usable_devices() {
  std::vector<Device> opened;
  std::vector<std::string> names = Device::names();
  if (!names.front().starts_with("cuda")) { // The failure to open one says why there is no GPU.
    names.insert(names.begin(), "cuda");
  }
  for (const std::string& name : names) {
    try {
      opened.push_back(Device::open(name));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::Io) {
        throw;
      }
      note(fmt::format("{} does not open: {}", name, error.what()));
    }
  }
  return opened;
}

void note_idle_choices(const Arguments& arguments) {
  if (arguments.choices.vector_size || !arguments.choices.strategy.empty()) {
    note("a listing makes no kernel, so --vector and --strategy change nothing");
  }
}

void list_strategies(const Arguments& arguments) {
  const std::vector<std::string> strategies = named_operation(arguments).strategies();
  if (arguments.json) {
    return print(json_line([&](Json& json) { json.value(strategies); }));
  }
  for (const std::string& strategy : strategies) {
    print(strategy + '\n');
  }
}

} // namespace

void list(const Arguments& arguments) {
  note_idle_choices(arguments);
  if (!arguments.device.empty()) {
    static_cast<void>(Device::open(arguments.device)); // Every device has the same operations.
  }
  if (!arguments.subject.empty()) {
    return list_strategies(arguments);
  }
  if (arguments.json) {
    return print(json_objects(ops::operations(), [](Json& json, const ops::Operation* operation) {
      json.attribute("name", json_text(operation->name()));
      json.attribute("summary", json_text(operation->summary()));
      json.attribute("operands", operation->operand_count());
      json.attribute("options", flags_of(*operation));
      json.attribute("strategies", operation->strategies());
    }));
  }
  for (const ops::Operation* operation : ops::operations()) {
    const std::vector<std::string> options = flags_of(*operation);
    print(fmt::format("{:<12} {}{}\n", operation->name(), operation->summary(),
                      options.empty() ? "" : fmt::format(" [{}]", fmt::join(options, " "))));
  }
}

void devices(const Arguments& arguments) {
  note_idle_choices(arguments);
  const std::vector<Device> listed =
      arguments.device.empty() ? usable_devices() : std::vector{Device::open(arguments.device)};
  if (arguments.json) {
    return print(json_objects(listed, [](Json& json, const Device& device) {
      json.attribute("name", device.name());
      json.attribute("description", device.description());
      json.attribute("architecture", device.target().name());
      json.attribute("multiprocessors", device.target().multiprocessors);
    }));
  }
  for (const Device& device : listed) {
    print(fmt::format("{:<12} {:<8} {}\n", device.name(), device.target().name(),
                      device.description()));
  }
}

} // namespace kiln::cli
