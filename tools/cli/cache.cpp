// kiln cache info and kiln cache clear.
#include "json.hpp"
#include "output.hpp"
#include "subcommands.hpp"

#include <kiln/runtime/cache.hpp>

#include <fmt/core.h>

#include <array>

namespace kiln::cli {
namespace {

std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  std::string text = counted(bytes, "byte");
  auto count = static_cast<double>(bytes);
  for (const char* unit : units) {
    count /= 1024;
    text = count < 1 ? text : fmt::format("{:.1f} {}", count, unit);
  }
  return text;
}

} // namespace

void cache(const Arguments& arguments) {
  const bool clears = arguments.action == "clear";
  const CacheInfo info = clears ? clear_cache() : cache_info();
  if (arguments.json) {
    return print(json_line([&](Json& json) {
      json.object([&] {
        json.attribute("folder", json_text(info.folder));
        json.attribute("kernels", info.kernels);
        json.attribute("tuning_results", info.tuning_results);
        json.attribute("bytes", info.bytes);
        json.attribute("limit_bytes", info.limit_bytes);
      });
    }));
  }
  if (info.folder.empty()) {
    return print("there is no disk cache, as neither KILN_CACHE_DIR nor HOME is set\n");
  }
  const std::string entries =
      fmt::format("{} and {}, {}", counted(info.kernels, "kernel"),
                  counted(info.tuning_results, "tuning result"), size_text(info.bytes));
  print(clears ? fmt::format("{}: removed {}\n", info.folder, entries)
               : fmt::format("{}: {} of {}\n", info.folder, entries, size_text(info.limit_bytes)));
}

} // namespace kiln::cli
