// kiln opt: parses a .kir file, runs the passes that are named, and prints it.
#include "device.hpp"
#include "json.hpp"
#include "kir_file.hpp"
#include "output.hpp"
#include "subcommands.hpp"

namespace kiln::cli {

void opt(const Arguments& arguments) {
  refuse_kir_choices(arguments);
  IrKernel kernel = read_kir(arguments.subject);
  if (!arguments.device.empty()) {
    kernel.compile(open_dry_twin(arguments)); // Throws if that target cannot run it.
  }
  for (const std::string& pass : arguments.passes) {
    kernel = kernel.transformed(pass);
    if (arguments.verbose) {
      note("after " + pass + ":\n" + kernel.text());
    }
  }
  const std::string text = !arguments.json ? kernel.text() : json_line([&](Json& json) {
    json.object([&] {
      json.attribute("name", json_text(kernel.name()));
      json.attribute("text", kernel.text());
    });
  });
  write_files({{arguments.only_output(), {text}}});
}

} // namespace kiln::cli
