// Which programs a device has, and how long each one lives.
#pragma once

#include "runtime/src/support/weak_map.hpp"

#include <deque>

namespace kiln::detail {

class Program;

/// A kernel's hold on a program. When the last one ends, the program counts as recently dropped.
using ProgramLease = std::shared_ptr<Program>;

/// The store finds every program that something holds, and itself holds those that were dropped
/// last. It is thread-safe.
class ProgramStore : public std::enable_shared_from_this<ProgramStore> {
public:
  enum class Keeps : std::uint8_t { Recent, All };

  explicit ProgramStore(Keeps keeps) : keeps_(keeps) {}

  /// Gives an earlier program instead, if it has the same code and lines.
  ProgramLease add(const std::shared_ptr<Program>& program);
  /// In order of first use.
  [[nodiscard]] std::vector<std::shared_ptr<Program>> all() { return by_code_.alive(); }

private:
  void end_lease(std::shared_ptr<Program> program);

  Keeps keeps_;
  WeakMap<std::string, Program> by_code_;
  Mutex mutex_;
  /// The latest is last.
  std::deque<std::shared_ptr<Program>> dropped_;
  std::unordered_map<const Program*, int> lease_counts_;
};

} // namespace kiln::detail
