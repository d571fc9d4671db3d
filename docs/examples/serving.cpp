// A server's view of batch kernels: the library's ReduceSum, and one of its own.
#include "lesson.hpp"

#include <kiln/kernels/reduce_sum.hpp>

namespace {

using namespace kiln;
using namespace std::chrono_literals;

using Scores = std::vector<float>;

class BestScore : public BatchKernel<Scores, std::int64_t> {
public:
  explicit BestScore(const Device& device)
      : BatchKernel({.id = "best_score", .description = "Finds the highest score"},
                    {.compute = compute,
                     .known_input = {3, 9, 4},
                     .is_known_output = [](std::int64_t position) { return position == 1; },
                     .validate_input = require_some},
                    device) {}

private:
  static std::int64_t compute(const BatchCall& call, const Scores& scores) {
    const Tensor best = ops::argmax(call.stream, call.stream.upload(scores));
    return call.stream.download<std::int64_t>(best).front();
  }
  static void require_some(const Scores& scores, const KernelConfig& config) {
    if (scores.empty() || scores.size() > config.max_input_size) {
      throw Error(ErrorKind::InvalidArgument, "pass from 1 to max_input_size scores");
    }
  }
};

bool serve(const Stream& stream) {
  const ReduceSum sum;
  std::future<ReduceSumOutput> total = sum.execute({.values = {1, 2, 3.5}});

  const BestScore best(stream.device());
  const ExecutionContext context{.request_id = "order-7",
                                 .deadline = std::chrono::steady_clock::now() + 60s};
  std::future<std::int64_t> position = best.execute_with_context(context, {0.25, 0.5, 4, 1});

  bool passes = total.get().sum == 6.5 && position.get() == 2;
  for (const GpuKernel* kernel : std::initializer_list<const GpuKernel*>{&sum, &best}) {
    const Health health = kernel->health_check();
    std::cout << kernel->id() << " is " << name_of(health.status) << ": " << health.reason << '\n';
    passes = passes && health.status != HealthStatus::Unhealthy;
    kernel->shutdown();
  }
  return passes;
}

} // namespace

int main() { return lesson::run(serve); }
