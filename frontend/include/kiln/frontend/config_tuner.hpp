// Tunes a kernel over a list of configurations, such as its tile sizes and stages.
#pragma once

#include <kiln/frontend/fields.hpp>
#include <kiln/runtime/autotuner.hpp>

#include <algorithm>

namespace kiln {
namespace detail {

/// "128", or for a struct "{128, 256, 4}".
template <class T> std::string name_config(const T& value) {
  if constexpr (std::is_aggregate_v<T>) {
    std::string text;
    visit_fields(value, [&](const auto&... fields) {
      ((text += (text.empty() ? "" : ", ") + name_config(fields)), ...);
    });
    return '{' + text + '}';
  } else {
    static_assert(std::integral<T> || std::is_enum_v<T>,
                  "a configuration is an integer, a bool, an enum, or a struct of them");
    return std::to_string(static_cast<std::int64_t>(value));
  }
}

} // namespace detail

/// An `Autotuner` whose candidates are values that a kernel can take as a constant: integers,
/// bools, enums, or structs of them. The first fits every problem. Tuning skips any other that
/// throws.
template <class Config> class ConfigTuner {
public:
  ConfigTuner(std::string operation, std::vector<Config> configs, AutotunerOptions options = {})
      : configs_(std::move(configs)),
        tuner_(std::move(operation), names_of(configs_), std::move(options)) {}

  /// As `Autotuner::run`, with `launch(stream, config, outputs)`.
  template <class Launcher>
  void run(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
           const Launcher& launch, Tuning tuning = Tuning::IfSwitchedOn) const {
    const auto launch_named = [&](const Stream& on, std::string_view name,
                                  std::span<const Tensor> to) { launch(on, named(name), to); };
    tuner_.run(stream, key, outputs, launch_named, tuning);
  }

  /// The stored winner, or else the first. It never tunes.
  [[nodiscard]] const Config& choice(const Device& device, const TuningKey& key) const {
    return named(tuner_.choice(device, key));
  }

private:
  static std::vector<std::string> names_of(const std::vector<Config>& configs) {
    std::vector<std::string> names(configs.size());
    std::ranges::transform(configs, names.begin(), detail::name_config<Config>);
    return names;
  }

  [[nodiscard]] const Config& named(std::string_view name) const {
    const std::vector<std::string>& names = tuner_.candidates();
    return configs_[std::ranges::find(names, name) - names.begin()];
  }

  std::vector<Config> configs_;
  Autotuner tuner_;
};

} // namespace kiln
