// Passes a job's partial results from each of its cubes to the last, within one kernel.
//
// Each word of a letter holds 32 bits and a flag that says they have come. So the bits and their
// flag arrive together, and nobody pays for a fence or a counter.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>

namespace kiln::detail {

class Mailbox {
public:
  /// For one of `jobs` jobs, whose letters have the fields of `like`. `words` starts as zeros, and
  /// is zeros again once every letter has been taken.
  Mailbox(Scope& s, const Out<Int>& words, const Fields& like, const Int& job, const Int& jobs);

  void post(const Int& sender, const Fields& letter) const;
  /// Waits for a letter. Only a job's last cube may call it: the others are started before it and
  /// wait for nothing, so it never holds a place that they need.
  [[nodiscard]] Fields take(const Int& sender) const;

private:
  [[nodiscard]] Place<Int> word(const Int& sender, std::size_t k) const;

  Scope& s_;
  Out<Int> words_;
  Fields like_;
  std::size_t words_per_letter_;
  Int job_;
  Int jobs_;
};

} // namespace kiln::detail
