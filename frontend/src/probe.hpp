// A small expansion that is never compiled. It shows what a user's function computes, which a key
// cannot tell from the function's type or address: a lambda's captures may differ at each call.
#pragma once

#include "ir/src/default_float_environment.hpp"
#include "ir/src/expansion.hpp"

#include <kiln/frontend/parameters.hpp>
#include <kiln/frontend/scope.hpp>

namespace kiln::detail {

/// Equal for two probes only if they appended the same instructions, and kept the same values.
using Fingerprint = std::array<std::uint64_t, 2>;

/// Of an expansion that no pass has changed. C++ lines are no part of it.
Fingerprint fingerprint_of(const Function& function);

class Probe {
public:
  /// `name` is the kernel's, for errors. Asking a probe for the size of its cube is one: what a
  /// function made of the real size would be in no fingerprint.
  Probe(const Target& target, std::string_view name);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() { expansion_->abandon(); }

  /// Parameters come before anything else.
  [[nodiscard]] Declarer& declarer() { return declarer_; }
  [[nodiscard]] Scope& scope() { return scope_; }

  /// A value about which nothing is known.
  [[nodiscard]] Number unknown(StorageType dtype, int lanes = 1) const;
  /// Makes it part of the fingerprint that this value is a result.
  static void keep(const Number& result);

  /// The number that an integer has in a launch with these arguments. Nothing if it does not follow
  /// from constants, scalar arguments and facts about tensors, by arithmetic alone.
  [[nodiscard]] std::optional<std::int64_t> evaluate(const Int& value,
                                                     const Arguments& arguments) const;

  /// Of everything so far.
  [[nodiscard]] Fingerprint fingerprint() const { return fingerprint_of(expansion_->function()); }

private:
  DefaultFloatEnvironment environment_;
  std::shared_ptr<Expansion> expansion_;
  Declarer declarer_;
  Scope scope_;
};

} // namespace kiln::detail
