// Finds a job's subscripts, and loads its steps a batch at a time.
#include "kernels/src/reduce/job.hpp"

#include <kiln/frontend/language.hpp>

namespace kiln::detail {
namespace {

void append_fields(Fields& fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
}

/// The sum of `term(k)` for each `k` below `count`.
template <class Term> Int sum_of_terms(const Scope& s, int count, const Term& term) {
  if (count == 0) {
    return s.constant(0, index_type);
  }
  const Int earlier = sum_of_terms(s, count - 1, term);
  return earlier + term(count - 1);
}

/// A place among rows of equal length.
struct RowPlace {
  Int row;
  Int column;
};

/// With no `length`, there is one row.
RowPlace place_in_rows(const Scope& s, const Int& position, const Divisor* length) {
  return length == nullptr ? RowPlace{s.constant(0, index_type), position}
                           : RowPlace{position / *length, position % *length};
}

/// How far the subscript moves for one element on an axis, or on the last for one vector.
Int subscript_step(const Scope& s, const ReduceSide& side, int rank, std::int64_t axis) {
  const int lanes = side.vector_size();
  return lanes > 1 && axis == rank - 1
             ? s.constant(1, index_type)
             : quotient(cast(side.stride(static_cast<int>(axis)), index_type), lanes);
}

} // namespace

JobSteps::JobSteps(Scope& s, const CompleteSteps& steps, const ReduceDType& dtype, int width)
    : steps_(steps) {
  const Fields one = steps.identity(s, dtype);
  fields_ = one.size();
  for (int output = 0; output < width; ++output) {
    append_fields(identity_, one);
  }
}

Fields JobSteps::of_output(const Fields& partials, std::size_t first) const {
  const std::span fields = std::span(partials).subspan(first, fields_);
  return {fields.begin(), fields.end()};
}

Fields JobSteps::combine(std::span<const Fields> partials) const {
  const std::size_t half = partials.size() / 2;
  if (half == 0) {
    return partials.front();
  }
  const Fields a = combine(partials.first(half));
  const Fields b = combine(partials.subspan(half));
  Fields joined;
  for (std::size_t first = 0; first < a.size(); first += fields_) {
    append_fields(joined, steps_.combine(of_output(a, first), of_output(b, first)));
  }
  return joined;
}

Fields JobSteps::along(const Number& vector, const Int& position) const {
  if (steps_.prepare_vector && vector.vector_size() > 1) {
    return steps_.prepare_vector(vector, position);
  }
  std::vector<Fields> lanes;
  lanes.reserve(vector.vector_size());
  for (int k = 0; k < vector.vector_size(); ++k) {
    lanes.push_back(steps_.prepare(lane(vector, k), position + k));
  }
  return combine(lanes);
}

Fields JobSteps::across(const Number& vector, const Int& position) const {
  Fields partials;
  for (int k = 0; k < vector.vector_size(); ++k) {
    append_fields(partials, steps_.prepare(lane(vector, k), position));
  }
  return partials;
}

std::vector<Number> JobSteps::finish(const Fields& total, const Int& count) const {
  std::vector<Number> results;
  for (std::size_t first = 0; first < total.size(); first += fields_) {
    results.push_back(steps_.finish(of_output(total, first), count));
  }
  return results;
}

Monoid<Fields> JobSteps::monoid() const {
  return {identity_,
          [this](const Fields& a, const Fields& b) { return combine(std::array{a, b}); }};
}

Job::Job(Scope& s, const ReduceView& view, const ReduceView* wide, const JobForm& form,
         const JobSizes& sizes, const Int& number)
    : s_(s), view_(view), wide_(wide), form_(form), sizes_(sizes),
      coordinates_(unravel(number, sizes.kept)), origin_(first_subscript()), head_(head_length()),
      row_steps_(quotient(row_length() - head_, lanes_along())) {}

Int Job::input_step(std::int64_t axis) const {
  return subscript_step(s_, view_.input, form_.axes.kept.size() + form_.axes.reduced.size(), axis);
}

Int Job::output_step(std::int64_t axis) const {
  return subscript_step(s_, view_.output, static_cast<int>(form_.axes.written[-1]) + 1, axis);
}

int Job::loads_per_step() const {
  return form_.width / (form_.is_across ? form_.dtype.input_vector_size : 1);
}

int Job::lanes_along() const {
  return form_.is_across ? 1 : (wide_ != nullptr ? wide_ : &view_)->input.vector_size();
}

Int Job::first_subscript() const {
  const Dims& axes = form_.axes.kept;
  return sum_of_terms(s_, axes.size(), [&](int k) {
    return coordinates_[k] * (k == axes.size() - 1 ? loads_per_step() : 1) * input_step(axes[k]);
  });
}

Int Job::rows() const { return sizes_.reduced.empty() ? s_.constant(1, index_type) : sizes_.rows; }

Int Job::row_length() const {
  const Dims& axes = form_.axes.reduced;
  return axes.empty() ? s_.constant(1, index_type)
                      : cast(view_.input.shape(static_cast<int>(axes[-1])), index_type);
}

Int Job::head_length() const {
  return wide_ == nullptr ? s_.constant(0, index_type)
                          : min((sizes_.wide_start - origin_) & (lanes_along() - 1), row_length());
}

Int Job::row_origin(const Int& row) const {
  const Dims& axes = form_.axes.reduced;
  const int outer = std::max(axes.size() - 1, 0);
  const std::vector<Int> at = unravel(row, std::span(sizes_.reduced).first(std::max(outer - 1, 0)));
  return origin_ + sum_of_terms(s_, outer, [&](int k) { return at[k] * input_step(axes[k]); });
}

Job::Loaded Job::load(const Int& step) const {
  const Dims& axes = form_.axes.reduced;
  const auto [row, column] =
      place_in_rows(s_, step, sizes_.reduced.empty() ? nullptr : &sizes_.reduced.back());
  const Int origin = row_origin(row);
  if (wide_ != nullptr) {
    const Int subscript = quotient(origin + head_ - sizes_.wide_start, lanes_along()) + column;
    return {{wide_->input.read(subscript)}, row * row_length() + head_ + column * lanes_along()};
  }
  const Int subscript = axes.empty() ? origin : origin + column * input_step(axes[-1]);
  Loaded loaded{{view_.input.read(subscript)}, step * lanes_along()};
  for (int k = 1; k < loads_per_step(); ++k) {
    loaded.vectors.push_back(view_.input.read(subscript + k * input_step(form_.axes.kept[-1])));
  }
  return loaded;
}

Fields Job::prepare(const JobSteps& steps, const Loaded& loaded) const {
  Fields partials;
  for (const Number& vector : loaded.vectors) {
    append_fields(partials, form_.is_across ? steps.across(vector, loaded.position)
                                            : steps.along(vector, loaded.position));
  }
  return partials;
}

Fields Job::prepare_batch(const JobSteps& steps, std::span<const Loaded> loaded,
                          llvm::function_ref<Bool(int step)> is_inside) const {
  const int lanes = loaded[0].vectors[0].vector_size();
  // Single elements get one code in both directions, since a general kernel serves both with it.
  if ((!form_.is_across && lanes > 1) || !steps.prepares_batches()) {
    std::vector<Fields> partials{prepare(steps, loaded[0])};
    for (int k = 1; k < std::ssize(loaded); ++k) {
      const Operand<Kind::Bool> counts = is_inside(k);
      partials.push_back(expand_select(counts, prepare(steps, loaded[k]), steps.identity()));
    }
    return steps.combine(partials);
  }
  Fields partials;
  for (int output = 0; output < form_.width; ++output) {
    std::vector<BatchElement> elements;
    elements.reserve(loaded.size());
    for (int k = 0; const Loaded& step : loaded) {
      elements.push_back({lane(step.vectors[output / lanes], output % lanes), is_inside(k++)});
    }
    append_fields(partials, steps.of_batch(elements));
  }
  return partials;
}

Int Job::end_of(const StepRange& stretch) const {
  return stretch.start + min(stretch.count, rows() * row_steps_ - stretch.start);
}

void Job::add_stretch(RunningTotal& total, const Team& team, const StepRange& stretch,
                      int batch) const {
  const Int stop = end_of(stretch);
  // A batch is unrolled already, and more code slows a short reduction.
  for (const Int first :
       s_.range(stretch.start + team.member(), stop, team.size() * batch).unroll(1)) {
    // A step past the end loads the first again. Skipping it would take a branch for each load,
    // and where a hook computes, each load would then wait for the one before.
    std::vector<Loaded> loaded{load(first)};
    for (int k = 1; k < batch; ++k) {
      const Int step = first + k * team.size();
      loaded.push_back(load(select(step < stop, step, first)));
    }
    total.add(prepare_batch(total.steps(), loaded,
                            [&](int k) { return first + k * team.size() < stop; }));
  }
}

void Job::add_steps(RunningTotal& total, const Int& first, int count) const {
  std::vector<Loaded> loaded;
  loaded.reserve(count);
  for (int k = 0; k < count; ++k) {
    loaded.push_back(load(first + k));
  }
  total.add(prepare_batch(total.steps(), loaded, [&](int) { return s_.constant(true, boolean); }));
}

void Job::add_edges(RunningTotal& total, const Int& first, const Int& step) const {
  if (wide_ == nullptr) {
    return;
  }
  const Int body = row_steps_ * lanes_along();
  for (const Int edge : s_.range(first, rows() * (row_length() - body), step).unroll(1)) {
    const auto [row, k] = place_in_rows(s_, edge, sizes_.edges ? &*sizes_.edges : nullptr);
    const Int column = select(k < head_, k, k + body);
    const Number element = view_.input.read(row_origin(row) + column);
    total.add(total.steps().along(element, row * row_length() + column));
  }
}

void Job::write(const std::vector<Number>& results,
                const std::function<Number(const Number&, const Number&)>& accumulate) const {
  const int lanes = form_.dtype.output_vector_size;
  const int writes = form_.width / lanes;
  const Dims& axes = form_.axes.written;
  for (int write = 0; write < writes; ++write) {
    const Int subscript = sum_of_terms(s_, axes.size(), [&](int k) {
      const Int at = k == axes.size() - 1 ? coordinates_[k] * writes + write : coordinates_[k];
      return at * output_step(axes[k]);
    });
    const std::optional<Number> old =
        accumulate ? std::optional(view_.output.read(subscript)) : std::nullopt;
    std::vector<Number> values;
    for (int k = 0; k < lanes; ++k) {
      const Number& result = results[(write * lanes) + k];
      values.push_back(cast(old ? accumulate(lane(*old, k), result) : result, form_.dtype.output));
    }
    view_.write(subscript, join(values));
  }
}

} // namespace kiln::detail
