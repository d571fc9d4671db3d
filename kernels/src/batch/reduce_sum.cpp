// Pieces take turns on two streams, so that the bus is busy with one while the other is summed.
#include "ir/src/fail.hpp"
#include "kernels/src/batch/request.hpp"

#include <kiln/kernels/reduce_sum.hpp>
#include <kiln/kernels/registry.hpp>
#include <kiln/kernels/sum.hpp>

#include <numeric>

namespace kiln {
namespace detail {
namespace {

/// 64 MiB: long enough on the bus to hide the gap between two uploads. Two are on the device.
constexpr std::size_t piece_values = std::size_t{1} << 24;

/// Its sum needs more bits than f32 has, and its length is no multiple of a vector's.
constexpr int known_count = 10'001;

Tensor queue_piece_sum(const Stream& stream, std::span<const float> values,
                       const SumStrategy& strategy) {
  Tensor total = stream.empty(f64, {});
  ops::sum(stream, stream.upload(std::as_bytes(values), f32, {std::ssize(values)}), total,
           strategy);
  return total;
}

double sum_in_pieces(const BatchCall& call, std::span<const float> values,
                     const SumStrategy& strategy) {
  const std::array streams{call.stream, call.stream.device().new_stream()};
  std::vector<Tensor> totals;
  for (std::size_t at = 0; at < values.size(); at += piece_values) {
    if (BatchClock::now() >= call.context.deadline.value_or(no_deadline)) {
      fail(ErrorKind::Timeout, "the deadline passed after {} of {} values", at, values.size());
    }
    totals.push_back(queue_piece_sum(streams[totals.size() % 2],
                                     values.subspan(at, std::min(piece_values, values.size() - at)),
                                     strategy));
  }
  double sum = 0;
  for (std::size_t piece = 0; piece < totals.size(); ++piece) {
    sum += streams[piece % 2].download<double>(totals[piece]).front();
  }
  return sum;
}

ReduceSumOutput sum_on_device(const BatchCall& call, const ReduceSumInput& input) {
  const SumStrategy strategy = SumStrategy::parse(call.config.strategy);
  const std::span<const float> values = input.values;
  const double sum =
      values.size() > piece_values
          ? sum_in_pieces(call, values, strategy)
          : call.stream.download<double>(queue_piece_sum(call.stream, values, strategy)).front();
  return {.sum = sum, .count = values.size()};
}

void check_sum_input(const ReduceSumInput& input, const KernelConfig& config) {
  if (input.values.size() > config.max_input_size) {
    fail(ErrorKind::InvalidArgument,
         "the input has {} values, and max_input_size is {}; split it, or raise the limit",
         input.values.size(), config.max_input_size);
  }
}

/// Plans the shortest piece and the longest, so that a strategy is refused before it fails
/// requests.
void check_sum_strategy_fits(const Device& device, const std::string& strategy) {
  const Device dry = Device::open("dry", {.target = device.target()});
  for (const std::int64_t count : {std::int64_t{1}, std::int64_t{piece_values}}) {
    const std::array piece{dry.stream().empty(f32, {count})};
    static_cast<void>(
        ops::find_operation("sum").plan(dry, piece, {.strategy = strategy, .out_dtype = f64}));
  }
}

ReduceSum::Steps reduce_sum_steps() {
  std::vector<float> counting(known_count);
  std::iota(counting.begin(), counting.end(), 1.0F);
  return {.compute = sum_on_device,
          .known_input = {std::move(counting)},
          .is_known_output =
              [](const ReduceSumOutput& output) {
                return output.count == known_count &&
                       output.sum == known_count * (known_count + 1.0) / 2;
              },
          .validate_input = check_sum_input,
          .validate_strategy = check_sum_strategy_fits};
}

} // namespace
} // namespace detail

ReduceSum::ReduceSum() : ReduceSum(Device::open()) {}

ReduceSum::ReduceSum(const Device& device, const KernelConfig& config)
    : BatchKernel({.id = "reduce_sum", .description = "Adds f32 values in f64"},
                  detail::reduce_sum_steps(), device, config) {}

} // namespace kiln
