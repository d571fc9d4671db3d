// A clocked device, and a job with candidates that are as fast and as right as their names say.
#pragma once

#include "tests/runtime/tune/clocked_device.hpp"
#include "tests/support/errors.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/runtime/autotuner.hpp>

namespace kiln::test {

using Floats = std::vector<float>;
using Names = std::vector<std::string>;

/// Launches y = x + 1, for tensors of one axis and at most 32 elements, in a kernel that is named
/// after the candidate. One that ends in "idle" stores nothing, and in "short" skips an element.
inline void add_one(const Stream& stream, std::string_view candidate, const Tensor& x,
                    const Tensor& y) {
  const Kernel kernel{std::string(candidate), [](Scope& s, In<Number> from, Out<Number> to, Int n) {
                        const Int i = s.unit_pos();
                        s.if_(i < cast(n, index_type),
                              [&] { View(to)[{i}] = View(from)[{i}] + 1; });
                      }};
  const std::int64_t count = x.size() - (candidate.ends_with("short") ? 1 : 0);
  kernel.launch(stream, Grid(1, 32), x, y, candidate.ends_with("idle") ? 0 : count);
}

struct Clocked {
  explicit Clocked(const DeviceOptions& options = {.cache_dir = "", .autotune = true},
                   const Machine& given = {})
      : machine(std::make_shared<Machine>(given)), device(open_clocked(machine, options)) {}

  /// Has the tuner compute y = x + 1, and gives the kernel that did it.
  std::string run(const Autotuner& tuner, Tuning tuning = Tuning::IfSwitchedOn) const {
    return run(
        tuner,
        [&](const Stream& on, std::string_view candidate, std::span<const Tensor> outputs) {
          add_one(on, candidate, x, outputs[0]);
        },
        tuning);
  }

  std::string run(const Autotuner& tuner, const Autotuner::Launcher& launch,
                  Tuning tuning = Tuning::IfSwitchedOn) const {
    tuner.run(stream, key, {&y, 1}, launch, tuning);
    return machine->launches.back().kernel;
  }

  [[nodiscard]] std::vector<Trial> trials() const { return tuning_reports(device).at(0).trials; }

  [[nodiscard]] Names outcomes() const {
    Names names;
    for (const Trial& trial : trials()) {
      names.emplace_back(name_of(trial.outcome));
    }
    return names;
  }

  [[nodiscard]] std::int64_t launches_of(const std::string& kernel) const {
    return std::ranges::count(machine->launches, kernel, &Machine::Launch::kernel);
  }

  std::shared_ptr<Machine> machine;
  Device device;
  Stream stream = device.stream();
  Tensor x = stream.upload(Floats{1, 2, 3});
  Tensor y = stream.upload(Floats{77, 77, 77});
  TuningKey key{.dtypes = {f32}, .sizes = {3}, .layout = "dense"};
};

} // namespace kiln::test
