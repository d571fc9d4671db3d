// Two threads take turns at the pieces, each on a stream of its own. So the bus is busy with one
// piece while another is summed, or is starting or ending.
#include "ir/src/default_float_environment.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/serving/request.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <kiln/kernels/reduce_sum.hpp>
#include <kiln/kernels/sum.hpp>
#include <kiln/runtime/background.hpp>

#include <cstring>
#include <numeric>

namespace kiln {
namespace detail {
namespace {

/// 64 MiB: enough to keep every thread of an upload busy. Two are on the device at once.
constexpr std::size_t piece_values = std::size_t{1} << 24;

/// The health check adds 1 to this. So many are uploaded, and their sum has more bits than f32.
constexpr int known_count = 20'001;

/// The kernel reads the values and writes the total across the bus, since two transfers would take
/// longer than all the rest.
double sum_in_place(const Stream& stream, std::span<const float> values,
                    const SumStrategy& strategy) {
  double sum = 0;
  Access::state(stream).queue().lend_host_memory([&](std::byte* memory) {
    std::byte* const total = memory + Queue::lent_bytes - sizeof sum;
    std::ranges::copy(std::as_bytes(values), memory);
    ops::sum(stream, stream.wrap(memory, f32, {std::ssize(values)}), stream.wrap(total, f64, {}),
             strategy);
    stream.synchronize();
    std::memcpy(&sum, total, sizeof sum);
  });
  return sum;
}

/// The sum of every other piece, starting with piece `first`.
double sum_alternate_pieces(const Stream& stream, std::span<const float> values, std::size_t first,
                            const SumStrategy& strategy, BatchClock::time_point deadline) {
  std::vector<Tensor> totals;
  for (std::size_t at = first * piece_values; at < values.size(); at += 2 * piece_values) {
    if (BatchClock::now() >= deadline) {
      throw_error(ErrorKind::Timeout, "the deadline passed after {} of {} values", at,
                  values.size());
    }
    const std::span piece = values.subspan(at, std::min(piece_values, values.size() - at));
    ops::sum(stream, stream.upload(std::as_bytes(piece), f32, {std::ssize(piece)}),
             totals.emplace_back(stream.empty(f64, {})), strategy);
  }
  double sum = 0;
  for (const Tensor& total : totals) {
    sum += stream.download<double>(total).front();
  }
  return sum;
}

double sum_of(const BatchCall& call, std::span<const float> values) {
  const DefaultFloatEnvironment environment; // The host adds the pieces' totals.
  const SumStrategy strategy = SumStrategy::parse(call.config.strategy);
  if (values.size_bytes() + sizeof(double) <= Queue::lent_bytes) {
    return sum_in_place(call.stream, values, strategy);
  }
  const auto sum_from = [&](const Stream& stream, std::size_t first) {
    return sum_alternate_pieces(stream, values, first, strategy,
                                call.context.deadline.value_or(no_deadline));
  };
  if (values.size() <= piece_values) {
    return sum_from(call.stream, 0);
  }
  // Deferred if no thread can be started. That attempt would consume an argument, so it has none.
  const Stream second = call.stream.device().new_stream();
  std::future<double> odd =
      std::async(std::launch::async | std::launch::deferred, [&] { return sum_from(second, 1); });
  const double even = sum_from(call.stream, 0);
  return even + odd.get();
}

ReduceSumOutput sum_on_device(const BatchCall& call, const ReduceSumInput& input) {
  return {.sum = sum_of(call, input.values), .count = input.values.size()};
}

void check_sum_input(const ReduceSumInput& input, const KernelConfig& config) {
  if (input.values.size() > config.max_input_size) {
    throw_error(ErrorKind::InvalidArgument,
                "the input has {} values, and max_input_size is {}; split it, or raise the limit",
                input.values.size(), config.max_input_size);
  }
}

/// Gets the kernels of the shortest piece and the longest, so that a strategy is refused before it
/// fails requests.
void check_sum_strategy_fits(const Device& device, const std::string& text) {
  const SumStrategy strategy = SumStrategy::parse(text);
  compile_in_background(device, [&](const Stream& stream) {
    for (const std::int64_t count : {std::int64_t{1}, std::int64_t{piece_values}}) {
      ops::sum(stream, stream.empty(f32, {count}), stream.empty(f64, {}), strategy);
    }
  }).get();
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
