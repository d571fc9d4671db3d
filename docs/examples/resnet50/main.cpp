// A forward pass of ResNet-50 as one graph. It prints the time, and can save the logits.
#include "network.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iostream>
#include <stdexcept>

namespace {

using namespace kiln;

constexpr std::string_view usage =
    "usage: resnet50 [--batch 64] [--size 224] [--width 64] [--tune] [--logits FILE]";

struct Settings {
  std::int64_t batch = 64;
  std::int64_t size = 224;
  std::int64_t width = 64;
  std::string strategy{};
  /// For [batch, 1000] values of f32, with no header.
  std::string logits_file{};
};

std::int64_t parse_count(const std::string& flag, const std::string& text) {
  constexpr std::int64_t most = 4096;
  std::int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    throw std::invalid_argument(flag + " takes a number from 1 to 4096, and not " + text);
  }
  return count;
}

Settings parse_settings(const std::vector<std::string>& words, Settings settings) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& flag = words[i];
    const bool has_value = i + 1 < words.size();
    if (flag == "--tune") {
      settings.strategy = "autotune";
    } else if (flag == "--batch" && has_value) {
      settings.batch = parse_count(flag, words[++i]);
    } else if (flag == "--size" && has_value) {
      settings.size = parse_count(flag, words[++i]);
    } else if (flag == "--width" && has_value) {
      settings.width = parse_count(flag, words[++i]);
    } else if (flag == "--logits" && has_value) {
      settings.logits_file = words[++i];
    } else {
      throw std::invalid_argument(std::string(usage));
    }
  }
  return settings;
}

double median_milliseconds(const Stream& stream, const Graph& graph) {
  constexpr int warm_ups = 10;
  constexpr int replays = 51;
  for (int i = 0; i < warm_ups; ++i) {
    stream.replay(graph);
  }
  std::vector<Event> events{stream.record()};
  for (int i = 0; i < replays; ++i) {
    stream.replay(graph);
    events.push_back(stream.record());
  }
  std::vector<double> seconds(replays);
  for (int i = 0; i < replays; ++i) {
    seconds[i] = events[i + 1].time_since(events[i]).count();
  }
  std::ranges::sort(seconds);
  return seconds[replays / 2] * 1e3;
}

void save(const std::vector<float>& values, const std::string& path) {
  const std::span bytes = std::as_bytes(std::span(values));
  std::ofstream file(path, std::ios::binary);
  if (!file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush()) {
    throw std::runtime_error("cannot write " + path);
  }
}

/// The simulator would take hours over the real network, and a CPU minutes over a large batch.
Settings usual_settings(const Device& device) {
  if (device.name().starts_with("sim")) {
    return {.batch = 1, .size = 32, .width = 8};
  }
  return device.target().is_cpu() ? Settings{.batch = 1} : Settings{};
}

void run(const std::vector<std::string>& words) {
  const Device device = Device::open();
  const bool is_native = !device.name().starts_with("sim");
  const Settings settings = parse_settings(words, usual_settings(device));
  const Stream stream = device.new_stream();
  resnet::Draws draws;
  const resnet::Workshop workshop{stream, draws, settings.strategy};
  const resnet::Network network = resnet::draw_network(workshop, settings.width);
  const Tensor images = resnet::draw_images(workshop, settings.batch, settings.size);

  if (is_native && !settings.strategy.empty()) { // A capture takes stored winners, but never tunes.
    static_cast<void>(network(stream, images));
  }
  std::optional<Tensor> logits;
  const Graph graph = stream.capture([&] { logits = network(stream, images); });

  if (is_native) {
    std::cout << median_milliseconds(stream, graph) << " ms";
  } else {
    stream.replay(graph);
    std::cout << "not timed";
  }
  std::cout << " for a batch of " << settings.batch << " on " << device.name() << '\n';
  stream.synchronize();
  if (logits && !settings.logits_file.empty()) {
    save(stream.download_as<float>(*logits), settings.logits_file);
  }
}

} // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
