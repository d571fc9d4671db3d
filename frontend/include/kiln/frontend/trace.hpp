// A user's function of some values: as C++ that runs at each use, or traced once into IR.
#pragma once

#include <kiln/frontend/constants.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>
#include <kiln/runtime/plan.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

namespace kiln {

/// Equal for two pieces of code only if they give a kernel the same instructions, name and
/// strictness. C++ lines are no part of it.
using Fingerprint = std::array<std::uint64_t, 2>;

/// What a function gives to any kernel that it becomes part of.
struct FunctionOptions {
  /// A suffix for the kernel's name in dumps, profiles and faults, as in "map_swish".
  std::string name{};
  /// Whether `a * b + c` rounds twice, in that whole kernel.
  bool strict = false;
  /// Unless it is empty, a promise that lambdas with this key compute the same. An operation then
  /// uses its last plan for the key again, and does not call the lambda.
  std::string key{};
};

/// A function in IR, which `trace` makes. It never changes, its copies share it, and it is
/// thread-safe.
class KILN_API TracedFunction {
public:
  /// From `.kir` text that holds a `function`. Errors and faults name `file` and a line of it.
  static TracedFunction parse(std::string_view text, std::string_view file = "function.kir");
  /// As `.kir` text.
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] bool is_strict() const;
  [[nodiscard]] const std::vector<StorageType>& operand_dtypes() const;
  [[nodiscard]] const std::vector<StorageType>& result_dtypes() const;
  /// The lanes of its operands and results. With 1, it can be called on vectors of any size.
  [[nodiscard]] int vector_size() const;
  /// A hash of the instructions, the name and the strictness, computed once when the function is
  /// made.
  [[nodiscard]] const Fingerprint& fingerprint() const;

  struct State;
  /// For Kiln's own use.
  explicit TracedFunction(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return *state_; }

private:
  std::shared_ptr<const State> state_;
};

/// A function as the operations that fuse one take it. It is given vectors of one size, and is
/// refused unless it works on them lane by lane.
///
/// An operation expands a lambda at each call to see what it computes, so it may capture anything,
/// but each value that it captures is a constant of the kernel: pass one that changes as an
/// operand.
class KILN_API Elementwise {
public:
  /// The form for a function that is put together at run time.
  using Function = std::function<std::vector<Number>(Scope&, const std::vector<Number>&)>;

  /// From a `Function`, or from a function or a lambda with a handle for each operand, after an
  /// optional `Scope&`. It gives a handle, or a struct, a tuple or a vector of them.
  template <class F>
    requires(requires(F given) { std::function{given}; } || std::convertible_to<F, Function>)
  Elementwise(F function, FunctionOptions options = {}) : options_(std::move(options)) {
    if constexpr (requires { adopt(std::function{function}); }) {
      adopt(std::function{std::move(function)});
    } else {
      function_ = std::move(function);
    }
  }
  /// Neither this nor a copy of it allocates.
  Elementwise(TracedFunction function) : kept_(std::move(function)) {}

  /// The traced function that it was made from, or null.
  [[nodiscard]] const TracedFunction* kept() const { return kept_ ? &*kept_ : nullptr; }
  /// What a lambda computes is known only once it has run, so no plan with one is used again,
  /// unless it has a key.
  void add_to(CallKey& key) const;

  /// Appends it to a kernel, with its checks even if that is unchecked. Throws if it does not take
  /// these operands, or gives no result.
  [[nodiscard]] std::vector<Number> expand(Scope& s, const std::vector<Number>& operands) const;

  /// What it computes from vectors of these dtypes and `lanes`, for an operation that fuses it: the
  /// kept function, or a new trace. Throws unless it works on each element alone.
  [[nodiscard]] TracedFunction trace_lanes(std::span<const StorageType> dtypes, int lanes,
                                           const Target& target) const;

private:
  template <class Result, class... Handles>
    requires(detail::is_handle<std::remove_cvref_t<Handles>> && ...)
  void adopt(std::function<Result(Handles...)> typed) {
    adopt(std::function{[typed = std::move(typed)](Scope& /*s*/, Handles... handles) {
      return typed(handles...);
    }});
  }

  template <class Result, class... Handles>
    requires(detail::is_handle<std::remove_cvref_t<Handles>> && ...)
  void adopt(std::function<Result(Scope&, Handles...)> typed) {
    kinds_ = std::vector<Kind>{detail::kind_in<Handles>...};
    function_ = [typed = std::move(typed)](Scope& s, const std::vector<Number>& operands) {
      std::vector<Number> results;
      [&]<std::size_t... I>(std::index_sequence<I...>) {
        add_results(results, typed(s, operands[I].template as<std::remove_cvref_t<Handles>>()...));
      }(std::index_sequence_for<Handles...>{});
      return results;
    };
  }

  template <class T> static void add_results(std::vector<Number>& results, const T& given) {
    const auto add_each = [&](const auto&... parts) { (add_results(results, parts), ...); };
    if constexpr (Expression<const T&>) {
      results.emplace_back(given);
    } else if constexpr (detail::is_sequence<T>) {
      std::ranges::for_each(given, add_each);
    } else if constexpr (std::is_aggregate_v<T>) {
      detail::visit_fields(given, add_each);
    } else {
      std::apply(add_each, given);
    }
  }

  Function function_;
  /// The kinds of the parameters, if C++ knows them.
  std::optional<std::vector<Kind>> kinds_;
  FunctionOptions options_;
  std::optional<TracedFunction> kept_;
};

/// Runs `function` once, on scalars of these dtypes, and keeps the instructions that it appends.
/// It sees `target` as `s.target()`, whatever device it later runs on.
[[nodiscard]] KILN_API TracedFunction trace(const Elementwise& function,
                                            const std::vector<StorageType>& dtypes,
                                            const FunctionOptions& options = {},
                                            const Target& target = Target::named("sm_90a"));

/// Appends a traced function to a kernel, and gives its results. The operands are scalars, or
/// vectors of one size, to each of whose lanes it applies.
KILN_API std::vector<Number> inline_call(Scope& s, const TracedFunction& function,
                                         const std::vector<Number>& operands,
                                         Location at = Location::current());

} // namespace kiln
