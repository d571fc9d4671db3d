// What the elementwise operations share: their kernels, their tuner, and a call's way to its plan.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/map/map_kernels.hpp"

namespace kiln::detail {

/// What one call computes.
struct MapProblem {
  std::vector<TensorOrScalar> operands;
  /// Gives the function for vectors of some size.
  std::function<KeyedFunction(int lanes)> function;
  /// What tells it from the mapper's other functions in a tuning key.
  std::uint64_t function_hash = 0;
};

/// It must outlive the operations that it completes.
class Mapper {
public:
  /// Its kernels and its tuner have this name.
  explicit Mapper(const std::string& name);

  /// Adds the strategies, and all the functions but `infer` and `check`.
  template <class Options, class Problem>
  [[nodiscard]] ops::TypedOperation<Options> complete(ops::Definition<Options> definition,
                                                      Problem problem_of) const {
    using Call = ops::Call<Options>;
    definition.strategies = {"flat", "flat,unroll=4,units=128", "tiles",
                             "tiles,rows=32,columns=128,units=512"};
    definition.plan = [=, this](const Stream& stream, const Call& call) {
      plan(stream, call, problem_of(call));
    };
    definition.menu = [=, this](const Stream& stream, const Call& call) {
      menu(stream, call, problem_of(call));
    };
    definition.tuning = [=, this](const Call& call) { return tuning(call, problem_of(call)); };
    definition.describe = [=](const Call& call) { return describe(call, problem_of(call)); };
    return ops::TypedOperation<Options>(definition);
  }

private:
  void launch(const Stream& stream, const ops::CallInfo& call, const MapProblem& problem,
              const BroadcastLayout& layout, std::string_view strategy) const;
  void plan(const Stream& stream, const ops::CallInfo& call, const MapProblem& problem) const;
  void menu(const Stream& stream, const ops::CallInfo& call, const MapProblem& problem) const;
  [[nodiscard]] ops::TuningProblem tuning(const ops::CallInfo& call,
                                          const MapProblem& problem) const;
  static std::string describe(const ops::CallInfo& call, const MapProblem& problem);

  MapKernels kernels_;
  Autotuner tuner_;
};

} // namespace kiln::detail
