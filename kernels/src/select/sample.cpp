// Sampling with no sort. A team draws a token from all that are left, and accepts it if the better
// ones have less than top_p of the probability. If not, only those better ones are left. Each draw
// is from a superset of the right tokens, so an accepted one has just the right distribution.
#include "kernels/src/common/matrix_of_rows.hpp"
#include "kernels/src/common/randomness.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/select/routines.hpp"

#include <numbers>

namespace kiln {
namespace detail::selection {
namespace {

using SampleCall = ops::Call<ops::SampleOptions>;

constexpr int loads_in_flight = 8;
/// A row this long takes the larger cube, and if the rows are few, a cluster.
constexpr std::int64_t least_long_row = 8192;
constexpr int cluster_cubes = 8;

/// A kernel's parameter: one number, or a column with one for each row.
struct Setting {
  Number given;
  std::optional<In<Number>> each;

  [[nodiscard]] Number at(const Int& row) const {
    return each ? cast(Number(View(*each)[{row, 0}]), given.dtype()) : given;
  }
};

struct Runner {
  Float time;
  Int member;
};

/// One row. A token's *grade* is its key above its position, such that no two are equal, and of
/// equal logits the first has the higher grade. The tokens that are left are those from a `floor`
/// of grades up.
class Sampler {
public:
  Sampler(Scope& s, const In<Float>& logits, const Int& row, const Randomness& randomness)
      : s_(s), logits_(logits), row_(row), seed_(randomness.seed()), counter_(randomness.counter()),
        team_(s, static_cast<int>(s.cube_dim().count()),
              {.spans_cluster = s.cluster_dim().count() > 1}),
        members_(s.cube_dim().count() * s.cluster_dim().count()),
        member_((s.cube_pos_in_cluster() * s.cube_dim().count()) + s.unit_pos()),
        position_bits_(32 - leading_zeros(cast(logits.shape(1), u32))),
        last_position_((s.constant(1, u64) << position_bits_) - 1), draws_(s.constant(0, u64)) {}

  [[nodiscard]] Int best_token() const {
    Var best = Int(s_.constant(0, u64));
    for_each_own(
        [&](const Int& token, const Float& logit) { best = max(best, grade_of(token, logit)); });
    return cast(~team_.max(best) & last_position_, index_type);
  }

  [[nodiscard]] Float logit_of(const Int& token) const { return View(logits_)[{row_, token}]; }

  /// The floor of the best `k`.
  [[nodiscard]] Int floor_of(const Int& k) const {
    const Threshold threshold = find_threshold(
        s_, u64, position_bits_ + key_bits(logits_.dtype()), k, [&](const auto& visit) {
          for_each_own(
              [&](const Int& token, const Float& logit) { visit(grade_of(token, logit)); });
        });
    return threshold.low;
  }

  /// `peak` is the greatest logit, which is finite.
  [[nodiscard]] Int draw(const Int& first_floor, const Float& peak, const Float& temperature,
                         const Float& top_p) {
    Var floor = first_floor;
    const Float half_peak = peak * 0.5; // The difference of two halves cannot overflow.
    const Float sharpness =
        min(2 * std::numbers::log2e / temperature, std::numeric_limits<float>::max());
    const auto weight_from = [&](const Int& first, const Int& stride) {
      Var sum = Float(s_.constant(0, f32));
      for_each(first, stride, [&](const Int& token, const Float& logit) {
        sum += select(grade_of(token, logit) >= floor,
                      approx::exp2(((widen(logit) * 0.5) - half_peak) * sharpness), 0);
      });
      return sum.get();
    };
    const Int all = s_.constant(members_, index_type);
    Var own = weight_from(member_, all);
    const Float limit = top_p * team_.sum(own);
    Var token = Int(s_.constant(0, index_type));
    Var is_accepted = Bool(s_.constant(false, boolean));
    s_.while_([&] { return !is_accepted; },
              [&] {
                // One member wins, and its tokens are shared out again, until it has only one.
                token = winner(own);
                Var stride = cast(all, i64);
                s_.while_([&] { return cast(token, i64) + stride < cast(logits_.shape(1), i64); },
                          [&] {
                            const auto within_row = [&](const Int& x) {
                              return cast(min(x, cast(logits_.shape(1), i64)), index_type);
                            };
                            const Float share = weight_from(
                                within_row(cast(token, i64) + (stride * cast(member_, i64))),
                                within_row(stride * members_));
                            token += winner(share) * cast(stride, index_type);
                            stride *= members_;
                          });
                is_accepted = top_p >= 1;
                s_.if_(!is_accepted, [&] {
                  floor = grade_of(token, logit_of(token)) + 1;
                  own = weight_from(member_, all);
                  const Float better = team_.sum(own);
                  is_accepted = (better < limit) | (better == 0);
                });
              });
    return token;
  }

private:
  using Visit = std::function<void(const Int& token, const Float& logit)>;

  void for_each(const Int& first, const Int& stride, const Visit& visit) const {
    for (const Int token : s_.range(first, logits_.shape(1), stride).unroll(loads_in_flight)) {
      visit(token, logit_of(token));
    }
  }
  void for_each_own(const Visit& visit) const {
    for_each(member_, s_.constant(members_, index_type), visit);
  }

  [[nodiscard]] Int grade_of(const Int& token, const Float& logit) const {
    return (cast(key_of(logit), u64) << position_bits_) | (last_position_ - cast(token, u64));
  }

  /// A race in which each member's time is exponential, with its weight as the rate.
  [[nodiscard]] Int winner(const Float& weight) {
    const Int position = (cast(row_, u64) << 32) + (draws_ * members_) + cast(member_, u64);
    draws_ += 1;
    const Float chance =
        (cast(lane(random_bits(seed_, position, counter_), 0), f32).as<Float>() + 0.5) * 0x1p-32F;
    const Float time = min(-log1p(-chance) / weight, std::numeric_limits<float>::max());
    const Runner own{select(weight > 0, time, std::numeric_limits<float>::infinity()),
                     cast(member_, i32)};
    const auto earlier = [](const Runner& a, const Runner& b) {
      return select((a.time < b.time) | ((a.time == b.time) & (a.member < b.member)), a, b);
    };
    return cast(team_.all_reduce(own, earlier).member, index_type);
  }

  Scope& s_;
  In<Float> logits_;
  Int row_;
  Int seed_;
  Int counter_;
  Team team_;
  std::int64_t members_;
  Int member_;
  Int position_bits_;
  Int last_position_;
  Var<Int> draws_;
};

void sample_kernel(Scope& s, In<Float> logits, const Setting& temperatures, const Setting& top_ks,
                   const Setting& top_ps, const Randomness& randomness, Out<Int> tokens) {
  const Int row = s.cluster_pos();
  const auto temperature = temperatures.at(row).as<Float>();
  const auto top_k = top_ks.at(row).as<Int>();
  const auto top_p = top_ps.at(row).as<Float>();
  const auto required = [&](const Bool& holds, const std::string& what) {
    s.assert_(holds, what);
    return holds;
  };
  Var is_valid = required((temperature >= 0) & !is_inf(temperature),
                          "a temperature is finite and not negative");
  is_valid &= required(top_k >= 0, "a top_k is from 0 to 2^63 - 1");
  is_valid &= required((top_p >= 0) & (top_p <= 1), "a top_p is from 0 to 1");

  Sampler sampler(s, logits, row, randomness);
  Var token = sampler.best_token();
  const Float peak = widen(sampler.logit_of(token));
  s.if_(is_valid & (temperature > 0) & (top_k != 1) & (top_p > 0) & !is_inf(peak) & !is_nan(peak),
        [&] {
          Var floor = Int(s.constant(0, u64));
          s.if_((top_k > 0) & (top_k < cast(logits.shape(1), i64)),
                [&] { floor = sampler.floor_of(top_k); });
          token = sampler.draw(floor, peak, temperature, top_p);
        });
  s.if_((s.unit_pos() == 0) & (s.cube_pos_in_cluster() == 0),
        [&] { View(tokens)[{row, 0}] = cast(token, i64); });
  if (s.cluster_dim().count() > 1) {
    s.cluster_barrier(); // Another cube may still be reading this one's shared memory.
  }
}

Dims rows_of(const Tensor& logits) {
  return std::vector(logits.shape().begin(), logits.shape().end() - 1);
}

void check_setting(std::string_view name, bool is_given, const std::optional<Tensor>& each,
                   Kind kind, const Dims& rows) {
  if (each && is_given) {
    throw_error(ErrorKind::InvalidArgument, "sample takes {0} or {0}s, and not both", name);
  }
  if (each && (kind_of(each->dtype()) != kind || (each->rank() > 0 && each->shape() != rows))) {
    throw_error(ErrorKind::InvalidArgument,
                "sample takes {}s of {} with the shape {} or [], and not {}", name,
                kind == Kind::Int ? "integers" : "floats", to_string(rows), describe(*each));
  }
}

std::vector<Tensor> infer_sample(const SampleCall& call) {
  const Tensor& logits = call.operands[0];
  const ops::SampleOptions& options = call.options;
  if (kind_of(logits.dtype()) != Kind::Float || logits.dtype() == f64 || logits.rank() == 0 ||
      logits.shape(-1) == 0 || logits.shape(-1) > most_length) {
    throw_error(ErrorKind::InvalidArgument,
                "sample takes floats of up to 32 bits, in rows of 1 to {} logits, and not {}",
                most_length, describe(logits));
  }
  const Dims rows = rows_of(logits);
  check_setting("temperature", options.temperature.has_value(), options.temperatures, Kind::Float,
                rows);
  check_setting("top_k", options.top_k.has_value(), options.top_ks, Kind::Int, rows);
  check_setting("top_p", options.top_p.has_value(), options.top_ps, Kind::Float, rows);
  check_randomness("sample", {options.seed, options.state});
  return {Tensor::placeholder(i64, rows)};
}

Grid grid_for(const Target& target, std::int64_t rows, std::int64_t length) {
  if (target.is_cpu() || length < least_long_row) {
    return {rows, 128};
  }
  const bool are_few = target.max_cubes_per_cluster >= cluster_cubes &&
                       rows * cluster_cubes <= target.multiprocessors;
  return are_few ? Grid(rows * cluster_cubes, 1024, cluster_cubes) : Grid(rows, 1024);
}

void launch_sample(const Stream& stream, const SampleCall& call, const Grid& grid) {
  static const Kernel kernel{
      "sample", sample_kernel,
      library_options({"logits", "temperatures", "top_ks", "top_ps", "randomness", "tokens"})};
  const ops::SampleOptions& options = call.options;
  const Tensor& out = call.output();
  const auto setting = [&](Scalar given,
                           const std::optional<Tensor>& each) -> Parameter<Setting>::Argument {
    return {given,
            each ? std::optional(read_as_rows(
                       stream, each->broadcast_to(out.shape()).unsqueeze(out.rank()), out.rank()))
                 : std::nullopt};
  };
  with_randomness(stream, {options.seed, options.state}, [&](const auto& randomness) {
    if (out.size() == 0) {
      return;
    }
    const RowsToWrite tokens(stream, out.unsqueeze(out.rank()), out.rank());
    kernel.launch(
        stream, grid, read_as_rows(stream, call.operands[0], out.rank()),
        setting(static_cast<float>(options.temperature.value_or(1)), options.temperatures),
        setting(options.top_k.value_or(0), options.top_ks),
        setting(static_cast<float>(options.top_p.value_or(1)), options.top_ps), randomness,
        tokens.get());
    tokens.finish();
  });
}

const ops::TypedOperation<ops::SampleOptions>& sample_operation() {
  using Options = ops::SampleOptions;
  using Option = ops::Option<Options>;
  static const auto& operation = *new ops::TypedOperation<Options>({
      .name = "sample",
      .summary = "a position in each row of logits, drawn with the probabilities of its softmax",
      .options = {Option{"temperature", &Options::temperature,
                         "What the logits are divided by (1); 0 takes the best"}
                      .within(0, std::numeric_limits<float>::max()),
                  Option{"top_k", &Options::top_k, "Keep only so many of the best (all)"}.within(0),
                  Option{"top_p", &Options::top_p,
                         "Then keep the fewest best that have this share of the probability (1)"}
                      .within(0, 1),
                  {"temperatures", &Options::temperatures, "A temperature for each row"},
                  {"top_ks", &Options::top_ks, "A top_k for each row"},
                  {"top_ps", &Options::top_ps, "A top_p for each row"},
                  seed_option<Options>(),
                  state_option<Options>()},
      .infer = infer_sample,
      .plan =
          [](const Stream& on, const SampleCall& call) {
            launch_sample(on, call,
                          grid_for(call.target, std::max<std::int64_t>(call.output().size(), 1),
                                   call.operands[0].shape(-1)));
          },
      .menu =
          [](const Stream& on, const SampleCall& call) {
            for (const auto& [rows, length] : {std::pair<std::int64_t, std::int64_t>{1, 1},
                                               {1, least_long_row},
                                               {call.target.multiprocessors, least_long_row}}) {
              launch_sample(on, call, grid_for(call.target, rows, length));
            }
          },
  });
  return operation;
}

} // namespace
} // namespace detail::selection

using detail::selection::sample_operation;

std::vector<ops::Operation> detail::sample_operations() { return {sample_operation()}; }

Tensor ops::sample(const Stream& stream, const Tensor& logits, const SampleOptions& options) {
  return sample_operation()(stream, {&logits, 1}, options).front();
}

void ops::sample(const Stream& stream, const Tensor& logits, const Tensor& out,
                 const SampleOptions& options) {
  sample_operation().into(stream, {&logits, 1}, {&out, 1}, options);
}

} // namespace kiln
