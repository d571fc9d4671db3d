// Finding a race: a running sum that lacks a barrier, and the same kernel mended.
#include "lesson.hpp"

#include <numeric>

using namespace kiln;

enum class Version : std::uint8_t { Racy, Mended };

void running_sum(Scope& s, In<Int> x, Out<Int> y, Version version) {
  Shared<Int> partial = s.shared(x.dtype(), s.cube_dim().x, {.name = "partial"});
  Int unit = s.unit_pos();
  partial[unit] = x[unit];
  s.barrier();
  for (int distance = 1; distance < s.cube_dim().x; distance *= 2) {
    Int earlier = View(partial).read_or(unit - distance, 0);
    if (version == Version::Mended) {
      s.barrier();
    }
    partial[unit] += earlier;
    s.barrier();
  }
  y[unit] = partial[unit];
}

testing::Verdict check(const Stream& stream, Version version) {
  std::vector<int> values(64);
  std::iota(values.begin(), values.end(), 1);
  std::vector<int> expected(values.size());
  std::partial_sum(values.begin(), values.end(), expected.begin());

  const Tensor x = stream.upload(values);
  const Tensor y = stream.empty_like(x);
  Kernel{"running_sum", running_sum}.launch(stream, Grid(1, x.size()), x, y, version);
  return testing::all_close(stream, y, stream.upload(expected));
}

bool passes(const Stream& stream) {
  try {
    lesson::expect("racy", check(Device::open("sim").stream(), Version::Racy));
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
    return error.kind() == ErrorKind::KernelFault &&
           lesson::expect("mended", check(stream, Version::Mended));
  }
  std::cout << "the simulator missed the race\n";
  return false;
}

int main() { return lesson::run(passes); }
