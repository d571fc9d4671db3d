// Copies that a unit waits for later.
#include <kiln/frontend/async_copy.hpp>

namespace kiln {

void detail::expand_copy_async(const Element& to, const Element& from, const Term& reads,
                               CacheHint hint) {
  const ir::Builder builder = to.array().builder();
  builder.append(
      ir::Op::CopyAsync,
      {to.array(), to.index(), from.array(), from.index(), reads.expand(builder, boolean)},
      {.attributes = {static_cast<std::int64_t>(hint)}}, to.location());
}

void commit_copies(const Scope& s, Location at) { s.builder().append(ir::Op::CopyCommit, {}, at); }

void wait_for_copies(const Scope& s, int pending, Location at) {
  s.builder().append(ir::Op::CopyWait, {}, {.attributes = {pending}}, at);
}

} // namespace kiln
