// Chooses among an operation's candidates.
#include <kiln/runtime/autotuner.hpp>

namespace kiln {

class Autotuner::State {
public:
  std::string operation;
  std::vector<std::string> candidates;
  AutotunerOptions options;
};

Autotuner::Autotuner(std::string operation, std::vector<std::string> candidates,
                     AutotunerOptions options)
    : state_(std::make_shared<State>(
          State{std::move(operation), std::move(candidates), std::move(options)})) {}

const std::vector<std::string>& Autotuner::candidates() const { return state_->candidates; }

void Autotuner::run(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
                    const Launcher& launch, Tuning /*tuning*/) const {
  launch(stream, choice(stream.device(), key), outputs);
}

std::string_view Autotuner::choice(const Device& /*device*/, const TuningKey& /*key*/) const {
  return state_->candidates.front();
}

} // namespace kiln
