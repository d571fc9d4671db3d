// Which programs a device has, and how long each one lives.
#pragma once

#include "runtime/src/support/weak_map.hpp"

#include <deque>

namespace kiln::detail {

class Program;
class ProgramStore;

/// A kernel's hold on a program. When the last one ends, the program counts as recently dropped.
class ProgramLease {
public:
  ProgramLease(std::shared_ptr<Program> program, std::weak_ptr<ProgramStore> store)
      : program_(std::move(program)), store_(std::move(store)) {}
  ProgramLease(ProgramLease&&) noexcept = default;
  ProgramLease& operator=(ProgramLease&&) = delete;
  ~ProgramLease();

  [[nodiscard]] Program& get() const { return *program_; }
  operator Program&() const { return get(); }

private:
  std::shared_ptr<Program> program_;
  std::weak_ptr<ProgramStore> store_;
};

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
  friend class ProgramLease;

  void end_lease(std::shared_ptr<Program> program);

  Keeps keeps_;
  WeakMap<std::string, Program> by_code_;
  Mutex mutex_;
  /// The latest is last.
  std::deque<std::shared_ptr<Program>> dropped_;
  std::unordered_map<const Program*, int> lease_counts_;
};

} // namespace kiln::detail
