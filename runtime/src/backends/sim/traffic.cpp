// Global memory moves in sectors. Shared memory has banks, each of which serves one word at a time.
#include "runtime/src/backends/sim/traffic.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::sim {
namespace {

constexpr std::size_t sector_bytes = 32;
constexpr std::size_t bank_bytes = 4;
constexpr std::size_t banks = 32;

Address address_of(const Element& element) {
  return reinterpret_cast<Address>(element.bytes().data());
}

/// One instruction of the GPU: each unit moves `width` aligned bytes of its vector.
struct Request {
  const Targets& targets;
  Mask active;
  std::size_t offset;
  std::size_t width;

  /// The aligned pieces of this size in which the accesses of some units start, each once.
  [[nodiscard]] llvm::SmallVector<Address, plane_size> pieces(Mask units, std::size_t size) const {
    llvm::SmallVector<Address, plane_size> found;
    for_each_unit(active & units, [&](std::size_t unit) {
      found.push_back((address_of(targets[unit]) + offset) / size);
    });
    llvm::sort(found);
    found.erase(llvm::unique(found), found.end());
    return found;
  }
};

bool is_uncoalesced(const Request& request) {
  const auto bytes =
      static_cast<std::int64_t>(request.pieces(~Mask{0}, request.width).size() * request.width);
  return std::ssize(request.pieces(~Mask{0}, sector_bytes)) > ceil_div(bytes, sector_bytes);
}

/// Wide accesses are served to a half or a quarter of the plane at a time.
std::int64_t count_conflicts(const Request& request) {
  const std::size_t width = std::max(request.width, bank_bytes);
  const std::size_t at_once = banks * bank_bytes / width;
  std::int64_t conflicts = 0;
  for (std::size_t first = 0; first < plane_size; first += at_once) {
    std::array<int, banks> load{};
    for (const Address piece : request.pieces(~Mask{0} >> (plane_size - at_once) << first, width)) {
      ++load[piece % at_once];
    }
    conflicts += std::max(std::ranges::max(load) - 1, 0);
  }
  return conflicts;
}

} // namespace

void Traffic::count(const Code& code, ValueId access, const Targets& targets, Mask active,
                    std::size_t array) {
  const Type type = code[code.function[access].operands[array]].type;
  if (active == 0 || (type.space != Space::Shared && !is_tensor(type))) {
    return;
  }
  const std::string& kernel = code.function.header.name;
  const Location at = code.function[access].location;
  AccessCounts& line = lines_[{kernel, at.file == nullptr ? "" : at.file, at.line}];
  line.kernel = kernel;
  line.location = at;

  const int lanes =
      type.lanes *
      static_cast<int>(
          subscripts_of(code.function, code.function[access])[array == 0 ? 0 : 1].vectors);
  std::size_t width = alignment_of(type.dtype, lanes);
  for_each_unit(active, [&](std::size_t unit) {
    width = address_of(targets[unit]) % width == 0 ? width : size_of(type.dtype);
  });
  for (std::size_t offset = 0; offset < size_of(type.dtype) * lanes; offset += width) {
    const Request request{.targets = targets, .active = active, .offset = offset, .width = width};
    if (is_tensor(type)) {
      ++line.global_accesses;
      line.uncoalesced_accesses += is_uncoalesced(request) ? 1 : 0;
    } else {
      ++line.shared_accesses;
      line.bank_conflicts += count_conflicts(request);
    }
  }
}

std::vector<AccessCounts> Traffic::take() {
  std::vector<AccessCounts> counts;
  counts.reserve(lines_.size());
  for (auto& [key, line] : std::exchange(lines_, {})) {
    counts.push_back(std::move(line));
  }
  return counts;
}

} // namespace kiln::detail::sim
