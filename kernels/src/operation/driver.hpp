// From one call of any operation to its plan.
#pragma once

#include <kiln/kernels/registry.hpp>

namespace kiln::detail {

/// What the copies of an Operation share.
class OperationState {
public:
  using MakeOptions =
      std::function<void(const std::function<void(void*)>&, const FusedArgs*, const UseOptions&)>;

  OperationState(ops::Definition<AnyOptions> given, std::vector<ops::OptionInfo> table,
                 MakeOptions make);
  /// For a Registration's bare function.
  OperationState(ops::Definition<AnyOptions> given, ops::Registration::Launcher function);

  static const OperationState& of(const ops::Operation& operation) { return *operation.state_; }

  /// Throws unless the strategy starts as one of `strategies` does.
  void check_strategy(std::string_view strategy) const;

  ops::Definition<AnyOptions> definition;
  std::vector<ops::OptionInfo> options;
  MakeOptions make_options;
  ops::Registration::Launcher launcher;
  std::vector<std::string> strategies;
  /// No other operation of the process has it, or ever will.
  std::uint64_t serial;
};

/// One call, whose plan the device does not remember.
class Driver {
public:
  /// The key has the call's tensors. With no outputs, the results become its last ones. Throws if
  /// the call is wrong.
  Driver(const OperationState& operation, const Stream& stream, const CallKey& key,
         std::span<const Tensor> operands, std::optional<std::span<const Tensor>> outputs,
         AnyOptions options, const ops::Overrides& overrides);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() = default;

  enum class Contests : std::uint8_t { Never, IfAsked };

  /// The forced strategy's plan. Or the first that fits and that the device has kernels for, of
  /// the winner's, the heuristic's and the general one.
  Plan choose(Contests contests);
  /// The same plan, followed by whatever else the stream's Preparation wants compiled.
  [[nodiscard]] Plan with_menus(const Plan& chosen) const;

  /// Whether a contest was asked for, and the stream could hold none.
  [[nodiscard]] bool has_put_off_tuning() const { return has_put_off_tuning_; }
  /// The chosen plan, for people.
  [[nodiscard]] std::string describe(const Plan& chosen) const;
  /// Runs the chosen strategy without a plan, so that the operations within it can tune.
  void run_unplanned(std::span<const Tensor> outputs) const;

private:
  using AnyCall = ops::Call<AnyOptions>;

  [[nodiscard]] AnyCall call(std::string_view strategy) const;
  /// Has the definition launch its kernels for other outputs.
  void launch_into(const Stream& stream, std::string_view strategy,
                   std::span<const Tensor> outputs) const;
  Plan plan_of(std::string_view strategy);
  std::string winner(Contests contests);
  void launch_menu(const Stream& stream, std::string_view strategy) const;
  void check_writes(const Plan& plan) const;

  const OperationState& operation_;
  const ops::Definition<AnyOptions>& definition_;
  const Stream& stream_;
  CallKey key_;
  std::span<const Tensor> operands_;
  std::vector<Tensor> results_;
  std::span<const Tensor> outputs_;
  bool are_outputs_given_;
  AnyOptions options_;
  ops::Overrides overrides_;
  mutable std::any analysis_;
  std::string chosen_;
  bool has_put_off_tuning_ = false;
};

} // namespace kiln::detail
