// A kernel of its own advances a state, since each cube of the one before reads it.
#include "kernels/src/common/randomness.hpp"

#include "kernels/src/common/throw_error.hpp"

namespace kiln::detail {

void check_randomness(std::string_view operation, const ops::RandomOptions& options) {
  const auto& [seed, state] = options;
  if (seed && state) {
    throw_error(ErrorKind::InvalidArgument, "{} takes a seed or a state, and not both", operation);
  }
  if (state &&
      (state->dtype() != i64 || state->shape() != Dims{2} || may_repeat_elements(*state))) {
    throw_error(ErrorKind::InvalidArgument, "{} takes a state of i64 [2], and not {}", operation,
                describe(*state));
  }
}

void with_randomness(const Stream& stream, const ops::RandomOptions& options,
                     llvm::function_ref<void(const Parameter<Randomness>::Argument&)> launch) {
  static const Kernel advance{"advance_state",
                              [](Scope& /*s*/, Out<Int> state) {
                                View(state)[{1}] = wrapping_add(Int(View(state)[{1}]), 1);
                              },
                              library_options({"state"})};
  launch({options.seed.value_or(0), options.state});
  if (options.state) {
    advance.launch(stream, Grid(1, 1), *options.state);
  }
}

} // namespace kiln::detail
