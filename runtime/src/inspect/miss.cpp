// What chose a variant can be read from its header and its parameters. Only constants cannot.
#include "runtime/src/inspect/miss.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

namespace kiln::detail {
namespace {

struct Trait {
  std::string name;
  std::string value;
};

std::vector<Trait> traits_of(const Function& function) {
  const FunctionHeader& header = function.header;
  const auto extents = [](Dim3 dim) { return fmt::format("{}x{}x{}", dim.x, dim.y, dim.z); };
  const auto on_or_off = [](bool flag) { return flag ? "on" : "off"; };
  std::vector<Trait> traits{
      {"the cube", extents(header.cube_dim)},
      {"the cluster", extents(header.cluster_dim)},
      {"the index", std::string(name_of(header.index_dtype))},
      {"an output", header.overlapping ? "overlapping another argument" : "apart"},
      {"strict", on_or_off(header.strict)},
      {"checked", on_or_off(header.checked)},
      {"the number of arguments", std::to_string(function.parameters().size())},
  };
  for (int position = 0; const ValueId id : function.parameters()) {
    const Instruction& parameter = function[id];
    ++position;
    traits.push_back(
        {"argument " + (parameter.name.empty() ? std::to_string(position) : quote(parameter.name)),
         to_string(parameter.type) + (is_tensor(parameter.type)
                                          ? fmt::format(" of rank {}", parameter.attributes[0])
                                          : "")});
  }
  return traits;
}

std::vector<std::string> differences(const std::vector<Trait>& now,
                                     const std::vector<Trait>& then) {
  std::vector<std::string> found;
  for (std::size_t i = 0; i < std::min(now.size(), then.size()); ++i) {
    if (now[i].value != then[i].value) {
      found.push_back(fmt::format("{} is {}, not {}", now[i].name, now[i].value, then[i].value));
    }
  }
  return found;
}

} // namespace

std::string explain_miss(const Program& program,
                         std::span<const std::shared_ptr<Program>> earlier) {
  const std::vector<Trait> traits = traits_of(program.expanded().unpack());
  std::optional<std::vector<std::string>> nearest;
  for (const std::shared_ptr<Program>& other : earlier) {
    if (other->expanded().header().name != program.expanded().header().name) {
      continue;
    }
    if (other->ir() == program.ir()) {
      return "the same code was expanded before; keep the Kernel, and pass it no constant that "
             "it ignores";
    }
    std::vector<std::string> found = differences(traits, traits_of(other->expanded().unpack()));
    if (!nearest || found.size() <= nearest->size()) {
      nearest = std::move(found);
    }
  }
  if (!nearest) {
    return "it is the first variant on this device";
  }
  return nearest->empty() ? "a constant is new, or another function has this name"
                          : llvm::join(*nearest, "; ");
}

} // namespace kiln::detail
