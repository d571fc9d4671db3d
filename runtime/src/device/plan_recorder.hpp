// What stands behind a planning stream, in the place of a queue.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/plan.hpp>

#include <llvm/ADT/SmallVector.h>

namespace kiln::detail {

struct PlanData {
  std::vector<Tensor> arguments{};
  /// These two are as the arguments' `CallKey` encodes them.
  std::vector<std::int64_t> layouts{};
  std::vector<std::int64_t> distances{};
  /// Whether a view may have left its argument. It could then lie in any other of that allocation.
  bool needs_distances = false;
  std::vector<Plan::Step> steps{};
  std::size_t temporary_bytes = 0;
  std::int64_t scratch_words = 0;
  bool awaits_tuning = false;
  /// Whether it has only the first launch of each kernel, and so must never run.
  bool lists_kernels = false;
  /// False if its work launched a closure, or made a call whose key forbids reuse.
  bool is_reusable = true;
};

/// Turns the launches of a planning stream into a plan's steps. It is thread-safe.
class PlanRecorder {
public:
  enum class Purpose : std::uint8_t {
    Plan,    ///< The work may use only its arguments and its own tensors.
    Contest, ///< The work may use any tensor of the caller's.
    WarmUp,  ///< The work may also wrap memory, since its plan never runs.
  };

  struct Options {
    Purpose purpose = Purpose::Plan;
    Specialization specialization = Specialization::Exact;
    bool lists_kernels = false;
    /// Whether this thread is kept from the device's real streams meanwhile. Work there would run
    /// once, and not whenever the plan does.
    bool refuses_stray_work = true;
  };

  /// The plan of `work`, which is to be launched on `stream`.
  static Plan record(const Stream& stream, const CallKey& arguments, const Plan::Work& work,
                     const Options& options);

  /// Throws if this thread is planning for the back end, and so may not use its real streams.
  static void refuse_stray_work(const Backend& backend) {
    if (guarded_recordings.load(std::memory_order_relaxed) != 0) {
      refuse_if_guarded(backend);
    }
  }

  PlanRecorder(const CallKey& arguments, const Options& options, bool is_warm_up);

  [[nodiscard]] const Options& options() const { return options_; }
  /// Whether its plan, or one that it will be part of, is for `compile_in_background`.
  [[nodiscard]] bool is_warm_up() const { return is_warm_up_; }

  Tensor add_temporary(StorageType dtype, const Dims& shape);
  Tensor add_scratch(std::int64_t words);
  /// With no program, it fills the one tensor with zeros.
  void add_step(Program* program, const Launch& launch);
  /// Says that the work launches another plan, whose limits become this one's.
  void note_inner_plan(const PlanData& inner, bool is_key_reusable);
  /// Says that the work launches a closure, which may compute something else next time.
  void forbid_reuse();
  void note_awaited_tuning();

private:
  /// Where the views of an argument, a temporary or some scratch will lie.
  struct Place {
    std::shared_ptr<Storage> storage;
    Plan::Memory memory;
    std::size_t argument;
    /// The address, while planning, that has an offset of 0.
    Address origin;
  };

  static void refuse_if_guarded(const Backend& backend);
  [[nodiscard]] std::unique_lock<Mutex> lock_while_open();
  [[nodiscard]] std::size_t first_free_offset(std::size_t bytes);
  /// Null if the tensor is none of the plan's.
  [[nodiscard]] const Place* place_of(const PlacedTensor& tensor);
  [[nodiscard]] Plan::Operand operand_for(const PlacedTensor& tensor, bool is_written);

  static inline std::atomic<int> guarded_recordings = 0;

  Mutex mutex_;
  PlanData plan_;
  Options options_;
  bool is_warm_up_;
  bool is_open_ = true;
  llvm::SmallVector<Place, 8> places_;
  std::set<const Program*> programs_;
};

} // namespace kiln::detail
