// Where an operation's random numbers come from: a seed, or a state on the device.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/common/library_kernel.hpp"

#include <kiln/kernels/random.hpp>

namespace kiln::detail {

/// A kernel's parameter.
struct Randomness {
  Int given_seed;
  std::optional<In<Int>> state;

  [[nodiscard]] Int seed() const { return state ? Int(View(*state)[{0}]) : given_seed; }
  [[nodiscard]] Int counter() const { return state ? Int(View(*state)[{1}]) : given_seed & 0; }
};

/// Throws if the options are wrong.
void check_randomness(std::string_view operation, const ops::RandomOptions& options);
/// Calls `launch`, and then advances any state.
void with_randomness(const Stream& stream, const ops::RandomOptions& options,
                     llvm::function_ref<void(const Parameter<Randomness>::Argument&)> launch);

/// The rows for `seed` and `state` in an operation's table of options.
template <class Options> ops::Option<Options> seed_option() {
  return {"seed", &Options::seed, "What the random numbers follow from (0)"};
}
template <class Options> ops::Option<Options> state_option() {
  return ops::Option<Options>{
      "state", &Options::state,
      "In place of a seed, two i64: a seed, and a counter that each call advances"}
      .updated();
}

} // namespace kiln::detail
