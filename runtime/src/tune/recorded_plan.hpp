// A candidate's plan, with temporary memory of its own. Its kernels can be compiled on other
// threads, two candidates can be told to be the same, and the work can be run on other memory.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/plan.hpp>

namespace kiln::detail {

class RecordedPlan {
public:
  /// Gives the tensor to use in the place of one.
  using Substitute = std::function<Tensor(const Tensor&)>;

  /// A tensor that was there before the work, and what one kernel does with it.
  struct Use {
    Tensor tensor;
    bool reads;
    bool writes;
  };

  /// Records what `work` queues on the stream that it is given. The plan will run on `stream`.
  RecordedPlan(const Stream& stream, const Plan::Work& work);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::vector<Program*> programs() const;
  [[nodiscard]] std::vector<Use> uses() const;
  /// Whether a float's value may reach a subscript, a branch, a loop or an assertion.
  [[nodiscard]] bool is_steered_by_floats() const;

  void play(const Substitute& substitute = std::identity{}) const;

private:
  Stream stream_;
  Plan plan_;
  /// All its calls share these, since they run in turn.
  Tensor temporaries_;
  Tensor scratch_;
};

} // namespace kiln::detail
