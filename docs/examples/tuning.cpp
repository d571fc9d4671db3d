// Tunes a kernel of your own: y += a * x, with several vector and cube sizes.
#include "lesson.hpp"

using namespace kiln;

namespace {

void axpy_kernel(Scope& s, Float a, In<Float> x, Out<Float> y) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] += a * x[i]; });
}

struct Sizes {
  int lanes;
  int units;
};

void axpy(const Stream& stream, float a, const Tensor& x, const Tensor& y) {
  static const Kernel kernel{"axpy", axpy_kernel};
  static const ConfigTuner<Sizes> tuner("axpy", {{1, 256}, {2, 256}, {4, 128}, {4, 1024}});
  const auto launch = [&](const Stream& on, Sizes sizes, std::span<const Tensor> outputs) {
    // vectorized throws if the candidate does not fit these tensors.
    kernel.launch(on, Grid::covering(x.size() / sizes.lanes, sizes.units), a,
                  x.vectorized(sizes.lanes), outputs[0].vectorized(sizes.lanes));
  };
  tuner.run(stream, {.dtypes = {x.dtype()}, .sizes = {x.size()}}, {&y, 1}, launch, Tuning::Always);
}

bool passes(const Stream& stream) {
  constexpr std::int64_t count = 1 << 16;
  const Tensor x = stream.upload(std::vector<float>(count, 3));
  const Tensor y = stream.upload(std::vector<float>(count, 77));
  axpy(stream, 2, x, y);

  for (const TuningReport& report : tuning_reports(stream.device())) {
    for (const Trial& trial : report.trials) {
      std::cout << trial.candidate << ": " << trial.microseconds.value_or(0) << " us, "
                << name_of(trial.outcome) << '\n';
    }
  }
  return stream.download<float>(y) == std::vector<float>(count, 83);
}

} // namespace

int main() { return lesson::run(passes); }
