// Each unit reduces its steps, each team its units, and a job's last cube the other cubes. One
// unit, one plane and one cube for each output are teams of three sizes.
#include "kernels/src/reduce/kernel.hpp"

#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/reduce/job.hpp"
#include "kernels/src/reduce/mailbox.hpp"

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>

namespace kiln::detail {
namespace {

/// The kernel's parameters before the operands.
struct ReduceParameters {
  std::optional<Out<Int>> scratch;
  JobSizes sizes;
  /// Of the plan.
  Divisor tiles;
  Int splits;
  Int stretch;
  /// Unread. It makes `index` wide enough for every subscript and step.
  Int span;
  /// Only where partial results pass between launches: the number of this launch's first cube.
  std::optional<Int> first_cube;
  JobForm form;
  Teamwork teamwork;
  bool accumulates;
  Fingerprint fingerprint;
};

/// A cube's place among those of its jobs.
struct CubePlace {
  Int tile;
  Int split;
};

CubePlace place_of_cube(const Scope& s, const ReduceParameters& p) {
  const Int cube = p.first_cube ? *p.first_cube + s.cube_pos(Axis::X) : s.cube_pos(Axis::X);
  const Int zero = s.constant(0, index_type);
  if (!p.teamwork.is_split) {
    return {.tile = p.form.axes.kept.empty() ? zero : cube, .split = zero};
  }
  if (p.form.axes.kept.empty()) {
    return {.tile = zero, .split = cube};
  }
  return {.tile = cube % p.tiles, .split = cube / p.tiles}; // So the collectors start last.
}

/// Reduces an output's old value and its new result, in the precision of the wider.
Number reduce_pair(Scope& s, const Reduction& reduction, ReduceDType dtype, const Number& old,
                   const Number& result) {
  dtype.input = result.dtype() == f64 ? result.dtype() : widen(old).dtype();
  const CompleteSteps steps = ReductionAccess::steps(reduction, s, dtype);
  const Int position = s.constant(0, index_type);
  const Fields first = steps.prepare(cast(old, dtype.input), position);
  const Fields second = steps.prepare(cast(result, dtype.input), position);
  return steps.finish(steps.combine(first, second), s.constant(2, index_type));
}

struct Batches {
  Int start;
  Int stop;
  int size;
};

/// The cube reads a batch of whole rows before any unit goes on. Its first `jobs` units have one.
/// Where all of a plane do, a full batch needs no test of any load.
void add_in_step(Scope& s, const Batches& batches, const Int& jobs,
                 const std::function<void(const Int& first, int count)>& add) {
  const Int unit = s.unit_pos(Axis::X);
  const Bool is_plane_busy = (unit / s.plane_size() + 1) * s.plane_size() <= jobs;
  for (const Int first : s.range(batches.start, batches.stop, batches.size).unroll(1)) {
    const Int count = min(batches.stop - first, batches.size);
    const auto add_together = [&] { add(first, batches.size); };
    const auto add_singly = [&] {
      for (const Int step : s.range(first, first + count).unroll(1)) {
        add(step, 1);
      }
    };
    s.if_(is_plane_busy & (count == batches.size), add_together).else_if(unit < jobs, add_singly);
    s.barrier();
  }
}

void reduce_kernel(Scope& s, const ReduceParameters& p, const Reduction& reduction,
                   const ReduceView& view, const ReduceView* wide) {
  const CompleteSteps own_steps = ReductionAccess::steps(reduction, s, p.form.dtype);
  const JobSteps steps(s, own_steps, p.form.dtype, p.form.width);
  const Team team(s, p.teamwork.team, {.pitch = p.teamwork.pitch});
  const CubePlace place = place_of_cube(s, p);
  const Int jobs = cast(view.output.len(), index_type) / (p.form.width / view.output.vector_size());
  const Int number = place.tile * team.per_cube() + team.pos();
  const Bool has_job = number < jobs;
  // The bound tells the compiler that a loop which steps by it goes forwards.
  const Int splits = p.teamwork.is_split ? max(p.splits, 2) : s.constant(1, index_type);
  const Bool is_last = place.split == splits - 1;
  const Job job(s, view, wide, p.form, p.sizes, min(number, jobs - 1));
  const auto mailbox = [&] {
    return Mailbox(s, *p.scratch, steps.identity(), number, jobs,
                   p.first_cube ? Delivery::BetweenLaunches : Delivery::Polled);
  };

  RunningTotal total(s, steps, p.teamwork.levels);
  const StepRange stretch{place.split * p.stretch, p.stretch};
  if (p.teamwork.keeps_step) { // Across the axis, there are no edges.
    const Batches batches{stretch.start, job.end_of(stretch), p.teamwork.batch};
    add_in_step(s, batches, jobs - place.tile * team.per_cube(), [&](const Int& first, int count) {
      // With no clamp on its number, the compiler sees that neighbours read side by side.
      Job(s, view, wide, p.form, p.sizes, number).add_steps(total, first, count);
    });
  } else {
    s.if_(has_job, [&] {
      job.add_stretch(total, team, stretch, p.teamwork.batch);
      job.add_edges(total, (splits - 1 - place.split) * team.size() + team.member(),
                    splits * team.size());
    });
  }
  if (p.teamwork.is_split) {
    s.if_(has_job & is_last, [&] {
      for (const Int sender : s.range(team.member(), place.split, team.size()).unroll(1)) {
        total.add(mailbox().take(sender));
      }
    });
  }
  const Fields of_team = team.reduce(total.finish(), steps.monoid().combine);

  std::function<Number(const Number&, const Number&)> accumulate;
  if (p.accumulates) {
    accumulate = std::bind_front(reduce_pair, std::ref(s), reduction, p.form.dtype);
  }
  s.if_(has_job & (team.member() == 0), [&] {
    s.if_(is_last, [&] { job.write(steps.finish(of_team, p.sizes.length), accumulate); });
    if (p.teamwork.is_split) {
      s.if_(!is_last, [&] { mailbox().post(place.split, of_team); });
    }
  });
}

/// The operands' types are erased, so no `Kernel` can name them.
const ErasedKernel& kernel_for(const ReduceCall& call) {
  static const auto& all = *new std::vector<ErasedKernel>([] {
    KernelOptions options = library_options({"plan", "input", "output", "wide"});
    std::vector<ErasedKernel> made;
    for (const ReductionTraits& traits : reduction_table()) {
      for (const bool is_checked : {false, true}) {
        options.checked = is_checked;
        made.emplace_back(std::string(traits.name), options);
      }
    }
    return made;
  }());
  return all[(2 * ReductionAccess::row(call.reduction)) + (call.is_checked ? 1 : 0)];
}

/// The extents of all but the first of these axes, with `last` in place of the last.
std::vector<Divisor::Argument> later_extents(const Dims& shape, const Dims& axes,
                                             std::int64_t last) {
  std::vector<Divisor::Argument> extents;
  for (int k = 1; k < axes.size(); ++k) {
    const std::int64_t extent = k == axes.size() - 1 ? last : shape[static_cast<int>(axes[k])];
    extents.emplace_back(std::max<std::int64_t>(extent, 1));
  }
  return extents;
}

ArgumentFor<JobSizes> sizes_of(const ReduceProblem& problem) {
  const Dims& shape = problem.input.shape;
  const auto last_extent = [&](const Dims& axes) {
    return axes.empty() ? 1 : std::max<std::int64_t>(shape[static_cast<int>(axes[-1])], 1);
  };
  const auto& [reduced, kept, written] = problem.axes;
  const int lanes = problem.is_across() ? 1 : problem.lanes();
  const std::int64_t head = problem.wide ? problem.wide->start : 0;
  const std::int64_t row_steps = std::max<std::int64_t>(last_extent(reduced) - head, 0) / lanes;
  std::optional<Divisor::Argument> edges;
  if (problem.wide && reduced.size() > 1) {
    edges = std::max<std::int64_t>(last_extent(reduced) - (row_steps * lanes), 1);
  }
  return {later_extents(shape, kept, last_extent(kept) / problem.job_width()),
          later_extents(shape, reduced, row_steps),
          as_index(problem.length()),
          as_index(problem.length() / last_extent(reduced)),
          as_index(head),
          edges};
}

/// The cubes of one launch.
struct Wave {
  std::optional<Tensor> scratch;
  std::optional<Scalar> first_cube;
  std::int64_t cubes;
};

ArgumentFor<ReduceParameters> arguments_for(const ReduceCall& call, const ReducePlan& plan,
                                            const Wave& wave) {
  const ReduceProblem& problem = call.problem;
  return {wave.scratch,
          sizes_of(problem),
          std::max<std::int64_t>(plan.tiles, 1),
          as_index(plan.splits),
          as_index(plan.stretch),
          as_index(std::max(problem.span, plan.splits * plan.stretch)),
          wave.first_cube,
          {problem.dtype, problem.axes, problem.is_across(), problem.job_width()},
          plan.teamwork,
          call.accumulates,
          problem.fingerprint};
}

void launch_wave(const Stream& stream, const ReduceCall& call, const ReducePlan& plan,
                 std::span<const Tensor> outputs, const Wave& wave) {
  const ArgumentFor<ReduceParameters> own = arguments_for(call, plan, wave);
  KernelArguments arguments;
  arguments.add<ReduceParameters>(own);
  call.operands.collect(arguments);
  std::vector<Tensor> written(outputs.begin(), outputs.end());
  arguments.replace_last_outputs(written);
  const auto expand = [&](Declarer& declarer) {
    Scope s(declarer.builder());
    const auto parameters = declarer.declare<ReduceParameters>(own);
    call.operands.expand(declarer, s, [&](const ReduceView& view, const ReduceView* wide) {
      reduce_kernel(s, parameters, call.reduction, view, wide);
    });
  };
  kernel_for(call).launch(stream, Grid(wave.cubes, plan.units), std::move(arguments),
                          std::cref(expand), {});
}

} // namespace

std::vector<Tensor> tensors_in(const ReduceOperands& operands, ir::Space space) {
  KernelArguments arguments;
  operands.collect(arguments);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < arguments.tensors.size(); ++i) {
    if (arguments.spaces.span()[i] == space) {
      tensors.push_back(*arguments.tensors.span()[i]);
    }
  }
  return tensors;
}

void launch_reduce(const Stream& stream, const ReduceCall& call, const ReducePlan& plan,
                   std::span<const Tensor> outputs) {
  const std::int64_t cubes = plan.grid().cubes().x;
  if (!plan.teamwork.is_split) {
    return launch_wave(stream, call, plan, outputs, {{}, {}, cubes});
  }
  if (!stream.device().target().is_cpu()) {
    return launch_wave(stream, call, plan, outputs,
                       {stream.scratch(plan.scratch_words), {}, cubes});
  }
  const Tensor partials = stream.empty(u64, {plan.scratch_words});
  const std::int64_t senders = cubes - plan.tiles;
  launch_wave(stream, call, plan, outputs, {partials, as_index(0), senders});
  launch_wave(stream, call, plan, outputs, {partials, as_index(senders), plan.tiles});
}

} // namespace kiln::detail
