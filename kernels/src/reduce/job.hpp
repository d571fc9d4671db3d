// One job in a kernel: its partial results, and its way to its data, which is through the hooks.
#pragma once

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/reduce/problem.hpp"
#include "kernels/src/reduce/steps.hpp"

#include <kiln/frontend/team.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

/// A reduction's steps, applied to each of a job's outputs in turn. Their partial results make one
/// list of fields.
class JobSteps {
public:
  JobSteps(Scope& s, const CompleteSteps& steps, const ReduceDType& dtype, int width);

  [[nodiscard]] const Fields& identity() const { return identity_; }
  [[nodiscard]] Monoid<Fields> monoid() const;
  /// Joins the partial results of a whole job, or of one output, in pairs.
  [[nodiscard]] Fields combine(std::span<const Fields> partials) const;
  /// One output's partial result for all of a vector's lanes. `position` is the first one's.
  [[nodiscard]] Fields along(const Number& vector, const Int& position) const;
  /// One output's for each lane, in order.
  [[nodiscard]] Fields across(const Number& vector, const Int& position) const;
  [[nodiscard]] bool prepares_batches() const { return static_cast<bool>(steps_.prepare_batch); }
  /// One output's partial result for its elements in a batch, if `prepares_batches`.
  [[nodiscard]] Fields of_batch(std::span<const BatchElement> elements) const {
    return steps_.prepare_batch(elements);
  }
  /// Each output's result.
  [[nodiscard]] std::vector<Number> finish(const Fields& total, const Int& count) const;

private:
  [[nodiscard]] Fields of_output(const Fields& partials, std::size_t first) const;

  const CompleteSteps& steps_;
  Fields identity_;
  /// Of one output.
  std::size_t fields_ = 0;
};

/// The partial results of a job so far, which start as the identity.
class RunningTotal : public Cascade<Fields> {
public:
  RunningTotal(const Scope& s, const JobSteps& steps, int levels)
      : Cascade(s, steps.monoid(), levels), steps_(steps) {}

  [[nodiscard]] const JobSteps& steps() const { return steps_; }

private:
  const JobSteps& steps_;
};

/// What the kernel knows of its problem at compile time.
struct JobForm {
  ReduceDType dtype;
  ReduceAxes axes;
  bool is_across;
  int width;
};

/// What the kernel learns of its problem at run time.
struct JobSizes {
  /// The extents of all but the first of the kept axes, the last in jobs.
  std::vector<Divisor> kept;
  /// Those of the reduced axes, the last in steps.
  std::vector<Divisor> reduced;
  /// The elements of each output, and its runs along the last reduced axis.
  Int length;
  Int rows;
  /// With a WideView: its start, and if there are several rows, the elements of each that no wide
  /// vector holds.
  Int wide_start;
  std::optional<Divisor> edges;
};

/// The steps that one cube takes, from `start` to before `start + count`, if the job has them.
struct StepRange {
  Int start;
  Int count;
};

class Job {
public:
  /// `wide` is null unless the problem has a WideView. Then a job is one output.
  Job(Scope& s, const ReduceView& view, const ReduceView* wide, const JobForm& form,
      const JobSizes& sizes, const Int& number);

  /// The step after the last of a stretch that the job has.
  [[nodiscard]] Int end_of(const StepRange& stretch) const;

  /// Adds this member's share of a stretch. Neighbouring members take neighbouring steps.
  void add_stretch(RunningTotal& total, const Team& team, const StepRange& stretch,
                   int batch) const;
  /// Adds `count` steps from `first`. The job must have them all.
  void add_steps(RunningTotal& total, const Int& first, int count) const;
  /// Adds what lies before each row's first wide vector and after its last: of those elements,
  /// every `step`th from `first`.
  void add_edges(RunningTotal& total, const Int& first, const Int& step) const;

  /// Writes one result for each output. With `accumulate(old, result)`, it reads them first.
  void write(const std::vector<Number>& results,
             const std::function<Number(const Number&, const Number&)>& accumulate) const;

private:
  /// The vectors of one step, and the position of their first lanes.
  struct Loaded {
    std::vector<Number> vectors;
    Int position;
  };

  [[nodiscard]] Int input_step(std::int64_t axis) const;
  [[nodiscard]] Int output_step(std::int64_t axis) const;
  [[nodiscard]] int loads_per_step() const;
  [[nodiscard]] int lanes_along() const;
  [[nodiscard]] Int first_subscript() const;
  [[nodiscard]] Int head_length() const;
  /// A row is a run along the last reduced axis.
  [[nodiscard]] Int rows() const;
  [[nodiscard]] Int row_length() const;
  /// The subscript of the first element in a row.
  [[nodiscard]] Int row_origin(const Int& row) const;

  [[nodiscard]] Loaded load(const Int& step) const;
  [[nodiscard]] Fields prepare(const JobSteps& steps, const Loaded& loaded) const;
  /// The partial results of several steps together, of which the first is inside the axis.
  [[nodiscard]] Fields prepare_batch(const JobSteps& steps, std::span<const Loaded> loaded,
                                     llvm::function_ref<Bool(int step)> is_inside) const;

  Scope& s_;
  const ReduceView& view_;
  const ReduceView* wide_;
  const JobForm& form_;
  const JobSizes& sizes_;
  /// On the kept axes, the last in jobs.
  std::vector<Int> coordinates_;
  /// The input's subscript where every reduced axis is at 0.
  Int origin_;
  /// In each row: the elements before the first step, and the steps.
  Int head_;
  Int row_steps_;
};

} // namespace kiln::detail
