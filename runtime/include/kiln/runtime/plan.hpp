// Launches as data, which can be printed, compared, compiled, and queued on other tensors.
#pragma once

#include <kiln/runtime/grid.hpp>
#include <kiln/runtime/inline_vector.hpp>
#include <kiln/runtime/stream.hpp>

#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {
namespace detail {
struct PlanData;
class PlanRecorder;
} // namespace detail

/// The tensors of a call, and all else that its plan depends on. Usual calls need no allocation.
class KILN_API CallKey {
public:
  /// A plan may depend on an address only through its remainder by this.
  static constexpr std::size_t alignment = 128;

  /// Adds an argument, which must outlive the key. Its dtype, shape, strides, vector size and
  /// alignment count, and so does its distance from each earlier one that it overlaps.
  void add_tensor(const Tensor& tensor);
  /// Adds a value by its bytes, so it must have no padding.
  template <class T> void add_value(const T& value) {
    std::memcpy(values_.grow(sizeof value), &value, sizeof value);
  }
  template <class T> void add_values(std::span<const T> values) {
    std::copy_n(reinterpret_cast<const char*>(values.data()), values.size_bytes(),
                values_.grow(values.size_bytes()));
  }
  /// Says that the plan depends on more than a key can hold, so that it serves only this call.
  void forbid_reuse() { is_reusable_ = false; }

  [[nodiscard]] std::span<const Tensor* const> tensors() const { return tensors_.span(); }

private:
  friend class Plan;
  friend class detail::PlanRecorder;

  detail::InlineVector<const Tensor*, 16> tensors_;
  detail::InlineVector<std::int64_t, 96> layouts_;
  /// Those between arguments that share an allocation and do not overlap. Few plans depend on them.
  detail::InlineVector<std::int64_t, 32> distances_;
  detail::InlineVector<char, 384> values_;
  bool is_reusable_ = true;
};

/// Which variants of its kernels a plan takes.
enum class Specialization : std::uint8_t {
  /// Each kernel is compiled for its launch's index width, and for whether its tensors overlap.
  Exact,
  /// One variant serves all those cases. Its name ends in "_general".
  General,
};

/// The kernels, grids, arguments and temporary memory of some work on one device. It holds no
/// tensor's memory, and never changes. It is thread-safe.
class KILN_API Plan {
public:
  /// Where a kernel's tensor lies.
  enum class Memory : std::uint8_t {
    Argument,  ///< In the allocation of a tensor that `launch` is given.
    Temporary, ///< In memory that lasts for one launch of the plan.
    Scratch,   ///< In the stream's `scratch`.
    Captured,  ///< In a tensor that an Autotuner's launcher has captured.
  };

  /// One tensor of one step.
  struct Operand {
    Memory memory;
    /// For `Memory::Argument`, the argument's position among the plan's.
    std::size_t argument;
    /// In bytes, from that argument's first element or from the start of its memory.
    std::int64_t offset;
    /// As it was planned. It is a placeholder, unless it is captured.
    Tensor view;
    bool is_written;
  };

  struct Step {
    /// With no kernel, the step fills its one tensor with zeros.
    std::optional<CompiledKernel> kernel;
    Dim3 cubes;
    std::vector<Operand> tensors;
    /// Packed as `ScalarState` packs them.
    std::vector<std::byte> scalars;
  };

  /// The function that a plan records. It is given a planning stream, on which it can make tensors
  /// and launch kernels, and nothing else. Those tensors are the plan's temporaries, and have no
  /// memory yet.
  using Work = std::function<void(const Stream&)>;

  /// The plan of `work`, for the device of `stream`. It runs nothing. Throws if the work uses a
  /// tensor that is neither among the arguments nor its own.
  static Plan record(const Stream& stream, const CallKey& arguments, const Work& work,
                     Specialization specialization = Specialization::Exact);

  /// The same, with only the first launch of each kernel. It serves `compile`, and can be launched
  /// only on a stream that has a Preparation.
  static Plan record_kernels(const Stream& stream, const CallKey& arguments, const Work& work,
                             Specialization specialization = Specialization::Exact);

  /// The plan that the device remembers for the key, or else what `make` gives. A device remembers
  /// its last 1,024 plans, and forgets them when an Autotuner takes a new winner. `make` may forbid
  /// the key's reuse. Each line that calls this has plans of its own.
  static Plan recall(const Stream& stream, const CallKey& key, const std::function<Plan()>& make,
                     Location caller = Location::current());

  /// Placeholders for the tensors that it was planned for.
  [[nodiscard]] const std::vector<Tensor>& arguments() const;
  [[nodiscard]] const std::vector<Step>& steps() const;
  [[nodiscard]] std::size_t temporary_bytes() const;
  [[nodiscard]] std::size_t scratch_bytes() const;
  /// Whether an Autotuner in its work would have tuned, had the work been run and not planned.
  [[nodiscard]] bool awaits_tuning() const;

  /// Compiles and loads its kernels, on all cores.
  void compile() const;

  /// Queues its steps, with these tensors in the places of its arguments. Throws unless they
  /// have the same layouts and alignments, and overlap in the same way. It allocates nothing on the
  /// host.
  void launch(const Stream& stream, const CallKey& arguments) const;
  void launch(const Stream& stream, std::span<const Tensor> arguments) const;

  /// Whether they launch the same kernels in the same way.
  friend KILN_API bool operator==(const Plan& first, const Plan& second);

private:
  friend struct detail::Access;
  Plan(Device device, std::shared_ptr<const detail::PlanData> data);

  Device device_;
  std::shared_ptr<const detail::PlanData> data_;
};

/// A line for each step, and one for each of its tensors.
KILN_API std::string to_string(const Plan& plan);

/// What a stream wants compiled besides the kernels of the calls that are made on it.
enum class Preparation : std::uint8_t {
  None,
  /// The kernels for other sizes. The stream is that of `compile_in_background`.
  WarmUp,
  /// The kernels for other sizes, and the general ones. The device is a BundleBuilder's, or warms
  /// up from bundles alone.
  Bundle,
};

KILN_API Preparation preparation_of(const Stream& stream);

} // namespace kiln
