// Structs of handles: aggregates such as `struct Best { Float value; Int index; }`, which planes
// and cubes exchange and combine as one value.
#pragma once

#include <kiln/frontend/fields.hpp>
#include <kiln/frontend/var.hpp>

#include <functional>
#include <vector>

namespace kiln {
namespace detail {

template <class T> inline constexpr bool is_handle = false;
template <Kind K> inline constexpr bool is_handle<Handle<K>> = true;

template <class T> inline constexpr bool is_handle_list = false;
template <class H>
inline constexpr bool is_handle_list<std::vector<H>> = is_handle<H> || std::same_as<H, ir::Value>;

template <class T> constexpr bool holds_only_handles() {
  if constexpr (std::is_aggregate_v<T> && !std::is_empty_v<T>) {
    return
        []<class... F>(TypeList<F...>) { return (holds_only_handles<F>() && ...); }(FieldsOf<T>{});
  } else {
    return is_handle<T>;
  }
}

} // namespace detail

/// An aggregate whose fields are handles, or such aggregates. Or a `std::vector` of handles, for a
/// struct whose fields are counted at run time.
template <class T>
concept HandleStruct = detail::is_handle_list<std::remove_cvref_t<T>> ||
                       (std::is_aggregate_v<std::remove_cvref_t<T>> &&
                        detail::holds_only_handles<std::remove_cvref_t<T>>());

/// An expression, or a struct of handles.
template <class T>
concept Exchangeable = Expression<T> || HandleStruct<T>;

namespace detail {

/// The handles of a value, in order.
using Fields = std::vector<ir::Value>;

/// Joins a value with one that comes after it.
using Combine = std::function<Fields(const Fields&, const Fields&)>;

/// Reads an expression now. A struct is a value already.
template <Exchangeable T> auto held(T&& x, Location at) {
  if constexpr (Expression<T>) {
    return HandleFor<T>(std::forward<T>(x).expand_read(at));
  } else {
    return std::remove_cvref_t<T>(x);
  }
}

template <class T> using Held = decltype(held(std::declval<T>(), {}));

template <class T> void add_fields(Fields& fields, const T& value) {
  if constexpr (is_handle<T>) {
    fields.push_back(value.value());
  } else if constexpr (is_handle_list<T>) {
    for (const auto& field : value) {
      fields.push_back(Number(field).value());
    }
  } else {
    visit_fields(value, [&](const auto&... parts) { (add_fields(fields, parts), ...); });
  }
}

template <Exchangeable T> Fields flatten(T&& x, Location at) {
  Fields fields;
  add_fields(fields, held(std::forward<T>(x), at));
  return fields;
}

template <class T> T take_fields(const ir::Value*& next) {
  if constexpr (is_handle<T>) {
    return T(*next++);
  } else {
    return [&]<class... F>(TypeList<F...>) { return T{take_fields<F>(next)...}; }(FieldsOf<T>{});
  }
}

/// The inverse of `flatten`.
template <class T> Held<T> unflatten(const Fields& fields) {
  if constexpr (is_handle_list<Held<T>>) {
    return Held<T>(fields.begin(), fields.end());
  } else {
    const ir::Value* next = fields.data();
    return take_fields<Held<T>>(next);
  }
}

template <class T, class Function> Combine erase_combine(const Function& combine, Location at) {
  return [&combine, at](const Fields& earlier, const Fields& later) {
    return flatten(Held<T>(combine(unflatten<T>(earlier), unflatten<T>(later))), at);
  };
}

KILN_API Fields expand_select(const Term& condition, const Fields& a, const Fields& b);

} // namespace detail

/// `select`, field by field.
template <HandleStruct T> T select(Operand<Kind::Bool> condition, const T& a, const T& b) {
  const Location at = condition.location();
  return detail::unflatten<T>(
      detail::expand_select(condition, detail::flatten(a, at), detail::flatten(b, at)));
}

/// A `Var` for each field of a handle or a struct of handles.
template <class T> class StructVar {
public:
  explicit StructVar(const T& initial, Location at = Location::current()) {
    for (const ir::Value& field : detail::flatten(initial, at)) {
      fields_.emplace_back(Number(field), at);
    }
  }

  [[nodiscard]] T get(Location at = Location::current()) const {
    detail::Fields fields;
    for (const Var<Number>& field : fields_) {
      fields.push_back(field.expand_read(at));
    }
    return detail::unflatten<T>(fields);
  }

  void set(const T& value, Location at = Location::current()) {
    for (std::size_t i = 0; const ir::Value& field : detail::flatten(value, at)) {
      fields_.at(i++) = Operand<Number::kind>(Number(field), at);
    }
  }

private:
  std::deque<Var<Number>> fields_;
};

/// An associative function, and the value that it leaves every other unchanged with.
template <class T> struct Monoid {
  T identity;
  std::function<T(const T& earlier, const T& later)> combine;
};

} // namespace kiln
