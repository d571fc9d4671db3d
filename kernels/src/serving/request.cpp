// Puts a request's id and deadline into all that is said of it.
#include "kernels/src/serving/request.hpp"

#include "runtime/src/support/log.hpp"

#include <kiln/ir/quote.hpp>

namespace kiln::detail {
namespace {

/// An error of the same kind and line, with another text.
class RequestError final : public Error {
public:
  RequestError(const Error& cause, const std::string& text) : Error(cause), text_(text) {}

  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

private:
  /// Unlike a string, it is copied without throwing.
  std::runtime_error text_;
};

/// In floating point, where no two times are too far apart to subtract.
double milliseconds_between(BatchClock::time_point from, BatchClock::time_point to) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  return (Milliseconds(to.time_since_epoch()) - Milliseconds(from.time_since_epoch())).count();
}

} // namespace

BatchClock::time_point deadline_after(std::chrono::duration<double> timeout) {
  constexpr std::chrono::duration<double> century = std::chrono::years(100);
  if (timeout > century) {
    return no_deadline;
  }
  return BatchClock::now() + std::chrono::ceil<BatchClock::duration>(std::max(timeout, -century));
}

BatchClock::time_point BatchRequest::deadline() const {
  return is_answered_ ? no_deadline : context_.deadline.value_or(no_deadline);
}

void BatchRequest::deliver() {
  if (is_answered_.exchange(true)) {
    return log("ended after its deadline");
  }
  log("is answered");
  try {
    job_->deliver();
  } catch (...) { // The output's move threw.
    job_->fail(std::current_exception());
  }
}

void BatchRequest::fail(const std::exception_ptr& error) {
  if (!is_answered_.exchange(true)) {
    job_->fail(blame(error));
  }
}

void BatchRequest::expire(std::string_view stage) {
  fail(std::make_exception_ptr(
      Error(ErrorKind::Timeout, fmt::format("the deadline passed while it was {}", stage))));
}

std::exception_ptr BatchRequest::blame(const std::exception_ptr& error) const {
  log("failed: " + message_of(error));
  try {
    std::rethrow_exception(error);
  } catch (const Error& cause) {
    if (typeid(cause) != typeid(Error)) { // A copy would lose the type that its catcher names.
      return error;
    }
    return std::make_exception_ptr(
        RequestError(cause, fmt::format("{}: {}", name(), cause.what())));
  } catch (...) {
    return error;
  }
}

void BatchRequest::log(std::string_view event) const {
  if (is_logging()) {
    log_event("{}, at {:.3f} ms, {}", name(), milliseconds_between(arrival_, BatchClock::now()),
              event);
  }
}

std::string BatchRequest::name() const {
  const BatchClock::time_point due = context_.deadline.value_or(no_deadline);
  return fmt::format("{} request {} ({})", quote(kernel_), quote(context_.request_id),
                     due == no_deadline ? "no deadline"
                                        : fmt::format("deadline {:.1f} ms after it came",
                                                      milliseconds_between(arrival_, due)));
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& cause) {
    return cause.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

} // namespace kiln::detail
