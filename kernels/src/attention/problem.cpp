// Refuses a wrong call of attention, and brings a right one to one form.
#include "kernels/src/attention/problem.hpp"

#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail::attention {
namespace {

constexpr std::int64_t most_width = 256;
/// Positions are i32, and the sum of three must fit.
constexpr std::int64_t most_length = std::int64_t{1} << 29;

/// Words each refusal with the operation's name.
class Checker {
public:
  explicit Checker(std::string_view operation) : operation_(operation) {}

  template <class... T>
  void require(bool holds, fmt::format_string<T...> what, T&&... values) const {
    if (!holds) {
      throw_error(ErrorKind::InvalidArgument, "{} takes {}", operation_,
                  fmt::format(what, std::forward<T>(values)...));
    }
  }

  void check_operands(const Problem& problem) const {
    const auto& [q, k, v, table] = std::tie(problem.q, problem.k, problem.v, problem.table);
    const std::string given =
        fmt::format("and not {}, {} and {}", describe(q), describe(k), describe(v));
    require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4,
            "queries, keys and values of [batch, heads, length, width], {}", given);
    require(q.dtype() == f16 || q.dtype() == bf16 || q.dtype() == f32, "f16, bf16 or f32, {}",
            given);
    require(k.dtype() == v.dtype() && (k.dtype() == q.dtype() || (table && is_fp8(k.dtype()))),
            "queries, keys and values of one dtype{}, {}", table ? ", or a cache of fp8" : "",
            given);
    require(q.shape(3) == k.shape(3), "queries and keys of one width, {}", given);
    for (const std::int64_t width : {q.shape(3), v.shape(3)}) {
      require(width > 0 && width <= most_width && width % 8 == 0,
              "widths that are multiples of 8, up to {}, {}", most_width, given);
    }
    require(std::equal(k.shape().begin(), k.shape().end() - 1, v.shape().begin()),
            "keys and values that differ only in their width, {}", given);
    require(table || k.shape(0) == q.shape(0), "queries and keys with the same batch, {}", given);
    require(problem.group() * problem.shared_heads() == problem.heads(),
            "keys whose heads divide those of the queries, {}", given);
    require(!table || (table->rank() == 2 && table->shape(0) == q.shape(0) && has_indices(*table)),
            "a table of i32 or i64 with a row for each of its {} sequences, and not {}", q.shape(0),
            table ? describe(*table) : "");
    require(std::max(problem.queries(), problem.keys()) <= most_length,
            "lengths of up to {}, and not {} queries and {} keys", most_length, problem.queries(),
            problem.keys());
  }

  void check_sequences(const Problem& problem) const {
    const ops::AttentionOptions& options = problem.options;
    check_counts("query_lengths", options.query_lengths, problem.batch());
    check_counts(problem.table ? "lengths" : "key_lengths", options.key_lengths, problem.batch());
    if (!options.query_ends && !options.key_ends) {
      return;
    }
    require(options.query_ends && options.key_ends, "query_ends and key_ends together");
    require(!options.query_lengths && !options.key_lengths, "ends or lengths, and not both");
    require(problem.batch() == 1, "packed sequences in a batch of 1, and not {}", problem.batch());
    const std::int64_t sequences = options.query_ends ? options.query_ends->size() : 0;
    check_counts("query_ends", options.query_ends, sequences);
    check_counts("key_ends", options.key_ends, sequences);
  }

  void check_forward(const Problem& problem, const ops::AttentionResults& forward) const {
    const auto check = [&](std::string_view name, const Tensor& x, StorageType dtype,
                           const Dims& shape) {
      require(x.dtype() == dtype && x.shape() == shape, "{} of {} {}, and not {}", name,
              name_of(dtype), to_string(shape), describe(x));
    };
    const Dims shape = problem.result_shape();
    check("a result", forward.result, problem.q.dtype(), shape);
    check("a log-sum-exp", forward.log_sum_exp, f32, {shape[0], shape[1], shape[2]});
    check("a gradient", forward.gradient, problem.q.dtype(), shape);
    require(problem.options.score.has_value() == problem.options.score_derivative.has_value(),
            "score and score_derivative together");
  }

  [[nodiscard]] Tensor broadcast(std::string_view name, const Tensor& x, const Dims& shape) const {
    const auto fits = [](std::int64_t own, std::int64_t wanted) {
      return own == wanted || own == 1;
    };
    require(x.rank() <= shape.size() &&
                std::equal(x.shape().begin(), x.shape().end(), shape.end() - x.rank(), fits),
            "{} that broadcasts to {}, and not {}", name, to_string(shape), describe(x));
    return x.broadcast_to(shape);
  }

  [[nodiscard]] TracedFunction traced(std::string_view name, const Elementwise& function,
                                      const std::vector<StorageType>& dtypes, StorageType result,
                                      const Target& target) const {
    TracedFunction made = function.trace_lanes(dtypes, 1, target);
    require(made.result_dtypes() == std::vector{result},
            "a {} function that gives one {}, and not {}", name, name_of(result),
            fmt::join(llvm::map_range(made.result_dtypes(),
                                      [](StorageType dtype) { return name_of(dtype); }),
                      ", "));
    return made;
  }

private:
  static bool has_indices(const Tensor& x) { return x.dtype() == i32 || x.dtype() == i64; }

  void check_counts(std::string_view name, const std::optional<Tensor>& counts,
                    std::int64_t sequences) const {
    if (counts) {
      require(has_indices(*counts) && counts->shape() == Dims{sequences},
              "{} of i32 or i64 with the shape [{}], and not {}", name, sequences,
              describe(*counts));
    }
  }

  std::string_view operation_;
};

void settle_tensors(const Checker& checker, Problem& problem) {
  ops::AttentionOptions& options = problem.options;
  const Dims shape{problem.batch(), problem.heads(), problem.queries(), problem.keys()};
  if (options.bias) {
    checker.require(kind_of(options.bias->dtype()) == Kind::Float,
                    "a bias of floats, and not {}; give bools as the mask",
                    describe(*options.bias));
    options.bias = checker.broadcast("a bias", *options.bias, shape);
  }
  if (options.mask) {
    checker.require(options.mask->dtype() == boolean,
                    "a mask of bools, and not {}; give floats as the bias",
                    describe(*options.mask));
    options.mask = checker.broadcast("a mask", *options.mask, shape);
  }
  checker.require(options.extras.empty() || options.score || options.visible,
                  "extras only with a score or a visible function");
  for (Tensor& extra : options.extras) {
    extra = checker.broadcast("an extra", extra, shape);
  }
  for (std::optional<Tensor>* factor : {&options.key_scale, &options.value_scale}) {
    if (*factor) {
      checker.require(problem.table && (*factor)->dtype() == f32,
                      "scales of f32 for a cache in pages alone, and not {}", describe(**factor));
      *factor = checker.broadcast("a scale", **factor, {problem.shared_heads()});
    }
  }
}

/// A placeholder with dense rows, whose other axes lie in memory as those of `like` do.
Tensor laid_out_like(const Tensor& like, const Dims& shape) {
  Dims strides{0, 0, 0, 1};
  std::int64_t size = shape[3];
  const Dims order = memory_order(like);
  for (const std::int64_t axis : llvm::reverse(order)) {
    if (axis < 3) {
      strides[static_cast<int>(axis)] = size;
      size *= std::max<std::int64_t>(shape[static_cast<int>(axis)], 1);
    }
  }
  return Tensor::placeholder(like.dtype(), {element_count(shape)}).view(shape, strides);
}

} // namespace

Problem::Problem(const Call& call)
    : q(call.operands[0]), k(call.operands[1]), v(call.operands[2]), options(call.options) {
  const Checker checker(call.operation);
  if (call.operands.size() == paged_form) {
    checker.require(!options.query_lengths && !options.key_lengths && !is_packed() &&
                        !options.key_ends,
                    "no lengths or ends but those of its cache");
    table = call.operands[3];
    options.key_lengths = call.operands[4];
  }
  checker.check_operands(*this);
  checker.check_sequences(*this);
  if (call.operands.size() == backward_form) {
    checker.check_forward(*this, forward.emplace(ops::AttentionResults{
                                     call.operands[3], call.operands[4], call.operands[5]}));
  } else {
    options.score_derivative.reset();
  }
  checker.require(std::isfinite(scale()) && is_in_range_of_f32(scale() * 2),
                  "a finite scale in the range of f32, and not {}", scale());
  const double cap = options.soft_cap.value_or(1);
  checker.require(cap > 0 && std::isfinite(cap) && is_in_range_of_f32(cap) &&
                      is_in_range_of_f32(scale() / cap),
                  "a positive soft_cap in the range of f32, and not {}", cap);
  settle_tensors(checker, *this);
  std::vector<StorageType> dtypes = position_dtypes();
  if (options.visible) {
    options.visible = checker.traced("visible", *options.visible, dtypes, boolean, call.target);
  }
  if (options.score) {
    dtypes.insert(dtypes.begin(), f32);
    options.score = checker.traced("score", *options.score, dtypes, f32, call.target);
  }
  if (options.score_derivative) {
    options.score_derivative =
        checker.traced("score_derivative", *options.score_derivative, dtypes, f32, call.target);
  }
  if (keys() == 0 || q.size() == 0) { // There is no score, and these may have no element to read.
    options.bias = options.mask = std::nullopt;
    options.score = options.score_derivative = options.visible = std::nullopt;
    options.extras.clear();
  }
}

double Problem::scale() const {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape(3))));
}

std::vector<StorageType> Problem::position_dtypes() const {
  std::vector<StorageType> dtypes(4, i32);
  std::ranges::transform(options.extras, std::back_inserter(dtypes), &Tensor::dtype);
  return dtypes;
}

std::vector<Tensor> Problem::results() const {
  if (forward) {
    return {laid_out_like(q, q.shape()), laid_out_like(k, k.shape()), laid_out_like(v, v.shape())};
  }
  const Tensor result = laid_out_like(q, result_shape());
  if (options.log_sum_exp) {
    return {result, Tensor::placeholder(f32, {batch(), heads(), queries()})};
  }
  return {result};
}

Problem Problem::transposed() const {
  Problem other = *this;
  other.is_transposed = !is_transposed;
  ops::AttentionOptions& own = other.options;
  std::swap(own.query_lengths, own.key_lengths);
  std::swap(own.query_ends, own.key_ends);
  const auto turned = [](const Tensor& x) { return x.permute({0, 1, 3, 2}); };
  for (std::optional<Tensor>* x : {&own.bias, &own.mask}) {
    *x = *x ? std::optional(turned(**x)) : std::nullopt;
  }
  std::ranges::transform(own.extras, own.extras.begin(), turned);
  return other;
}

} // namespace kiln::detail::attention
