// The targets that stand in for a GPU when only an architecture is named.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"

#include <kiln/ir/target.hpp>

#include <array>
#include <charconv>

namespace kiln {
namespace {

struct TypicalGpu {
  int architecture;
  int multiprocessors;
  int units_per_multiprocessor;
  std::int64_t shared_kib;
};

/// An architecture without a row takes the row before it.
constexpr auto typical_gpus = std::to_array<TypicalGpu>({
    {75, 40, 1024, 64},    // T4
    {80, 108, 2048, 163},  // A100
    {86, 84, 1536, 99},    // A40
    {89, 142, 1536, 99},   // L40
    {90, 132, 2048, 227},  // H100
    {100, 148, 2048, 227}, // B200
    {120, 170, 1536, 99},  // RTX 5090
});

constexpr int first_with_specific_form = 90;

} // namespace

Target Target::named(std::string_view name) {
  constexpr std::string_view prefix = "sm_";
  Target target;
  if (name.starts_with(prefix)) {
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), target.architecture);
  }
  target.architecture_specific =
      name.ends_with('a') && target.architecture >= first_with_specific_form;
  if (target.name() != name || target.architecture < typical_gpus.front().architecture) {
    detail::fail(ErrorKind::InvalidArgument,
                 "{} is not an architecture that Kiln supports; name sm_75 or a later one, such "
                 "as sm_80 or sm_90a",
                 detail::quote(name));
  }
  for (const TypicalGpu& gpu : typical_gpus) {
    if (gpu.architecture <= target.architecture) {
      target.multiprocessors = gpu.multiprocessors;
      target.max_units_per_multiprocessor = gpu.units_per_multiprocessor;
      target.max_shared_bytes = gpu.shared_kib * 1024;
    }
  }
  return target;
}

std::string Target::name() const {
  return fmt::format("sm_{}{}", architecture, architecture_specific ? "a" : "");
}

} // namespace kiln
