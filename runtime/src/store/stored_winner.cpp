// A winner is a JSON object, with its times in whole picoseconds.
#include "runtime/src/store/stored_winner.hpp"

#include "runtime/src/store/disk_cache.hpp"
#include "runtime/src/support/json.hpp"

#include <cmath>

namespace kiln::detail {
namespace {

std::int64_t in_picoseconds(double seconds) { return std::llround(seconds * 1e12); }

double in_seconds(std::int64_t picoseconds) { return static_cast<double>(picoseconds) * 1e-12; }

json::Value write_trial(const Trial& trial) {
  json::Object fields{{"candidate", as_utf8(trial.candidate)},
                      {"outcome", static_cast<int>(trial.outcome)},
                      {"note", as_utf8(trial.note)}};
  if (trial.microseconds) {
    fields["ps"] = in_picoseconds(*trial.microseconds * 1e-6);
  }
  return fields;
}

bool read_trial(const json::Value& value, json::Path path, Trial& trial) {
  json::ObjectMapper fields(value, path);
  std::uint64_t outcome = 0;
  std::optional<std::int64_t> time;
  if (!fields || !fields.map("candidate", trial.candidate) || !fields.map("outcome", outcome) ||
      !fields.map("ps", time) || !fields.map("note", trial.note)) {
    return false;
  }
  trial.outcome = static_cast<Trial::Outcome>(outcome);
  trial.microseconds = time ? std::optional(in_seconds(*time) * 1e6) : std::nullopt;
  return outcome <= static_cast<std::uint64_t>(Trial::Outcome::Skipped);
}

} // namespace

json::Value to_json(const StoredWinner& winner) {
  const TuningReport& report = winner.report;
  json::Array trials;
  for (const Trial& trial : report.trials) {
    trials.push_back(write_trial(trial));
  }
  return json::Object{{"name", winner.name},
                      {"architecture", winner.architecture},
                      {"multiprocessors", winner.multiprocessors},
                      {"operation", as_utf8(report.operation)},
                      {"key", as_utf8(report.key)},
                      {"trials", std::move(trials)},
                      {"winner", report.winner},
                      {"ps", in_picoseconds(report.seconds)}};
}

std::optional<StoredWinner> winner_from_json(const json::Value& value) {
  StoredWinner stored{.report = {.is_stored = true}};
  TuningReport& report = stored.report;
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  std::int64_t time = 0;
  if (!fields || !fields.map("name", stored.name) ||
      !fields.map("architecture", stored.architecture) ||
      !fields.map("multiprocessors", stored.multiprocessors) ||
      !fields.map("operation", report.operation) || !fields.map("key", report.key) ||
      !fields.map("winner", report.winner) || !fields.map("ps", time)) {
    return std::nullopt;
  }
  report.seconds = in_seconds(time);
  const json::Array* trials = value.getAsObject()->getArray("trials");
  bool is_whole = trials != nullptr && report.winner < trials->size() && stored.multiprocessors > 0;
  for (std::size_t i = 0; is_whole && i < trials->size(); ++i) {
    is_whole = read_trial((*trials)[i], root, report.trials.emplace_back());
  }
  return is_whole ? std::optional(std::move(stored)) : std::nullopt;
}

void store_winner(const DiskCache& cache, const std::string& key, const StoredWinner& winner) {
  cache.store(winner_format, key, '\n' + json_line(to_json(winner)));
}

std::optional<StoredWinner> load_winner(const DiskCache& cache, const std::string& key) {
  return winner_from_json(parse_json(cache.load(winner_format, key).body.value_or("")));
}

} // namespace kiln::detail
