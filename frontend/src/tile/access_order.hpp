// Makes a team's loads and stores of tiles take effect in the order of the code. The unit that
// stores an element is often not the only one that loads it.
#pragma once

#include "frontend/src/tile/analysis.hpp"

namespace kiln::detail {

/// Each write is expanded between two barriers, since a loop may bring any later access before it.
/// Those that turn out to order nothing are then removed.
class AccessOrder {
public:
  enum class Use : std::uint8_t { Load, Store, Atomic };

  /// `barriers` are the instructions that were appended before it and after it.
  void add(const ir::Value& array, Use use, std::array<IdRange, 2> barriers = {});
  void remove_needless_barriers(Function& function) const;

private:
  struct Access {
    ValueId array;
    Use use;
    std::array<IdRange, 2> barriers;
  };

  std::vector<Access> accesses_;
};

} // namespace kiln::detail
