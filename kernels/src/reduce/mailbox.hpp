// Passes a job's partial results from each of its cubes to the last.
//
// Each word holds 32 bits of a partial result and a ready flag. So the bits and their
// flag arrive together, and nobody pays for a fence or a counter.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>

namespace kiln::detail {

enum class Delivery : std::uint8_t {
  /// Within one launch. The words start as zeros, and are zeros again once all are taken.
  Polled,
  /// From one launch to the next, so that nobody waits. Polling would take a CPU's units out of
  /// their vectors, and a launch costs it next to nothing.
  BetweenLaunches,
};

class Mailbox {
public:
  /// For one of `jobs` jobs, whose partial results have the fields of `like`.
  Mailbox(Scope& s, const Out<Int>& words, const Fields& like, const Int& job, const Int& jobs,
          Delivery delivery);

  void post(const Int& sender, const Fields& partial) const;
  /// Waits for a cube's partial result. Only a job's last cube may call it: the others start before
  /// it and wait for nothing, so it never holds a place that they need.
  [[nodiscard]] Fields take(const Int& sender) const;

private:
  [[nodiscard]] Place<Int> word(const Int& sender, std::size_t k) const;

  Scope& s_;
  Out<Int> words_;
  Fields like_;
  std::size_t words_per_partial_;
  Int job_;
  Int jobs_;
  Delivery delivery_;
};

} // namespace kiln::detail
