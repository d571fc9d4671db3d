// kiln bench: times replays of a captured graph, so that the host's launch cost is left out.
#include "device.hpp"
#include "json.hpp"
#include "operands.hpp"
#include "output.hpp"
#include "subcommands.hpp"
#include "tuning.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::cli {
namespace {

/// Twice an H100's L2 cache, so that each call reads from memory.
constexpr std::size_t rotation_bytes = std::size_t{100} << 20;
constexpr std::size_t min_calls = 8;
constexpr std::size_t max_calls = 64;

struct Method {
  std::size_t input_sets;
  std::size_t calls;
  std::size_t warm_ups;
  std::size_t replays;
};

Method choose_method(const Device& device, std::size_t input_bytes) {
  if (is_simulator(device)) {
    return {.input_sets = 1, .calls = 1, .warm_ups = 0, .replays = 3};
  }
  const std::size_t sets =
      std::min((rotation_bytes / std::max<std::size_t>(input_bytes, 1)) + 1, max_calls);
  // Whole rounds, or a replay would start on the set that the one before it ended on.
  const std::size_t rounds = (min_calls + sets - 1) / sets;
  return {.input_sets = sets, .calls = rounds * sets, .warm_ups = 3, .replays = 11};
}

double median_microseconds(const Stream& stream, const Graph& graph, const Method& method) {
  for (std::size_t i = 0; i < method.warm_ups; ++i) {
    stream.replay(graph);
  }
  // All are queued before any is read, so that the device never waits for the host.
  std::vector<Event> events{stream.record()};
  for (std::size_t i = 0; i < method.replays; ++i) {
    stream.replay(graph);
    events.push_back(stream.record());
  }
  std::vector<double> seconds(method.replays);
  for (std::size_t i = 0; i < method.replays; ++i) {
    seconds[i] = events[i + 1].time_since(events[i]).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2] * 1e6 / static_cast<double>(method.calls);
}

/// An operand that is a result too counts once.
std::size_t bytes_touched(std::span<const Tensor> operands, const std::vector<Result>& results) {
  std::size_t bytes = 0;
  for (const Tensor& operand : operands) {
    bytes += byte_count(operand.dtype(), operand.shape());
  }
  for (const Result& result : results) {
    if (std::ranges::count(operands, result.tensor.address(), &Tensor::address) == 0) {
      bytes += byte_count(result.tensor.dtype(), result.tensor.shape());
    }
  }
  return bytes;
}

void report(const Arguments& arguments, const Call& call, const Device& device,
            const std::string& plan, const Method& method, std::size_t bytes, double microseconds) {
  const double rate = microseconds > 0 ? static_cast<double>(bytes) / microseconds / 1e3 : 0;
  if (!arguments.json) {
    print(fmt::format("{:.2f} us, {:.4g} GB/s on {}\nplan: {}\n", microseconds, rate, device.name(),
                      plan));
    for (const TuningReport& tuning : tuning_reports(device)) {
      print(to_text(tuning));
    }
    return;
  }
  print(json_line([&](Json& json) {
    json.object([&] {
      json.attribute("operation", json_text(call.name()));
      json.attribute("device", device.name());
      json.attribute("plan", plan);
      json.attribute("us", microseconds);
      json.attribute("gb_per_s", rate);
      json.attribute("bytes", bytes);
      json.attribute("calls", method.calls);
      json.attribute("replays", method.replays);
      json.attributeArray("tuning", [&] {
        for (const TuningReport& tuning : tuning_reports(device)) {
          write_report(json, tuning);
        }
      });
    });
  }));
}

} // namespace

void bench(const Arguments& arguments) {
  const std::unique_ptr<Call> call = make_call(arguments);
  const Device device = open_running_device(arguments);
  const Stream stream = device.new_stream();
  const std::vector<Array> operands = call->load(stream);
  std::size_t input_bytes = 0;
  for (const Array& operand : operands) {
    input_bytes += operand.bytes.size();
  }
  const Method method = choose_method(device, input_bytes);
  std::vector<std::vector<Tensor>> sets(method.input_sets);
  std::ranges::generate(sets, [&] { return upload(stream, operands); });

  if (is_simulator(device)) {
    note("this is the simulator's time, which says nothing about a GPU's");
  }
  // The first call compiles and tunes, so it stays out of the graph, and settles the plan.
  const std::vector<Result> results = call->run(stream, sets[0]);
  const std::string plan = call->plan(device, sets[0]);
  note_plan(arguments, device, *call, sets[0]);
  note_kernels(arguments, device);
  const Graph graph = stream.capture([&] {
    for (std::size_t i = 0; i < method.calls; ++i) {
      static_cast<void>(call->run(stream, sets[i % sets.size()]));
    }
  });
  report(arguments, *call, device, plan, method, bytes_touched(sets[0], results),
         median_microseconds(stream, graph, method));
}

} // namespace kiln::cli
