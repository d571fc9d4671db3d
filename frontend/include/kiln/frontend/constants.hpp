// Which C++ types can be a kernel's compile-time constants, and how their values become a key.
#pragma once

#include <kiln/frontend/fields.hpp>
#include <kiln/ir/target.hpp>
#include <kiln/runtime/dims.hpp>
#include <kiln/runtime/inline_vector.hpp>

#include <array>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

/// A floating-point parameter that is a compile-time constant: each value is a new variant.
/// A plain `float` does not compile, since it is more often a slip for `Float`.
template <std::floating_point T> struct Const {
  constexpr Const(T given) : value(given) {}
  T value;
};

namespace detail {

template <class T>
concept PlainConstant = std::integral<T> || std::is_enum_v<T> || std::same_as<T, Const<float>> ||
                        std::same_as<T, Const<double>> || std::same_as<T, Dim3>;

/// Types known to hold nothing but their elements. Any other range might hide more.
template <class T>
inline constexpr bool is_sequence =
    std::same_as<T, std::string> || std::same_as<T, std::string_view> || std::same_as<T, Dims>;
template <class T> inline constexpr bool is_sequence<std::vector<T>> = true;
template <class T, std::size_t N> inline constexpr bool is_sequence<std::array<T, N>> = true;
template <class T, std::size_t N> inline constexpr bool is_sequence<std::span<T, N>> = true;

template <class T> inline constexpr bool is_optional = false;
template <class T> inline constexpr bool is_optional<std::optional<T>> = true;

/// Adds a constant field by field, so that neither padding nor an address reaches the key.
template <class T> void add_constant(Key& key, const T& value) {
  if constexpr (PlainConstant<T>) {
    add_bytes(key, value);
  } else if constexpr (is_sequence<T>) {
    add_bytes(key, value.size());
    for (const auto& element : value) {
      add_constant(key, element);
    }
  } else if constexpr (is_optional<T>) {
    add_bytes(key, value.has_value());
    if (value) {
      add_constant(key, *value);
    }
  } else if constexpr (std::is_aggregate_v<T>) {
    visit_fields(value, [&](const auto&... fields) { (add_constant(key, fields), ...); });
  } else {
    static_assert(!std::floating_point<T>,
                  "write Float for a run-time argument, or Const<float> for a constant");
    static_assert(std::floating_point<T>,
                  "a kernel's parameter is a handle, an In, an Out, or a constant: an integer, "
                  "an enum, a string, or an aggregate of them; pass memory as a Tensor");
  }
}

} // namespace detail
} // namespace kiln
