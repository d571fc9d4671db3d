// A candidate's work, written down and not run. So its kernels can be compiled on other threads,
// two candidates can be told to be the same, and the work can be run on other memory.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/stream.hpp>

namespace kiln::detail {

class Script {
public:
  /// Gives the tensor to use in the place of one.
  using Substitute = std::function<Tensor(const Tensor&)>;

  /// A tensor that was there before the work, and what one kernel does with it.
  struct Use {
    Tensor tensor;
    bool reads;
    bool writes;
  };

  /// What `work` queues on the stream that it is given. Its allocations are made on `stream`, and
  /// last as long as the script.
  static Script rehearse(const Stream& stream, const std::function<void(const Stream&)>& work);
  /// Throws if this thread is in a rehearsal, and the queue is another of that device. Work there
  /// would really run, once for each candidate.
  static void refuse_stray_work(Queue& queue);

  [[nodiscard]] std::vector<Program*> programs() const;
  [[nodiscard]] std::vector<Use> uses() const;
  /// Whether a float's value may reach a subscript, a branch, a loop or an assertion.
  [[nodiscard]] bool is_steered_by_floats() const;
  /// The same for two scripts that differ at most in where their own allocations lie.
  [[nodiscard]] std::string identity() const;

  void play(Queue& queue, const Substitute& substitute = std::identity{}) const;

private:
  class Recorder;

  /// A launch, or without a program, a fill of the one tensor with zeros.
  struct Step {
    std::shared_ptr<Program> program{};
    Dim3 cubes{};
    std::vector<Tensor> tensors{};
    std::vector<std::byte> scalars{};
  };

  [[nodiscard]] bool owns(const Tensor& tensor) const;

  std::shared_ptr<Queue> recorder_;
  std::vector<Step> steps_;
};

} // namespace kiln::detail
