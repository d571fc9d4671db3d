// An operation as one value: its options, its results, its plans and its menu. One driver gives
// every operation its checks, its tuning, its fallback in a bundle and its cache of plans.
#pragma once

#include <kiln/kernels/options.hpp>
#include <kiln/runtime/autotuner.hpp>

#include <any>
#include <memory>
#include <span>
#include <string_view>

namespace kiln {
struct FusedArgs;
} // namespace kiln

namespace kiln::ops {

/// The strategies that every operation has.
inline constexpr std::string_view heuristic = "heuristic"; ///< Its planner's own choice.
inline constexpr std::string_view autotune = "autotune";   ///< The fastest, by a contest.
inline constexpr std::string_view general = "general";     ///< Kernels that serve every layout.

/// What a caller decides in the planner's place.
struct Overrides {
  /// One that the operation lists. Empty for a stored winner, or else the heuristic.
  std::string_view strategy{};
  /// That of the kernels' loads.
  std::optional<int> vector_size{};
};

/// Which functions of a `FusedArgs` an operation takes. The inputs of a `read` stand in for the
/// first operand.
struct Fusion {
  bool reads = false;
  bool writes = false;
};

/// The overrides with the options, for a caller that knows them only by name.
struct Choices {
  std::string strategy{};
  std::optional<int> vector_size{};
  std::vector<NamedOption> options{};
  /// The functions to fuse, if any. They must outlive the call.
  const FusedArgs* fused = nullptr;
};

/// What an operation's functions are told, besides its options.
struct KILN_API CallInfo {
  std::string_view operation;
  const Target& target;
  std::span<const Tensor> operands;
  /// The caller's, or else what `infer` gave. `infer` itself may see none.
  std::span<const Tensor> outputs;
  bool are_outputs_given;
  /// `heuristic`, `general`, or one of the operation's own.
  std::string_view strategy;
  std::optional<int> vector_size;
  /// What `once` has made.
  std::any& analysis;

  /// Throws unless there is one output.
  [[nodiscard]] const Tensor& output() const;

  /// A `T` from these arguments, which the functions of one call share. The first use makes it.
  template <class T, class... Arguments> const T& once(const Arguments&... arguments) const {
    if (!analysis.has_value()) {
      analysis = std::make_shared<const T>(arguments...);
    }
    return *std::any_cast<const std::shared_ptr<const T>&>(analysis);
  }
};

template <class Options> struct Call : CallInfo {
  const Options& options;
};

/// Which tuner chooses a call's strategy, and among which problems it shares the winner.
struct TuningProblem {
  /// Its first candidate is `heuristic`.
  Autotuner tuner;
  TuningKey key;
};

/// For both `operands` and `optional_operands`, if there is no limit.
inline constexpr std::size_t any_number = 1 << 16;

/// For an operation that has none.
struct NoOptions {};

/// The functions run only when the device remembers no plan for a call. So they must depend on
/// nothing but the call, and on an address only through its alignment and its distance from others.
template <class Options> struct Definition {
  std::string name;
  /// What it computes, in one line.
  std::string summary{};
  std::size_t operands = 1;
  /// How many of the last operands may be left out.
  std::size_t optional_operands = 0;
  /// The most results that `infer` gives, for a framework that must know before any call.
  std::size_t results = 1;
  /// The fields that can be set by name.
  std::vector<Option<Options>> options{};
  /// Its own. If one has knobs after a comma or a colon, they are examples, and `plan` reads them.
  std::vector<std::string> strategies{};

  /// Gives a placeholder for each result. Throws if the operands or the options are wrong.
  std::function<std::vector<Tensor>(const Call<Options>&)> infer{};
  /// Launches the kernels on a planning stream. Throws `InvalidArgument` if the strategy does not
  /// fit the call.
  std::function<void(const Stream&, const Call<Options>&)> plan{};

  /// Takes the place of `infer` for given outputs, and throws if the call is wrong. By default,
  /// they must have the results' dtypes and shapes, and overlap nothing.
  std::function<void(const Call<Options>&)> check{};
  /// Launches, on any tensors, each kernel that the call's strategy takes for any size. That is
  /// `heuristic` or `general`. By default, it plans the call under each strategy that fits.
  std::function<void(const Stream&, const Call<Options>&)> menu{};
  /// By default, the strategies compete, for each set of dtypes and size of the first operand.
  std::function<TuningProblem(const Call<Options>&)> tuning{};
  /// The plan in one line for people. By default, the strategy and the kernels' names.
  std::function<std::string(const Call<Options>&)> describe{};
  /// The functions that `Choices` may have, and what puts them into the options.
  Fusion fusion{};
  std::function<void(Options&, const FusedArgs&)> fuse{};
};

} // namespace kiln::ops

namespace kiln::detail {

class OperationState;
/// A definition's functions get a pointer to its options.
using AnyOptions = const void*;
using UseOptions = std::function<void(AnyOptions)>;

} // namespace kiln::detail

namespace kiln::ops {

/// Any operation, with its options given by name. Its copies are the same operation, and it is
/// thread-safe. A repeated call takes its plan from the device, and allocates nothing on the host
/// if its outputs are given.
class KILN_API Operation {
public:
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::string& summary() const;
  /// The most that it takes.
  [[nodiscard]] std::size_t operand_count() const;
  /// How many of the last may be left out.
  [[nodiscard]] std::size_t optional_operands() const;
  /// The most that it gives with no fused function.
  [[nodiscard]] std::size_t result_count() const;
  [[nodiscard]] const std::vector<OptionInfo>& options() const;
  /// Those that every operation has, and then its own.
  [[nodiscard]] const std::vector<std::string>& strategies() const;

  [[nodiscard]] Fusion fusion() const;
  /// Throws unless it takes so many.
  void check_operand_count(std::size_t count) const;

  /// A placeholder for each result. The operands may be placeholders too.
  [[nodiscard]] std::vector<Tensor> infer(std::span<const Tensor> operands,
                                          const Choices& choices = {}) const;
  /// What it would launch without tuning first. The plan's arguments are the operands, the tensors
  /// among the options, and the results.
  [[nodiscard]] Plan plan(const Device& device, std::span<const Tensor> operands,
                          const Choices& choices = {}) const;
  /// That plan in one line for people.
  [[nodiscard]] std::string describe(const Device& device, std::span<const Tensor> operands,
                                     const Choices& choices = {}) const;

  /// Queues it, and gives its new results.
  [[nodiscard]] std::vector<Tensor> run_all(const Stream& stream, std::span<const Tensor> operands,
                                            const Choices& choices = {}) const;
  /// The same, and throws unless there is one result.
  [[nodiscard]] Tensor run(const Stream& stream, std::span<const Tensor> operands,
                           const Choices& choices = {}) const;
  /// Queues it, with an output for each result.
  void run_into(const Stream& stream, std::span<const Tensor> operands,
                std::span<const Tensor> outputs, const Choices& choices = {}) const;

protected:
  /// Makes default options, has `store` change them, adds any functions, and gives them to `use`.
  using MakeOptions = std::function<void(const std::function<void(void*)>& store,
                                         const FusedArgs* fused, const detail::UseOptions& use)>;

  Operation(Definition<detail::AnyOptions> definition, std::vector<OptionInfo> options,
            MakeOptions make_options);

  /// The key has the operands and the options. With no outputs, it gives new ones.
  std::vector<Tensor> launch(const Stream& stream, CallKey& key, std::span<const Tensor> operands,
                             std::optional<std::span<const Tensor>> outputs,
                             detail::AnyOptions options, const Overrides& overrides) const;

private:
  friend class Registration;
  friend class detail::OperationState;
  explicit Operation(std::shared_ptr<const detail::OperationState> state);

  std::shared_ptr<const detail::OperationState> state_;
};

/// An operation whose C++ callers give their options in a struct. Each of its fields is part of a
/// call's key, as `add_to_key` describes.
template <class Options = NoOptions> class TypedOperation : public Operation {
public:
  explicit TypedOperation(const Definition<Options>& definition)
      : Operation(
            {.name = definition.name,
             .summary = definition.summary,
             .operands = definition.operands,
             .optional_operands = definition.optional_operands,
             .results = definition.results,
             .strategies = definition.strategies,
             .infer = erased(definition.infer),
             .plan = erased(definition.plan),
             .check = erased(definition.check),
             .menu = erased(definition.menu),
             .tuning = erased(definition.tuning),
             .describe = erased(definition.describe),
             .fusion = definition.fusion},
            {definition.options.begin(), definition.options.end()},
            [fuse = definition.fuse](const auto& store, const FusedArgs* fused, const auto& use) {
              Options options{};
              store(&options);
              if (fused != nullptr) {
                fuse(options, *fused);
              }
              use(&options);
            }) {}

  /// Queues it, and gives its new results.
  [[nodiscard]] std::vector<Tensor> operator()(const Stream& stream,
                                               std::span<const Tensor> operands,
                                               const Options& options,
                                               const Overrides& overrides = {}) const {
    return call(stream, operands, std::nullopt, options, overrides);
  }

  /// Queues it, with an output for each result.
  void into(const Stream& stream, std::span<const Tensor> operands, std::span<const Tensor> outputs,
            const Options& options, const Overrides& overrides = {}) const {
    call(stream, operands, outputs, options, overrides);
  }

private:
  using AnyCall = Call<detail::AnyOptions>;

  static Call<Options> typed(const AnyCall& any) {
    return {{any}, *static_cast<const Options*>(any.options)};
  }

  template <class Result>
  static std::function<Result(const AnyCall&)>
  erased(const std::function<Result(const Call<Options>&)>& function) {
    if (!function) {
      return nullptr;
    }
    return [function](const AnyCall& any) { return function(typed(any)); };
  }

  static std::function<void(const Stream&, const AnyCall&)>
  erased(const std::function<void(const Stream&, const Call<Options>&)>& function) {
    if (!function) {
      return nullptr;
    }
    return [function](const Stream& stream, const AnyCall& any) { function(stream, typed(any)); };
  }

  std::vector<Tensor> call(const Stream& stream, std::span<const Tensor> operands,
                           std::optional<std::span<const Tensor>> outputs, const Options& options,
                           const Overrides& overrides) const {
    CallKey key;
    add_to_key(key, operands);
    add_to_key(key, options);
    return launch(stream, key, operands, outputs, &options, overrides);
  }
};

/// Whether an output may be the very same view as an input.
enum class InPlace : std::uint8_t { Refused, Allowed };

/// Throws if an output may share an element with an input, with another output or with itself.
KILN_API void check_overlap(std::string_view operation, std::span<const Tensor> inputs,
                            std::span<const Tensor> outputs, InPlace in_place);

/// Throws unless there is an output for each result, with its dtype and its shape.
KILN_API void check_like_results(std::string_view operation, std::span<const Tensor> results,
                                 std::span<const Tensor> outputs);

} // namespace kiln::ops
