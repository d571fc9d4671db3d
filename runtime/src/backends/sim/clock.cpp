// A merge gives back its operands' own nodes wherever it can, so that later ones can skip them.
#include "runtime/src/backends/sim/clock.hpp"

namespace kiln::detail::sim {
namespace {

constexpr Clock::Key bits_above(Clock::Key key, Clock::Key bit) { return key & ~(bit | (bit - 1)); }

} // namespace

Time Clock::at(Key key) const {
  const Node* node = root_.get();
  while (node != nullptr && node->bit != 0) {
    node = ((key & node->bit) == 0 ? node->low : node->high).get();
  }
  return node != nullptr && node->prefix == key ? node->time : 0;
}

void Clock::advance(Key key, Time time) {
  if (at(key) < time) {
    const auto leaf = llvm::makeIntrusiveRefCnt<Node>();
    leaf->prefix = key;
    leaf->time = time;
    root_ = merge(root_, leaf);
  }
}

Clock::Tree Clock::branch(Key bit, Tree low, Tree high) {
  auto node = llvm::makeIntrusiveRefCnt<Node>();
  node->prefix = bits_above(low->prefix, bit);
  node->bit = bit;
  node->low = std::move(low);
  node->high = std::move(high);
  return node;
}

Clock::Tree Clock::merge(const Tree& a, const Tree& b) {
  if (a == b || a == nullptr || b == nullptr) {
    return a == nullptr ? b : a;
  }
  if (a->bit < b->bit) {
    return merge(b, a);
  }
  if (const Key parting = std::bit_floor(a->prefix ^ b->prefix); parting > a->bit) {
    return a->prefix < b->prefix ? branch(parting, a, b) : branch(parting, b, a);
  }
  if (a->bit == 0) {
    return a->time >= b->time ? a : b;
  }

  Tree low = a->low;
  Tree high = a->high;
  if (a->bit == b->bit) {
    low = merge(low, b->low);
    high = merge(high, b->high);
  } else {
    Tree& side = (b->prefix & a->bit) == 0 ? low : high;
    side = merge(side, b);
  }
  if (low == b->low && high == b->high) {
    return b;
  }
  return low == a->low && high == a->high ? a : branch(a->bit, std::move(low), std::move(high));
}

} // namespace kiln::detail::sim
