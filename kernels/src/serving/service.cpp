// A batch kernel's configuration, admission and health.
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/serving/request_queue.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/log.hpp"

#include <kiln/ir/quote.hpp>

#include <unistd.h>

#include <cmath>
#include <future>
#include <ostream>

namespace kiln {
namespace detail {
namespace {

/// The health check's request.
class KnownTest final : public BatchJob {
public:
  explicit KnownTest(std::function<bool(const BatchCall&)> passes) : passes_(std::move(passes)) {}

  std::future<bool> verdict() { return verdict_.get_future(); }

  void compute(const BatchCall& call) override { has_passed_ = passes_(call); }
  void deliver() override { verdict_.set_value(has_passed_); }
  void fail(std::exception_ptr error) override { verdict_.set_exception(std::move(error)); }

private:
  std::function<bool(const BatchCall&)> passes_;
  bool has_passed_ = false;
  std::promise<bool> verdict_;
};

} // namespace

class BatchService::State {
public:
  State(KernelMetadata metadata, Hooks hooks, Device device, const KernelConfig& config)
      : metadata_(std::move(metadata)), hooks_(std::move(hooks)), device_(std::move(device)) {
    if (metadata_.id.empty()) {
      throw_error(ErrorKind::InvalidArgument, "a batch kernel needs an id in its metadata");
    }
    check(config);
    is_logging(); // A bad setting throws here, and not on a thread where nobody could catch it.
    queue_ = RequestQueue::start(metadata_.id, device_.new_stream(), config);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { close(); }

  [[nodiscard]] const KernelMetadata& metadata() const { return metadata_; }
  [[nodiscard]] const Device& device() const { return device_; }

  [[nodiscard]] RequestQueue& queue() const {
    if (getpid() != process_) {
      throw_error(
          ErrorKind::DeviceLost,
          "a batch kernel cannot be used after fork, which leaves its threads behind; make it in "
          "the child");
    }
    return *queue_;
  }

  void close() const {
    if (getpid() == process_) {
      queue_->close();
    }
  }

  void check(const KernelConfig& config) const {
    const auto require = [&](bool holds, std::string_view field, auto value) {
      if (!holds) {
        throw_error(ErrorKind::InvalidArgument, "{} cannot take a {} of {}; it must be above 0",
                    quote(metadata_.id), field, value);
      }
    };
    require(config.queue_depth > 0, "queue_depth", config.queue_depth);
    require(config.max_input_size > 0, "max_input_size", config.max_input_size);
    require(config.health_timeout.count() > 0, "health_timeout", config.health_timeout.count());
    if (config.timeout) {
      require(config.timeout->count() > 0, "timeout", config.timeout->count());
    }
    if (config.strategy.empty()) {
      return;
    }
    if (!hooks_.validate_strategy) {
      throw_error(ErrorKind::InvalidArgument, "{} has no strategies, so it cannot take {}",
                  quote(metadata_.id), quote(config.strategy));
    }
    hooks_.validate_strategy(device_, config.strategy);
  }

  void require_fit_device() const {
    const DeviceInfo& info = Access::state(device_).backend().info();
    if (!info.has_memory || (metadata_.requires_gpu_native && !info.name.starts_with("cuda"))) {
      throw_error(ErrorKind::Unavailable, "{} needs {}, and its device is {}", quote(metadata_.id),
                  metadata_.requires_gpu_native ? "a GPU" : "a device that runs kernels",
                  info.name);
    }
  }

  void submit(ExecutionContext context, const std::function<void()>& check_input,
              std::shared_ptr<BatchJob> job, Priority priority) {
    RequestQueue& requests = queue();
    if (context.request_id.empty()) {
      context.request_id = std::to_string(++unnamed_requests_);
    }
    if (const auto timeout = requests.config()->timeout; timeout && !context.deadline) {
      context.deadline = deadline_after(*timeout);
    }
    const auto request = std::make_shared<BatchRequest>(requests.kernel(), std::move(context),
                                                        std::move(job), priority);
    try {
      require_fit_device();
      check_input();
      request->log("has come");
      requests.push(request);
    } catch (...) {
      std::rethrow_exception(request->blame(std::current_exception()));
    }
  }

  Health examine() {
    const RequestQueue::Load load = queue().load();
    const std::chrono::duration<double> patience = queue().config()->health_timeout;
    if (load.running_deadline < deadline_after(-patience)) {
      return {HealthStatus::Unhealthy,
              fmt::format("a request is still running on {}, over {} s after its deadline",
                          device_.name(), patience.count())};
    }
    ExecutionContext context = context_within(patience);
    context.request_id = "health check";
    const auto test = std::make_shared<KnownTest>(hooks_.passes_known_test);
    std::future<bool> verdict = test->verdict();
    submit(std::move(context), [] {}, test, Priority::Urgent);
    if (!verdict.get()) {
      return {HealthStatus::Unhealthy, "a known input gave a wrong answer on " + device_.name()};
    }
    // With three quarters of the places taken, the next burst would be refused.
    const bool is_crowded = load.waiting >= load.depth - (load.depth / 4);
    return {is_crowded ? HealthStatus::Degraded : HealthStatus::Healthy,
            fmt::format("a known input gave the right answer on {}, with {} of {} places in the "
                        "queue taken",
                        device_.name(), load.waiting, load.depth)};
  }

private:
  KernelMetadata metadata_;
  Hooks hooks_;
  Device device_;
  pid_t process_ = getpid();
  std::atomic<std::uint64_t> unnamed_requests_ = 0;
  std::shared_ptr<RequestQueue> queue_;
};

BatchService::BatchService(KernelMetadata metadata, Hooks hooks, const Device& device,
                           const KernelConfig& config)
    : state_(std::make_shared<State>(std::move(metadata), std::move(hooks), device, config)) {}

const KernelMetadata& BatchService::metadata() const { return state_->metadata(); }

const Device& BatchService::device() const { return state_->device(); }

void BatchService::validate() const {
  state_->require_fit_device();
  state_->queue().require_open();
}

Health BatchService::health_check() const {
  try {
    return state_->examine();
  } catch (const Error& error) {
    return {error.kind() == ErrorKind::Timeout ? HealthStatus::Degraded : HealthStatus::Unhealthy,
            error.what()};
  } catch (...) {
    return {HealthStatus::Unhealthy, message_of(std::current_exception())};
  }
}

void BatchService::shutdown() const { state_->close(); }

void BatchService::refresh_config(const KernelConfig& config) const {
  state_->check(config);
  state_->queue().configure(config);
}

KernelConfig BatchService::config() const { return *state_->queue().config(); }

ExecutionContext BatchService::context_within(std::chrono::duration<double> timeout) {
  if (std::isnan(timeout.count())) {
    throw_error(ErrorKind::InvalidArgument, "a timeout cannot be NaN");
  }
  return {.deadline = deadline_after(timeout)};
}

void BatchService::submit(ExecutionContext context, const std::function<void()>& check_input,
                          std::shared_ptr<BatchJob> job) const {
  state_->submit(std::move(context), check_input, std::move(job), Priority::Usual);
}

std::ostream& operator<<(std::ostream& out, const BatchService& service) {
  const RequestQueue::Load load = service.state_->queue().load();
  return out << fmt::format(
             "{} {} on {}, {}", service.id(), service.metadata().version, service.device().name(),
             load.is_closed ? "shut down"
                            : fmt::format("{} of {} waiting", load.waiting, load.depth));
}

} // namespace detail

std::string_view name_of(KernelMode /*mode*/) { return "batch"; }

std::string_view name_of(HealthStatus status) {
  switch (status) {
  case HealthStatus::Healthy: return "healthy";
  case HealthStatus::Degraded: return "degraded";
  default: return "unhealthy";
  }
}

} // namespace kiln
