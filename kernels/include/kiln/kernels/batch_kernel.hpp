// A kernel for servers: host data goes into a bounded queue, and the answer comes in a future.
#pragma once

#include <kiln/kernels/batch_service.hpp>

#include <concepts>
#include <future>

namespace kiln {

/// What is particular to one batch kernel. Only the last two may be left out.
template <class Input, class Output> struct BatchSteps {
  /// Uploads, launches and downloads. It runs on the kernel's thread, one request at a time.
  std::function<Output(const BatchCall&, const Input&)> compute{};
  /// The health check computes this input, and asks whether the output is right.
  Input known_input{};
  std::function<bool(const Output&)> is_known_output{};
  /// Throws if the input is not fit to queue. It runs on the caller's thread.
  std::function<void(const Input&, const KernelConfig&)> validate_input{};
  /// Throws unless it can run under a strategy, which is not empty. Without it, none is taken.
  std::function<void(const Device&, const std::string& strategy)> validate_strategy{};
};

/// What a request may be given as.
template <class Given, class Input>
concept BatchInput =
    std::convertible_to<Given, Input> || std::convertible_to<Given, std::shared_ptr<const Input>>;

/// A GpuKernel that can also be printed, and has `device()`.
/// Requests run in order. Copies share one queue, and the last of them shuts it down.
///
/// Each `execute` takes an `Input`, which it copies or moves, or a `std::shared_ptr` to one, which
/// must not change until the kernel lets go of it. It throws if the input is invalid, the queue is
/// full (`QueueFull`) or the kernel is shut down (`ShutDown`), and then the caller still has the
/// input. Every later failure, such as `Timeout`, comes through the future.
template <class Input, class Output> class BatchKernel : public detail::BatchService {
public:
  using Steps = BatchSteps<Input, Output>;

  /// Throws if a step, the id or the configuration is invalid.
  BatchKernel(KernelMetadata metadata, Steps steps, const Device& device = Device::open(),
              const KernelConfig& config = {})
      : BatchKernel(std::move(metadata), std::make_shared<const Steps>(std::move(steps)), device,
                    config) {}
  // With no moves, no handle is ever empty.
  BatchKernel(const BatchKernel&) = default;
  BatchKernel& operator=(const BatchKernel&) = default;

  /// Throws what `execute` would for this input.
  void validate_input(const Input& input) const {
    if (steps_->validate_input) {
      steps_->validate_input(input, config());
    }
  }

  /// Queues a request, under the configuration's timeout.
  template <BatchInput<Input> Given = Input>
  [[nodiscard]] std::future<Output> execute(Given&& input) const {
    return execute_with_context({}, std::forward<Given>(input));
  }

  /// Queues a request that fails unless it is answered within `timeout`.
  template <BatchInput<Input> Given = Input>
  [[nodiscard]] std::future<Output>
  execute_with_timeout(Given&& input, std::chrono::duration<double> timeout) const {
    return execute_with_context(context_within(timeout), std::forward<Given>(input));
  }

  /// Queues a request. At its deadline, its future fails, and if it has not started it never does.
  template <BatchInput<Input> Given = Input>
  [[nodiscard]] std::future<Output> execute_with_context(const ExecutionContext& context,
                                                         Given&& input) const {
    if constexpr (std::convertible_to<Given, std::shared_ptr<const Input>>) {
      return queue(context, input);
    } else {
      const auto kept = std::make_shared<Input>(std::forward<Given>(input));
      try {
        return queue(context, kept);
      } catch (...) {
        if constexpr (std::same_as<Given, Input> && std::movable<Input>) {
          input = std::move(*kept);
        }
        throw;
      }
    }
  }

private:
  class Job final : public detail::BatchJob {
  public:
    Job(std::shared_ptr<const Steps> steps, std::shared_ptr<const Input> input)
        : steps_(std::move(steps)), input_(std::move(input)) {}

    std::future<Output> future() { return promise_.get_future(); }

    void compute(const BatchCall& call) override {
      output_.emplace(steps_->compute(call, *input_));
    }
    void deliver() override {
      promise_.set_value(std::move(*output_)); // NOLINT(bugprone-unchecked-optional-access)
    }
    void fail(std::exception_ptr error) override { promise_.set_exception(std::move(error)); }

  private:
    std::shared_ptr<const Steps> steps_;
    std::shared_ptr<const Input> input_;
    std::optional<Output> output_;
    std::promise<Output> promise_;
  };

  BatchKernel(KernelMetadata metadata, std::shared_ptr<const Steps> steps, const Device& device,
              const KernelConfig& config)
      : BatchService(std::move(metadata), hooks_for(steps), device, config),
        steps_(std::move(steps)) {}

  static Hooks hooks_for(const std::shared_ptr<const Steps>& steps) {
    if (!steps->compute || !steps->is_known_output) {
      throw Error(ErrorKind::InvalidArgument,
                  "a batch kernel needs the steps compute and is_known_output");
    }
    const auto passes = [steps](const BatchCall& call) {
      return steps->is_known_output(steps->compute(call, steps->known_input));
    };
    return {.passes_known_test = passes, .validate_strategy = steps->validate_strategy};
  }

  [[nodiscard]] std::future<Output> queue(const ExecutionContext& context,
                                          const std::shared_ptr<const Input>& input) const {
    const auto check_input = [&] {
      if (!input) {
        throw Error(ErrorKind::InvalidArgument, "the pointer to the input is null");
      }
      validate_input(*input);
    };
    auto job = std::make_shared<Job>(steps_, input);
    std::future<Output> future = job->future();
    submit(context, check_input, std::move(job));
    return future;
  }

  std::shared_ptr<const Steps> steps_;
};

} // namespace kiln
