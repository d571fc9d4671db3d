// What candidates write to in the place of the caller's outputs.
#pragma once

#include "runtime/src/tune/recorded_plan.hpp"
#include "runtime/src/tune/replica.hpp"

#include <optional>

namespace kiln::detail {

class TrialOutputs {
public:
  /// What they hold before a call. No result equals both zeros and the pattern, so a candidate that
  /// leaves an element alone is caught even if the caller's already holds the right answer.
  enum class Start : std::uint8_t { Callers, Zeros, Pattern };

  TrialOutputs(Stream stream, std::span<const Tensor> outputs, std::optional<double> tolerance);

  /// The trial's outputs, which have the shapes, the strides and the alignment of the caller's.
  [[nodiscard]] const std::vector<Tensor>& tensors() const { return tensors_; }

  /// Notes what the first candidate does with each.
  void learn_from(const RecordedPlan& first);
  /// Notes whether a candidate is safe on floats other than the caller's.
  void beware_of(const RecordedPlan& recorded);
  /// Throws if a plan would write to any other memory of the caller's.
  void refuse_other_writes(const RecordedPlan& recorded) const;
  /// Whether a plan has a store to each one that the first has a store to.
  [[nodiscard]] bool are_all_written_by(const RecordedPlan& recorded) const;

  void reset(Start start) const;
  /// Queues what must come before each of many calls on substitutes for the outputs.
  void prepare_repeat(const RecordedPlan::Substitute& substitute) const;

  /// Takes what they now hold to be right.
  void keep_as_expected() const;
  /// Waits for the stream.
  [[nodiscard]] bool are_as_expected() const;

private:
  struct Output {
    Tensor callers;
    Replica actual;
    Replica expected;
    bool is_written = false;
    bool is_read = false;

    [[nodiscard]] Tensor whole() const { return actual.whole(callers.dtype()); }
    [[nodiscard]] bool holds(const Tensor& tensor) const;
  };

  /// Whether an output's values could be subscripts, counters or conditions, so that other values
  /// would send a kernel out of bounds or into an endless loop. Such an output starts every call as
  /// the caller's.
  [[nodiscard]] bool may_steer(const Output& output) const;

  Stream stream_;
  std::optional<double> tolerance_;
  std::vector<Tensor> tensors_;
  /// The outputs that have elements.
  std::vector<Output> outputs_;
  bool floats_steer_ = false;
};

} // namespace kiln::detail
