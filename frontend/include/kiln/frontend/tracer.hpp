// An expansion that is never compiled, for code that `trace` cannot take, such as hooks that read
// tensors. It shows what that code computes, which its type or its address cannot tell.
#pragma once

#include <kiln/frontend/parameters.hpp>
#include <kiln/frontend/trace.hpp>

namespace kiln {

/// A tracer belongs to the thread that makes it. It has no cube, so asking for the size of one
/// throws.
class KILN_API Tracer {
public:
  /// `name` is the kernel's, for errors.
  Tracer(const Target& target, std::string_view name);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Parameters come before anything else.
  [[nodiscard]] Declarer& declarer();
  [[nodiscard]] Scope& scope();

  /// A value about which nothing is known.
  [[nodiscard]] Number unknown(StorageType dtype, int lanes = 1) const;
  /// Makes it part of the fingerprint that this value is a result.
  void keep(const Number& result) const;

  /// The number that an integer has in a launch with these arguments, which are those that were
  /// declared. Nothing if it does not follow from constants, scalar arguments and facts about
  /// tensors, by arithmetic alone.
  [[nodiscard]] std::optional<std::int64_t> evaluate(const Int& value,
                                                     const KernelArguments& arguments) const;

  /// A hash of everything that has been traced so far.
  [[nodiscard]] Fingerprint fingerprint() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace kiln
