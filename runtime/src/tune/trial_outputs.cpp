// An output is copied, filled and compared from its lowest element to its highest. So any strides
// will do, and a candidate that writes into a gap is caught.
#include "runtime/src/tune/trial_outputs.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/tune/comparison.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail {
namespace {

/// In every float dtype, these bytes make a number from -1.9 to -0.1.
std::byte pattern_for(StorageType dtype) {
  return dtype == boolean ? std::byte{0x01} : std::byte{0xbf};
}

} // namespace

bool TrialOutputs::Output::holds(const Tensor& tensor) const {
  return Access::storage(tensor) == Access::storage(whole());
}

TrialOutputs::TrialOutputs(Stream stream, std::span<const Tensor> outputs,
                           std::optional<double> tolerance)
    : stream_(std::move(stream)), tolerance_(tolerance) {
  for (const Tensor& output : outputs) {
    if (output.size() == 0) {
      tensors_.push_back(output);
      continue;
    }
    const ByteRange range(output);
    outputs_.push_back(
        {.callers = output, .actual = {stream_, range}, .expected = {stream_, range}});
    tensors_.push_back(outputs_.back().actual.view_like(output));
  }
}

void TrialOutputs::learn_from(const RecordedPlan& first) {
  for (const RecordedPlan::Use& use : first.uses()) {
    for (Output& output : outputs_) {
      if (output.holds(use.tensor)) {
        output.is_written |= use.writes;
        output.is_read |= use.reads;
      }
    }
  }
}

void TrialOutputs::beware_of(const RecordedPlan& recorded) {
  floats_steer_ = floats_steer_ || recorded.is_steered_by_floats();
}

bool TrialOutputs::may_steer(const Output& output) const {
  return output.is_read && (floats_steer_ || kind_of(output.callers.dtype()) != Kind::Float);
}

void TrialOutputs::refuse_other_writes(const RecordedPlan& recorded) const {
  for (const RecordedPlan::Use& use : recorded.uses()) {
    const auto holds = [&](const Output& output) { return output.holds(use.tensor); };
    if (use.writes && llvm::none_of(outputs_, holds)) {
      fail(ErrorKind::InvalidArgument,
           "a candidate writes to a tensor of the caller's, {}; write only to the outputs that the "
           "launcher is given, and to tensors made on its stream",
           describe(use.tensor));
    }
  }
}

bool TrialOutputs::are_all_written_by(const RecordedPlan& recorded) const {
  const std::vector<RecordedPlan::Use> uses = recorded.uses();
  return llvm::all_of(outputs_, [&](const Output& output) {
    return !output.is_written || llvm::any_of(uses, [&](const RecordedPlan::Use& use) {
      return use.writes && output.holds(use.tensor);
    });
  });
}

void TrialOutputs::reset(Start start) const {
  for (const Output& output : outputs_) {
    if (start == Start::Callers || may_steer(output)) {
      output.actual.copy_original();
    } else {
      output.actual.fill(start == Start::Zeros ? std::byte{0}
                                               : pattern_for(output.callers.dtype()));
    }
  }
}

void TrialOutputs::prepare_repeat(const RecordedPlan::Substitute& substitute) const {
  for (const Output& output : outputs_) {
    if (may_steer(output)) {
      const ByteRange callers(output.callers);
      Access::state(stream_).queue().copy(substitute(output.whole()).address(), callers.begin,
                                          callers.bytes());
    }
  }
}

void TrialOutputs::keep_as_expected() const {
  for (const Output& output : outputs_) {
    output.expected.copy(output.actual);
  }
}

bool TrialOutputs::are_as_expected() const {
  return llvm::all_of(outputs_, [&](const Output& output) {
    return agree(stream_, output.whole(), output.expected.whole(output.callers.dtype()),
                 tolerance_);
  });
}

} // namespace kiln::detail
