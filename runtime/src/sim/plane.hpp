// One plane's way through a kernel. Its units move together: a branch runs each side under a
// mask. Its place is a stack of frames, not the C++ stack, so it can block and resume.
#pragma once

#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

enum class PlaneState : std::uint8_t {
  Ready,
  /// Waits for the rest of its cube.
  AtBarrier,
  /// Has come round a `while` loop with an atomic or a fence, so it may be waiting for another.
  Polling,
  Finished,
};

class Plane {
public:
  Plane(CubeContext& cube, int first_unit) : registers_(cube, first_unit) {}

  /// Goes to the start of the kernel.
  void restart();
  /// Runs until the plane blocks or ends.
  void resume();

  [[nodiscard]] PlaneState state() const { return state_; }

private:
  struct Frame {
    /// The instruction whose block this is, and which of its blocks.
    ValueId owner;
    std::size_t block;
    std::span<const ValueId> remaining;
    Mask active;
    /// For the first block of an `if`: the units that will take the second.
    Mask waiting;
  };

  void execute(ValueId id, Mask active);
  void enter(ValueId owner, std::size_t block, Mask active, Mask waiting = 0);
  void leave(const Frame& frame);

  Mask where(ValueId condition, Mask active);
  /// The units whose counter has not reached the loop's end.
  Mask still_counting(ValueId loop, Mask active);
  void advance(ValueId loop, Mask active);

  Registers registers_;
  std::vector<Frame> frames_;
  PlaneState state_ = PlaneState::Finished;
  bool may_be_waiting_ = false;
};

} // namespace kiln::detail::sim
