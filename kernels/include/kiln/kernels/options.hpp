// An operation's table of options. The command's flags and the C API's names come from it.
#pragma once

#include <kiln/frontend/constants.hpp>
#include <kiln/frontend/trace.hpp>
#include <kiln/runtime/plan.hpp>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace kiln::ops {

/// Each names the C++ types that an option's field may have, as they are or in a `std::optional`.
enum class OptionType : std::uint8_t {
  Flag,     ///< `bool`
  Integer,  ///< `int` or `std::int64_t`
  Number,   ///< `double`
  Integers, ///< `Dims`
  DType,    ///< `StorageType`
  Word,     ///< An enum, with a word for each value
  Text,     ///< `std::string`
  Tensor,   ///< `Tensor`
  Tensors,  ///< `std::vector<Tensor>`, which gains an element each time the option is named
  Function, ///< `Elementwise`
};

/// Text stands for any type but a tensor, as in "2,1", "1e-5", "f16" or "relu". For a function,
/// it is that of a `.kir` file.
using OptionValue =
    std::variant<bool, std::int64_t, double, Dims, StorageType, std::string, Tensor, Elementwise>;

/// An option that is given by name.
struct NamedOption {
  std::string name;
  OptionValue value;
};

/// One row of a table.
struct KILN_API OptionInfo {
  /// In snake case. The command's flag has hyphens instead.
  std::string name;
  std::string summary;
  OptionType type{};
  /// For a `Word`, in the order of the enum's values.
  std::vector<std::string> words{};
  /// The range of an `Integer` or a `Number`, or of how many `Integers` there are.
  std::optional<double> least{};
  std::optional<double> most{};
  /// Puts a value that `convert` gave into the operation's struct of options.
  std::function<void(void* options, const OptionValue& value)> store{};
  /// What an `Integer` or a `Number` holds in that struct, if anything.
  std::function<std::optional<double>(const void* options)> number{};
  /// The same for a `Tensor`.
  std::function<std::optional<Tensor>(const void* options)> tensor{};
  /// Whether the operation writes to that tensor.
  bool is_updated = false;

  /// What it takes, for people: "a whole number".
  [[nodiscard]] std::string expected() const;
  /// The same value in the option's own type, and for a `Word`, its position. If there is none,
  /// throws with `label` as the option's name.
  [[nodiscard]] OptionValue convert(const OptionValue& value, std::string_view label) const;
};

} // namespace kiln::ops

namespace kiln::detail {

template <class T> constexpr ops::OptionType option_type() {
  constexpr std::array matches{std::same_as<T, bool>,
                               std::same_as<T, int> || std::same_as<T, std::int64_t>,
                               std::same_as<T, double>,
                               std::same_as<T, Dims>,
                               std::same_as<T, StorageType>,
                               std::is_enum_v<T>,
                               std::same_as<T, std::string>,
                               std::same_as<T, Tensor>,
                               std::same_as<T, std::vector<Tensor>>,
                               std::same_as<T, Elementwise>}; // In the enum's order.
  constexpr auto position = std::find(matches.begin(), matches.end(), true) - matches.begin();
  static_assert(position < std::ssize(matches),
                "an option's field has one of the types that OptionType lists");
  return static_cast<ops::OptionType>(position);
}

} // namespace kiln::detail

namespace kiln::ops {

/// A row that sets one field of `Options`, as in `{"eps", &NormOptions::eps, "What is added"}`.
template <class Options> struct Option : OptionInfo {
  template <class Field, class Owner>
  Option(std::string option_name, Field Owner::* field, std::string option_summary,
         std::vector<std::string> enum_words = {})
      : OptionInfo{.name = std::move(option_name),
                   .summary = std::move(option_summary),
                   .words = std::move(enum_words)} {
    if constexpr (detail::is_optional<Field>) {
      bind<typename Field::value_type>(field);
    } else {
      bind<Field>(field);
    }
  }

  /// The same option, for values in this range alone.
  [[nodiscard]] Option within(double low, double high = std::numeric_limits<double>::max()) const {
    Option limited = *this;
    limited.least = low;
    limited.most = high;
    return limited;
  }

  /// The same option, for a tensor that the operation also writes.
  [[nodiscard]] Option updated() const {
    Option written = *this;
    written.is_updated = true;
    return written;
  }

private:
  template <class T, class Member> void bind(Member field) {
    constexpr OptionType own_type = detail::option_type<T>();
    type = own_type;
    if constexpr (std::same_as<T, int>) {
      least = std::numeric_limits<int>::min();
      most = std::numeric_limits<int>::max();
    }
    if constexpr (own_type == OptionType::Integer || own_type == OptionType::Number) {
      number = [field](const void* options) {
        return std::optional<double>(static_cast<const Options*>(options)->*field);
      };
    }
    if constexpr (own_type == OptionType::Tensor) {
      tensor = [field](const void* options) {
        return std::optional<Tensor>(static_cast<const Options*>(options)->*field);
      };
    }
    store = [field](void* options, const OptionValue& value) {
      auto& place = static_cast<Options*>(options)->*field;
      if constexpr (own_type == OptionType::Tensors) {
        place.push_back(std::get<Tensor>(value));
      } else if constexpr (own_type == OptionType::Integer || own_type == OptionType::Word) {
        place = static_cast<T>(std::get<std::int64_t>(value));
      } else {
        place = std::get<T>(value);
      }
    };
  }
};

} // namespace kiln::ops

namespace kiln {

/// Adds all that a value holds to a key: numbers, enums, text, tensors, and aggregates, lists,
/// variants, optionals and pointers to structs of those. Any other type needs a member
/// `add_to(CallKey&)`.
template <class T> void add_to_key(CallKey& key, const T& value) {
  if constexpr (requires { value.add_to(key); }) {
    value.add_to(key);
  } else if constexpr (std::same_as<T, Tensor>) {
    key.add_tensor(value);
  } else if constexpr (std::same_as<T, Scalar>) {
    key.add_value(value.dtype());
    key.add_value(value.bits());
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    key.add_value(value);
  } else if constexpr (detail::is_sequence<T>) {
    key.add_value(static_cast<std::uint32_t>(value.size()));
    if constexpr (std::is_arithmetic_v<std::ranges::range_value_t<T>> &&
                  std::ranges::contiguous_range<T>) {
      key.add_values(std::span(std::ranges::data(value), std::ranges::size(value)));
    } else {
      for (const auto& element : value) {
        add_to_key(key, element);
      }
    }
  } else if constexpr (detail::is_optional<T> ||
                       (std::is_pointer_v<T> && std::is_class_v<std::remove_pointer_t<T>>)) {
    key.add_value(static_cast<bool>(value));
    if (value) {
      add_to_key(key, *value);
    }
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    key.add_value(static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& held) { add_to_key(key, held); }, value);
  } else {
    static_assert(std::is_aggregate_v<T>, "give this type a member add_to(CallKey&) const");
    detail::visit_fields(value, [&](const auto&... fields) { (add_to_key(key, fields), ...); });
  }
}

} // namespace kiln
