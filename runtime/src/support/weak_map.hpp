// Finds objects that others own, and takes memory only in proportion to those that are alive.
#pragma once

#include "runtime/src/support/locks.hpp"

#include <map>
#include <unordered_map>
#include <vector>

namespace kiln::detail {

/// A map that does not keep its values alive. It is thread-safe.
template <class Key, class T> class WeakMap {
public:
  /// Gives the key's earlier object instead, if that is alive.
  std::shared_ptr<T> add(Key key, const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(mutex_);
    if (slots_.size() >= next_sweep_) {
      std::erase_if(slots_, [](const auto& slot) { return slot.second.object.expired(); });
      next_sweep_ = (2 * slots_.size()) + least_sweep;
    }
    Slot& slot = slots_[std::move(key)];
    if (std::shared_ptr<T> earlier = slot.object.lock()) {
      return earlier;
    }
    slot = {.object = object, .position = ++added_};
    return object;
  }

  /// Gives an entry's memory back now, and not at some later addition.
  void remove(const Key& key) {
    const std::scoped_lock lock(mutex_);
    slots_.erase(key);
  }

  /// In the order in which they were added.
  [[nodiscard]] std::vector<std::shared_ptr<T>> alive() {
    std::map<std::uint64_t, std::weak_ptr<T>> ordered;
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [key, slot] : slots_) {
        ordered.emplace(slot.position, slot.object);
      }
    }
    std::vector<std::shared_ptr<T>> objects;
    for (const auto& [position, weak] : ordered) {
      if (std::shared_ptr<T> object = weak.lock()) {
        objects.push_back(std::move(object));
      }
    }
    return objects;
  }

private:
  struct Slot {
    std::weak_ptr<T> object;
    std::uint64_t position = 0;
  };

  static constexpr std::size_t least_sweep = 16;

  Mutex mutex_;
  std::unordered_map<Key, Slot> slots_;
  std::size_t next_sweep_ = least_sweep;
  std::uint64_t added_ = 0;
};

/// A WeakMap in which each object is its own key.
template <class T> class WeakSet : WeakMap<const T*, T> {
public:
  void add(const std::shared_ptr<T>& object) { WeakMap<const T*, T>::add(object.get(), object); }
  using WeakMap<const T*, T>::alive;
  using WeakMap<const T*, T>::remove;
};

} // namespace kiln::detail
