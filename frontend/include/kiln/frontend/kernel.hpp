// A C++ function as a kernel that can be launched.
#pragma once

#include <kiln/frontend/parameters.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/runtime/grid.hpp>
#include <kiln/runtime/stream.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace kiln {

/// What holds for every variant of a Kernel.
struct KernelOptions {
  /// Whether a launch skips an access that is out of range, and has the next wait throw. Without
  /// it, such an access is undefined, as in CUDA. The simulator always checks.
  bool checked = true;
  /// Whether `a * b + c` rounds twice, as it does in the simulator. Otherwise it may fuse.
  bool strict = false;
  /// Labels for dumps and errors, one for each parameter after the Scope. Any text will do.
  std::vector<std::string> parameter_names{};
  /// Reaching this many variants on one device gives a warning, and 0 never does. The default is
  /// more than every dtype at every vector size, so a constant probably changes with each call.
  int warn_at_variants = 256;
  /// A promise that a closure's captures never change what it computes. It is then expanded once
  /// for each variant, as a plain function is, and not at each launch. The simulator checks that.
  bool fixed = false;
  /// Whether it keeps at most 768 variants on a device, and makes the others again when they are
  /// needed. A closure that is not `fixed` always does.
  bool bounded = false;
};

/// A kernel whose parameters are known only at run time. `Kernel` is a typed shell over it. Its
/// copies share its variants, and it is thread-safe.
class KILN_API ErasedKernel {
public:
  /// Declares a parameter for each argument, in order, and then appends the body.
  using Expand = std::function<void(Declarer&)>;

  /// Unless the options say `fixed`, each launch expands the function. If they do, the arguments'
  /// types and constants must decide all that it appends.
  explicit ErasedKernel(std::string name, KernelOptions options = {});

  [[nodiscard]] const std::string& name() const;
  /// Queues the kernel. The first launch of each variant expands and compiles it.
  void launch(const Stream& stream, const Grid& grid, KernelArguments&& arguments,
              const Expand& expand, Location at = Location::current()) const;
  /// Makes ready the variant that such a launch would use, and launches nothing.
  CompiledKernel compile(const Device& device, const Grid& grid, KernelArguments&& arguments,
                         const Expand& expand, Location at = Location::current()) const;

private:
  class State;
  std::shared_ptr<State> state_;
};

namespace detail {

template <class P> using ParameterFor = Parameter<std::remove_cvref_t<P>>;

/// Whether a callable holds anything that could change between its calls.
template <class Function> constexpr bool has_state(const Function& /*function*/) {
  return !std::is_pointer_v<Function> && !std::is_empty_v<Function>;
}
template <class Signature> bool has_state(const std::function<Signature>& function) {
  return function.template target<Signature*>() == nullptr;
}

template <class Function> KernelOptions options_for(const Function& function, KernelOptions given) {
  given.fixed = given.fixed || !has_state(function);
  return given;
}

template <class Function> struct SignatureOf;
template <class Signature> struct SignatureOf<std::function<Signature>> {
  using Type = Signature;
};

} // namespace detail

/// `Kernel{"name", function}`, for a function or a lambda `void(Scope&, parameters...)`.
///
/// | Parameter                 | Argument                                              |
/// |---------------------------|-------------------------------------------------------|
/// | `In<H>`, `Out<H>`         | a Tensor                                              |
/// | `Float`, `Int`, ...       | a host number, which keeps its dtype, or a Scalar     |
/// | `std::optional` of those  | one of those, or `std::nullopt`                       |
/// | `Divisor`                 | a positive host integer                               |
/// | `std::vector` of those    | a list of those, whose length is part of the variant  |
/// | a struct with any of them | one argument for each field, in braces                |
/// | anything else             | a compile-time constant                               |
///
/// A plain function is expanded once for each variant, so it must not read mutable globals. A
/// closure is expanded at each launch, and what it computes then chooses the variant. A Kernel
/// owns its variants, and its copies share them: keep it around. It is thread-safe.
template <class Signature> class Kernel;

template <class... Parameters> class Kernel<void(Scope&, Parameters...)> {
public:
  template <std::invocable<Scope&, Parameters...> Function>
  Kernel(std::string name, Function function, KernelOptions options = {})
      : erased_(std::move(name), detail::options_for(function, std::move(options))),
        function_(std::move(function)) {}

  [[nodiscard]] const std::string& name() const { return erased_.name(); }

  /// Queues the kernel. The first launch of each variant expands and compiles it.
  void launch(const Stream& stream, const Grid& grid,
              const typename detail::ParameterFor<Parameters>::Argument&... arguments,
              Location at = Location::current()) const {
    KernelArguments collected;
    (detail::ParameterFor<Parameters>::collect(collected, arguments), ...);
    const auto expander = [&](Declarer& declarer) { expand(declarer, arguments...); };
    erased_.launch(stream, grid, std::move(collected), std::cref(expander), at);
  }

  /// Makes ready the variant that such a launch would use, and launches nothing.
  CompiledKernel compile(const Device& device, const Grid& grid,
                         const typename detail::ParameterFor<Parameters>::Argument&... arguments,
                         Location at = Location::current()) const {
    KernelArguments collected;
    (detail::ParameterFor<Parameters>::collect(collected, arguments), ...);
    const auto expander = [&](Declarer& declarer) { expand(declarer, arguments...); };
    return erased_.compile(device, grid, std::move(collected), std::cref(expander), at);
  }

private:
  void expand(Declarer& declarer,
              const typename detail::ParameterFor<Parameters>::Argument&... arguments) const {
    Scope scope(declarer.builder());
    // Braces evaluate from left to right, which a call's parentheses do not.
    std::tuple<std::remove_cvref_t<Parameters>...> declared{
        detail::ParameterFor<Parameters>::declare(declarer, arguments)...};
    std::apply([&](auto&... parameters) { function_(scope, parameters...); }, declared);
  }

  ErasedKernel erased_;
  std::function<void(Scope&, Parameters...)> function_;
};

template <class Function>
Kernel(std::string, Function function, KernelOptions = {})
    -> Kernel<typename detail::SignatureOf<decltype(std::function{function})>::Type>;

} // namespace kiln
