// The partial results of one job's outputs, as one list of fields.
#pragma once

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/reduce/steps.hpp"

namespace kiln::detail {

/// A reduction's steps, applied to each of a job's outputs.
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

inline void append_fields(Fields& fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
}

} // namespace kiln::detail
