// Keeps a device's tuning reports, and passes on progress.
#include "runtime/src/device/tuning_journal.hpp"

#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <array>

namespace kiln {
namespace detail {

void TuningJournal::add(StoredWinner winner) {
  const std::scoped_lock lock(mutex_);
  const auto earlier = std::ranges::find_if(winners_, [&](const StoredWinner& other) {
    return other.report.operation == winner.report.operation &&
           other.report.key == winner.report.key;
  });
  (earlier == winners_.end() ? winners_.emplace_back() : *earlier) = std::move(winner);
}

std::vector<StoredWinner> TuningJournal::winners() const {
  const std::scoped_lock lock(mutex_);
  return winners_;
}

void TuningJournal::watch(Watcher watcher) {
  auto other = std::make_shared<const Watcher>(std::move(watcher));
  const std::scoped_lock lock(mutex_);
  watcher_.swap(other);
}

void TuningJournal::announce(const TuningProgress& progress) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Watcher> watcher = watcher_;
  lock.unlock(); // The watcher may ask for the reports.
  if (watcher && *watcher) {
    (*watcher)(progress);
  }
}

} // namespace detail

std::string_view name_of(Trial::Outcome outcome) {
  constexpr std::array names{"timed", "dropped", "duplicate", "wrong", "skipped"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::vector<TuningReport> tuning_reports(const Device& device) {
  std::vector<TuningReport> reports;
  for (detail::StoredWinner& winner : detail::Access::state(device).tuning_journal().winners()) {
    reports.push_back(std::move(winner.report));
  }
  return reports;
}

void watch_tuning(const Device& device, std::function<void(const TuningProgress&)> watcher) {
  detail::Access::state(device).tuning_journal().watch(std::move(watcher));
}

} // namespace kiln
