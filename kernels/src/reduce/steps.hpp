// What the engine knows of a reduction, whoever wrote it.
#pragma once

#include <kiln/kernels/reduction.hpp>

#include <array>
#include <optional>
#include <span>
#include <string_view>

namespace kiln::detail {

/// How a result's dtype follows from the input's.
enum class ResultRule : std::uint8_t {
  Same,
  Magnitude,
  Widened,
  Fractional,
  Squared,
  Position,
  Truth
};

struct ReductionTraits {
  std::string_view name;
  std::string_view summary;
  ResultRule result;
  /// The numbers in a partial result.
  int fields = 1;
  /// Whether results can be reduced again, which accumulating needs.
  bool is_repeatable = true;
  bool needs_elements = false;
};

/// In the order of ReduceOp, and then one for every user's own.
std::span<const ReductionTraits> reduction_table();

/// NumPy's, except where that could not hold the result.
StorageType result_dtype(ReduceOp op, StorageType input);

/// Whether its rounding error would grow with a run of partial results that are combined in turn.
bool adds_floats(ReduceOp op, const ReduceDType& dtype);

/// At least the bytes of one partial result, with each field counted as 4 or more.
int partial_bytes(ReduceOp op, const ReduceDType& dtype);

/// One output's element in a step of a batch. One that is past the end repeats the batch's first.
struct BatchElement {
  Number value;
  Bool is_inside;
};

/// The steps for one dtype. Only these two may be empty.
struct CompleteSteps : FieldSteps {
  /// A quicker way to the partial result of all a vector's lanes, given the first one's position.
  std::function<Fields(const Number& vector, const Int& position)> prepare_vector{};
  /// The same for one output's elements in a batch across the axis.
  std::function<Fields(std::span<const BatchElement> elements)> prepare_batch{};
};

CompleteSteps library_steps(ReduceOp op, const ReduceDType& dtype);

/// Whether a result may depend on where the elements are.
enum class Positions : std::uint8_t { Unused, Kept };

struct ReductionAccess {
  /// Nothing for a user's own.
  static std::optional<ReduceOp> op(const Reduction& reduction) {
    return reduction.steps_ ? std::nullopt : std::optional(reduction.op_);
  }
  /// In `reduction_table`.
  static std::size_t row(const Reduction& reduction);
  static ReductionTraits traits(const Reduction& reduction);
  static Positions positions(const Reduction& reduction);
  /// A user's own throw when they give a wrong type.
  static CompleteSteps steps(const Reduction& reduction, Scope& s, const ReduceDType& dtype);
};

} // namespace kiln::detail
