// The hooks are the only description of the data, so the host computes what they would give.
#include "kernels/src/reduce/survey.hpp"

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/reduce/steps.hpp"

#include <kiln/frontend/tracer.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln::detail {
namespace {

Fields unknown_fields(const Tracer& tracer, const Fields& like) {
  Fields fields;
  for (const ir::Value& field : like) {
    fields.push_back(tracer.unknown(field.type().dtype).value());
  }
  return fields;
}

void keep_fields(const Tracer& tracer, const Fields& fields) {
  for (const ir::Value& field : fields) {
    tracer.keep(Number(field));
  }
}

struct SideSurvey {
  SideLayout layout{};
  StorageType dtype{};
  int lanes = 1;
  std::int64_t span = 0;
};

class SideSurveyor {
public:
  SideSurveyor(const Tracer& tracer, const KernelArguments& arguments, const ReduceSide& side,
               std::string_view name)
      : tracer_(tracer), arguments_(arguments), side_(side), name_(name) {}

  [[nodiscard]] SideSurvey survey() const {
    SideSurvey found{.lanes = side_.vector_size()};
    const Number vector = side_.read(tracer_.unknown(index_type).as<Int>());
    tracer_.keep(vector);
    found.dtype = vector.dtype();
    if (vector.vector_size() != found.lanes) {
      throw_error(
          ErrorKind::InvalidKernel, vector.value().location(),
          "expand_read_{0} gives {1}, but expand_vector_size_{0} gives {2}; make them agree", name_,
          to_string(vector.value().type()), found.lanes);
    }
    const std::int64_t rank = number(side_.rank(), "rank");
    if (rank < 0 || rank > max_rank) {
      throw_error(ErrorKind::InvalidArgument, "expand_rank_{} gives {}, and a rank is from 0 to {}",
                  name_, rank, max_rank);
    }
    for (int axis = 0; axis < rank; ++axis) {
      found.layout.shape.push_back(number(side_.shape(axis), "shape"));
      found.layout.strides.push_back(number(side_.stride(axis), "stride"));
    }
    check_vectors(found);
    found.span = checked_span(found);
    return found;
  }

private:
  [[nodiscard]] std::int64_t number(const Int& value, std::string_view hook) const {
    tracer_.keep(value);
    const std::optional<std::int64_t> known = tracer_.evaluate(value, arguments_);
    if (!known) {
      throw_error(
          ErrorKind::InvalidKernel, value.value().location(),
          "the host cannot compute what expand_{}_{} gives; use arithmetic on constants, scalar "
          "arguments and the tensors' lengths, shapes and strides, with no load or Var",
          hook, name_);
    }
    return *known;
  }

  void check_vectors(const SideSurvey& found) const {
    const auto& [shape, strides] = found.layout;
    if (found.lanes == 1) {
      return;
    }
    bool is_whole = !shape.empty() && shape[-1] % found.lanes == 0;
    const bool is_empty = element_count(shape) == 0;
    for (int axis = 0; axis < shape.size() && !is_empty; ++axis) {
      is_whole = is_whole &&
                 (axis == shape.size() - 1 ? strides[axis] == 1
                                           : shape[axis] == 1 || strides[axis] % found.lanes == 0);
    }
    if (!is_whole) {
      throw_error(
          ErrorKind::InvalidArgument,
          "a reduction's {0} of shape {1} and strides {2} cannot move in vectors of {3}: that "
          "needs "
          "a last stride of 1, and multiples of {3} for the last extent and the other strides",
          name_, to_string(shape), to_string(strides), found.lanes);
    }
  }

  /// In elements: the more of those that the shape holds, and of those that the strides cover.
  [[nodiscard]] std::int64_t checked_span(const SideSurvey& found) const {
    const auto& [shape, strides] = found.layout;
    const std::int64_t count = element_count(shape);
    const std::int64_t len = number(side_.len(), "len");
    if (len != count / found.lanes) {
      throw_error(ErrorKind::InvalidArgument,
                  "expand_len_{} gives {}, but the shape {} holds {} vectors of {}", name_, len,
                  to_string(shape), count / found.lanes, found.lanes);
    }
    std::int64_t covered = count == 0 ? 0 : 1;
    bool overflows = false;
    for (int axis = 0; axis < shape.size() && count > 0; ++axis) {
      std::int64_t distance = 0;
      overflows = overflows ||
                  __builtin_mul_overflow(strides[axis] < 0 ? 1 - shape[axis] : shape[axis] - 1,
                                         strides[axis], &distance) ||
                  __builtin_add_overflow(covered, distance, &covered);
    }
    const std::int64_t buffer_len = number(side_.buffer_len(), "buffer_len");
    if (overflows || covered / found.lanes > buffer_len) {
      throw_error(
          ErrorKind::InvalidArgument,
          "the shape {} and the strides {} reach beyond the {} vectors that expand_buffer_len_{} "
          "gives",
          to_string(shape), to_string(strides), buffer_len, name_);
    }
    return std::max(count, covered);
  }

  const Tracer& tracer_;
  const KernelArguments& arguments_;
  const ReduceSide& side_;
  std::string_view name_;
};

} // namespace

StorageType natural_dtype(const Target& target, const Reduction& reduction, StorageType input) {
  if (const std::optional<ReduceOp> op = ReductionAccess::op(reduction)) {
    return result_dtype(*op, input);
  }
  Tracer tracer(target, "reduce");
  const ReduceDType dtype{input, 1, input, 1};
  const CompleteSteps steps = ReductionAccess::steps(reduction, tracer.scope(), dtype);
  const StorageType result =
      steps.finish(steps.identity(tracer.scope(), dtype), tracer.unknown(index_type).as<Int>())
          .dtype();
  return result == index_type ? i64 : result;
}

void survey_steps(const Target& target, const Reduction& reduction, ReduceProblem& problem) {
  if (const std::optional<ReduceOp> op = ReductionAccess::op(reduction)) {
    problem.result = result_dtype(*op, problem.dtype.input);
    problem.partial_bytes = partial_bytes(*op, problem.dtype);
    problem.adds_floats = adds_floats(*op, problem.dtype);
    return;
  }
  Tracer tracer(target, "reduce");
  for (const std::uint64_t word : problem.fingerprint) {
    tracer.keep(tracer.scope().constant(word, u64));
  }
  const CompleteSteps steps = ReductionAccess::steps(reduction, tracer.scope(), problem.dtype);
  const Fields identity = steps.identity(tracer.scope(), problem.dtype);
  const Int position = tracer.unknown(index_type).as<Int>();
  const Fields a = unknown_fields(tracer, identity);
  keep_fields(tracer, identity);
  keep_fields(tracer, steps.prepare(tracer.unknown(problem.dtype.input), position));
  keep_fields(tracer, steps.combine(a, unknown_fields(tracer, identity)));
  const Number result = steps.finish(a, position);
  tracer.keep(result);
  problem.result = result.dtype();
  problem.fingerprint = tracer.fingerprint();
  problem.partial_bytes = 0;
  for (const ir::Value& field : identity) {
    problem.partial_bytes += size_of(field.type().dtype) == 8 ? 8 : 4;
    problem.adds_floats |= kind_of(field.type().dtype) == Kind::Float;
  }
}

ReduceProblem survey_hooks(const Target& target, std::string_view operation,
                           const ReduceOperands& operands, const Dims& axes) {
  KernelArguments arguments;
  operands.collect(arguments);
  Tracer tracer(target, operation);
  SideSurvey input;
  SideSurvey output;
  operands.expand(tracer.declarer(), tracer.scope(),
                  [&](const ReduceView& view, const ReduceView*) {
                    input = SideSurveyor(tracer, arguments, view.input, "input").survey();
                    output = SideSurveyor(tracer, arguments, view.output, "output").survey();
                    const Int subscript = tracer.unknown(index_type).as<Int>();
                    view.write(subscript, tracer.unknown(output.dtype, output.lanes));
                  });
  const Dims& shape = input.layout.shape;
  return {.dtype = {input.dtype, input.lanes, output.dtype, output.lanes},
          .input = input.layout,
          .output = output.layout,
          .axes = match_axes(operation, shape, output.layout.shape,
                             reduced_axes(operation, shape, axes)),
          .span = std::max(input.span, output.span),
          .fingerprint = tracer.fingerprint()};
}

} // namespace kiln::detail
