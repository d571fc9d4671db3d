// An entry's body is JSON. It names the operation, the key and the candidates for people only.
// Times are whole picoseconds, since LLVM writes and reads a fraction as the host's locale does.
#include "runtime/src/tune/report_file.hpp"

#include <llvm/Support/JSON.h>

#include <cmath>

namespace kiln::detail {
namespace {

namespace json = llvm::json;

constexpr DiskCache::Format report_format{.first_line = "kiln tuning 1\n", .extension = ".ktune"};

/// A user's text may hold bytes that are not UTF-8, and JSON may not.
std::string as_utf8(const std::string& text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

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
  if (!fields || !fields.map("outcome", outcome) || !fields.map("ps", time) ||
      !fields.map("note", trial.note)) {
    return false;
  }
  trial.outcome = static_cast<Trial::Outcome>(outcome);
  trial.microseconds = time ? std::optional(in_seconds(*time) * 1e6) : std::nullopt;
  return outcome <= static_cast<std::uint64_t>(Trial::Outcome::Skipped);
}

bool read_report(const json::Value& value, TuningReport& report) {
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  std::uint64_t winner = 0;
  std::int64_t time = 0;
  if (!fields || !fields.map("winner", winner) || !fields.map("ps", time)) {
    return false;
  }
  report.winner = winner;
  report.seconds = in_seconds(time);
  const json::Array* trials = value.getAsObject()->getArray("trials");
  bool is_whole =
      trials != nullptr && trials->size() == report.trials.size() && winner < trials->size();
  for (std::size_t i = 0; is_whole && i < trials->size(); ++i) {
    is_whole = read_trial((*trials)[i], root, report.trials[i]);
  }
  return is_whole;
}

} // namespace

void store_report(const DiskCache& cache, const std::string& name, const TuningReport& report) {
  json::Array trials;
  for (const Trial& trial : report.trials) {
    trials.push_back(write_trial(trial));
  }
  const json::Value entry = json::Object{{"operation", as_utf8(report.operation)},
                                         {"key", as_utf8(report.key)},
                                         {"trials", std::move(trials)},
                                         {"winner", report.winner},
                                         {"ps", in_picoseconds(report.seconds)}};
  std::string body;
  llvm::raw_string_ostream(body) << '\n' << entry << '\n';
  cache.store(report_format, name, body);
}

std::optional<TuningReport> load_report(const DiskCache& cache, const std::string& name,
                                        TuningReport blank) {
  const std::optional<json::Value> value =
      llvm::expectedToOptional(json::parse(cache.load(report_format, name).body.value_or("")));
  if (!value || !read_report(*value, blank)) {
    return std::nullopt;
  }
  blank.is_from_disk = true;
  return blank;
}

} // namespace kiln::detail
