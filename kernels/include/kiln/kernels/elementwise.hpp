// A user's function of some values, as the operations that fuse one take it.
#pragma once

#include <kiln/frontend/constants.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>
#include <kiln/runtime/tensor.hpp>

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <variant>
#include <vector>

namespace kiln {

/// An operand of an Elementwise. A host number keeps its dtype, and is a run-time argument.
using TensorOrScalar = std::variant<Tensor, Scalar>;

/// It is given vectors of one size, and is refused unless it works on them lane by lane. An
/// operation expands it at each call to see what it computes, so it may capture anything, but each
/// value that it captures is a constant of the kernel: pass one that changes as an operand.
class KILN_API Elementwise {
public:
  /// The form for a function that is put together at run time.
  using Function = std::function<std::vector<Number>(Scope&, const std::vector<Number>&)>;

  /// From a `Function`, or from a function or a lambda with a handle for each operand, after an
  /// optional `Scope&`. It gives a handle, or a struct, a tuple or a vector of them.
  template <class F>
    requires(requires(F given) { std::function{given}; } || std::convertible_to<F, Function>)
  Elementwise(F function) {
    if constexpr (requires { adopt(std::function{function}); }) {
      adopt(std::function{std::move(function)});
    } else {
      function_ = std::move(function);
    }
  }

  /// Appends it to a kernel. Throws if it does not take these operands, or gives no result.
  [[nodiscard]] std::vector<Number> expand(Scope& s, const std::vector<Number>& operands) const;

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
  /// Of its parameters, if C++ knows them.
  std::optional<std::vector<Kind>> kinds_;
};

} // namespace kiln
