// Reductions over any axes of any view. Shapes, dtypes, NaN, ties and empty inputs follow NumPy.
// Floats accumulate in at least f32, and a plan gives the same bits on every run.
#pragma once

#include <kiln/kernels/reduce_args.hpp>
#include <kiln/kernels/reduction.hpp>
#include <kiln/runtime/plan.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Who shares the work of one output.
enum class ReduceRoutine : std::uint8_t {
  Unit,
  Plane,
  Cube,
  Split, ///< Several cubes, which meet in scratch memory.
};

// NOLINTBEGIN(readability-identifier-naming)

/// How a reduction divides its work. The default is `Unspecified`.
class KILN_API KernelReduceStrategy {
public:
  /// A stored winner. With none, it tunes if the device's options say so, else asks the heuristic.
  static KernelReduceStrategy Unspecified() { return {}; }
  static KernelReduceStrategy Specific(ReduceRoutine routine);
  /// A stored winner. With none, it tunes.
  static KernelReduceStrategy Autotune();
  /// The heuristic's plan whatever is stored, so that every process gets the same bits.
  static KernelReduceStrategy Deterministic();
  /// Reads "autotune", or "heuristic" or a routine with any knobs, as in "cube,units=512".
  static KernelReduceStrategy parse(std::string_view text);

  /// What `parse` reads. It is empty for `Unspecified`.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// A call's key has the text among its overrides.
  static void add_to(CallKey& /*key*/) {}

private:
  std::string text_;
};

// NOLINTEND(readability-identifier-naming)

/// What a reduction takes besides its data.
struct ReduceOptions {
  /// Those that are reduced. A negative one counts from the end, and none stands for all.
  Dims axes{};
  /// Whether a new result keeps them, with an extent of 1. A given output may have either shape.
  bool keepdims = false;
  /// Of a new result. Results are cast to their output's dtype. They accumulate in f64 if that has
  /// 64 bits and the input is a float, or if it is a float and the input is integers.
  std::optional<StorageType> out_dtype{};
  /// Whether a given output's elements take part, as in `out += sum(x)`. It is refused for a mean,
  /// a variance, a position, steps with a `prepare` or a `finish`, and a dtype that would lose
  /// results.
  bool accumulate = false;
  KernelReduceStrategy strategy{};
  /// Whether the accesses of a user's own ReduceArgs or steps are checked, as a kernel's are.
  bool checked = true;
};

namespace detail {

KILN_API void reduce_operands(const Stream& stream, const Reduction& reduction,
                              const ReduceOperands& operands, const ReduceOptions& options);

} // namespace detail

namespace ops {

/// Any reduction, into a new tensor. For a user's own, its dtype is that of the result of `finish`.
[[nodiscard]] KILN_API Tensor reduce(const Stream& stream, const Reduction& reduction,
                                     const Tensor& x, const ReduceOptions& options = {});
/// Writes to `out`, which may overlap neither `x` nor itself. So does each second form below.
KILN_API void reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                     const Tensor& out, const ReduceOptions& options = {});

/// Reads and writes through the hooks of `args`, in one kernel, which is keyed by what they compute
/// at each call. `input` and `output` are written as for `Kernel::launch`, vectors included.
template <class Input, class Output, class State>
void reduce(const Stream& stream, const Reduction& reduction,
            const ReduceArgs<Input, Output, State>& args, const ArgumentFor<Input>& input,
            const ArgumentFor<Output>& output, const ReduceOptions& options = {}) {
  detail::reduce_operands(stream, reduction, detail::operands_of(args, input, output), options);
}

/// The product. Dtypes are as for a sum, and integers wrap.
[[nodiscard]] KILN_API Tensor prod(const Stream& stream, const Tensor& x,
                                   const ReduceOptions& options = {});
KILN_API void prod(const Stream& stream, const Tensor& x, const Tensor& out,
                   const ReduceOptions& options = {});

/// Integers and bools give f64, and no elements give NaN.
[[nodiscard]] KILN_API Tensor mean(const Stream& stream, const Tensor& x,
                                   const ReduceOptions& options = {});
KILN_API void mean(const Stream& stream, const Tensor& x, const Tensor& out,
                   const ReduceOptions& options = {});

/// The least element, or NaN if there is one. No elements are an error.
[[nodiscard]] KILN_API Tensor min(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options = {});
KILN_API void min(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options = {});

/// The greatest element, or NaN if there is one. No elements are an error.
[[nodiscard]] KILN_API Tensor max(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options = {});
KILN_API void max(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options = {});

/// The greatest magnitude, likewise. Signed integers give the unsigned dtype of their size.
[[nodiscard]] KILN_API Tensor maxabs(const Stream& stream, const Tensor& x,
                                     const ReduceOptions& options = {});
KILN_API void maxabs(const Stream& stream, const Tensor& x, const Tensor& out,
                     const ReduceOptions& options = {});

/// The i64 position of the first NaN, or else of the first least element. Positions count the
/// reduced axes in row-major order. No elements are an error.
[[nodiscard]] KILN_API Tensor argmin(const Stream& stream, const Tensor& x,
                                     const ReduceOptions& options = {});
KILN_API void argmin(const Stream& stream, const Tensor& x, const Tensor& out,
                     const ReduceOptions& options = {});

/// The same for the greatest.
[[nodiscard]] KILN_API Tensor argmax(const Stream& stream, const Tensor& x,
                                     const ReduceOptions& options = {});
KILN_API void argmax(const Stream& stream, const Tensor& x, const Tensor& out,
                     const ReduceOptions& options = {});

/// Whether some element is not zero.
[[nodiscard]] KILN_API Tensor any(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options = {});
KILN_API void any(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options = {});

/// Whether no element is zero.
[[nodiscard]] KILN_API Tensor all(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options = {});
KILN_API void all(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options = {});

/// The mean squared distance from the mean, in one stable pass. Dtypes are as for a mean, but fp8
/// gives f32.
[[nodiscard]] KILN_API Tensor var(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options = {});
KILN_API void var(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options = {});

/// `log(sum(exp(x)))`, with no overflow. Dtypes are as for a mean.
[[nodiscard]] KILN_API Tensor logsumexp(const Stream& stream, const Tensor& x,
                                        const ReduceOptions& options = {});
KILN_API void logsumexp(const Stream& stream, const Tensor& x, const Tensor& out,
                        const ReduceOptions& options = {});

} // namespace ops
} // namespace kiln
