// Accesses are told apart only by their arrays, and not by their boxes.
#include "frontend/src/tile/access_order.hpp"

#include "ir/src/ops/op_table.hpp"

#include <set>

namespace kiln::detail {
namespace {

void erase_under(Function& function, Block& block, const std::set<ValueId>& ids) {
  std::erase_if(block, [&](ValueId id) { return ids.contains(id); });
  for (const ValueId id : block) {
    for (Block& inner : function[id].blocks) {
      erase_under(function, inner, ids);
    }
  }
}

} // namespace

void AccessOrder::add(const ir::Value& array, Use use, std::array<IdRange, 2> barriers) {
  accesses_.push_back({Expansion::id_of(array), use, barriers});
}

void AccessOrder::remove_needless_barriers(Function& function) const {
  const auto may_alias = [&](ValueId a, ValueId b) {
    return a == b || (function.header.overlapping && is_tensor(function[a].type) &&
                      is_tensor(function[b].type));
  };
  std::set<ValueId> needless;
  for (const Access& write : accesses_) {
    const auto conflicts = [&](const Access& other) {
      return &other != &write && may_alias(write.array, other.array) &&
             (write.use != Use::Atomic || other.use != Use::Atomic);
    };
    if (write.use == Use::Load || std::ranges::any_of(accesses_, conflicts)) {
      continue;
    }
    for (const IdRange range : write.barriers) {
      for (ValueId id = range.first; id != range.stop; id = ValueId(index_of(id) + 1)) {
        if (info(function[id].op).effect == Effect::Ordered) {
          needless.insert(id);
        }
      }
    }
  }
  erase_under(function, function.body, needless);
}

} // namespace kiln::detail
