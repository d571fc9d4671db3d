// Structs and lists as a kernel's parameters.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

struct Weighted {
  In<Float> values;
  Float weight;
};

struct Blend {
  Weighted first;
  std::optional<Weighted> second;
  int repeats;
  Out<Float> result;
};

void blend(Scope& s, const Blend& given) {
  const Int i = s.unit_pos();
  Var total = given.first.values[i] * given.first.weight;
  for (int k = 0; given.second && k < given.repeats; ++k) {
    total += given.second->values[i] * given.second->weight;
  }
  given.result[i] = total;
}

TEST_CASE_FIXTURE(OnDevice, "a struct carries tensors, scalars, constants and other structs") {
  const Kernel kernel{"blend", blend};
  const Tensor a = upload({1, 2}, f32);
  const Tensor b = upload({10, 20}, f32);
  const Tensor y = stream.empty(f32, {2});
  kernel.launch(stream, Grid(1, 2), {{a, 3.0F}, std::nullopt, 1, y});
  check(y, {3, 6});
  kernel.launch(stream, Grid(1, 2), {{a, 3.0F}, {{b, 0.5F}}, 1, y});
  check(y, {8, 16});
  kernel.launch(stream, Grid(1, 2), {{a, 3.0F}, {{b, 0.5F}}, 2, y});
  check(y, {13, 26});
  const std::size_t compiled = device.kernels().size();
  kernel.launch(stream, Grid(1, 2), {{b, -1.0F}, {{a, 2.0F}}, 2, y});
  check(y, {-6, -12});
  CHECK(device.kernels().size() == compiled);
}

void add_all(Scope& s, const std::vector<In<Number>>& inputs, const std::vector<Weighted>& terms,
             Out<Float> y) {
  Var total = s.constant(0, f32);
  for (const In<Number>& input : inputs) {
    total += cast(input[0], f32);
  }
  for (const Weighted& term : terms) {
    total += term.values[0] * term.weight;
  }
  y[0] = total;
}

TEST_CASE_FIXTURE(OnDevice, "a list has any length, and each of its tensors its own dtype") {
  const Kernel kernel{"add_all", add_all};
  const Tensor x = upload({5}, f32);
  const Tensor y = stream.empty(f32, {1});
  kernel.launch(stream, Grid(1, 1), {}, {}, y);
  check(y, {0});
  kernel.launch(stream, Grid(1, 1), {x, upload({-2}, i8), upload({0.5}, f16)},
                {{x, 10.0F}, {x, 100.0F}}, y);
  check(y, {553.5});
  kernel.launch(stream, Grid(1, 1), std::vector(100, x), {}, y);
  check(y, {500});
}

TEST_CASE_FIXTURE(OnDevice, "a wrong part of an argument is named by its path") {
  const Kernel kernel{"add_all", add_all, {.parameter_names = {"inputs", "terms"}}};
  const Tensor x = upload({5}, f32);
  check_error(ErrorKind::InvalidLaunch, R"(argument "terms.1.1" of kernel "add_all" is i32)",
              [&] { kernel.launch(stream, Grid(1, 1), {x}, {{x, 1.0F}, {x, 1}}, x); });
}

} // namespace
} // namespace kiln::test
