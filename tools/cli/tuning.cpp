// Notes the progress of tuning, and lays out its reports.
#include "tuning.hpp"

#include "output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

std::string remark(const Trial& trial) {
  switch (trial.outcome) {
  case Trial::Outcome::Timed: return "";
  case Trial::Outcome::Dropped: return " (dropped early)";
  case Trial::Outcome::Duplicate: return fmt::format(" (the same as {})", trial.note);
  case Trial::Outcome::Wrong: return " (wrong result)";
  case Trial::Outcome::Skipped: break;
  }
  return fmt::format(" (skipped: {})", trial.note.substr(0, trial.note.find('\n')));
}

} // namespace

void note_tuning_progress(const Device& device) {
  watch_tuning(device, [](const TuningProgress& progress) {
    note(fmt::format("tuning {} for {}: {} {} candidate{}", progress.operation, progress.key,
                     progress.stage, progress.candidates, progress.candidates == 1 ? "" : "s"));
  });
}

bool has_tuned(const Device& device) {
  return !std::ranges::all_of(tuning_reports(device), &TuningReport::is_stored);
}

std::string to_text(const TuningReport& report) {
  std::string text =
      fmt::format("candidates of {} for {}, tuned {}in {:.2f} s:\n", report.operation, report.key,
                  report.is_stored ? "earlier " : "", report.seconds);
  std::vector<const Trial*> trials(report.trials.size());
  std::ranges::transform(report.trials, trials.begin(), [](const Trial& trial) { return &trial; });
  std::ranges::stable_sort(
      trials, {}, [](const Trial* trial) { return trial->microseconds.value_or(HUGE_VAL); });
  for (const Trial* trial : trials) {
    text += fmt::format("{} {:>12}  {}{}\n", trial == &report.trials[report.winner] ? '*' : ' ',
                        trial->microseconds ? fmt::format("{:.2f} us", *trial->microseconds) : "",
                        trial->candidate, remark(*trial));
  }
  return text;
}

void write_report(Json& json, const TuningReport& report) {
  json.object([&] {
    json.attribute("operation", json_text(report.operation));
    json.attribute("key", json_text(report.key));
    json.attribute("winner", json_text(report.trials[report.winner].candidate));
    json.attribute("origin", report.is_stored ? "stored" : "tuned");
    json.attribute("seconds", report.seconds);
    json.attributeArray("candidates", [&] {
      for (const Trial& trial : report.trials) {
        json.object([&] {
          json.attribute("name", json_text(trial.candidate));
          json.attribute("outcome", llvm::StringRef(name_of(trial.outcome)));
          json.attribute("us", trial.microseconds);
          json.attribute("note", json_text(trial.note));
        });
      }
    });
  });
}

} // namespace kiln::cli
