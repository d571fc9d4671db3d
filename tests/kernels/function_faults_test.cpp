// A user's function is checked, though the library's kernel around it is not.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

Int divided(const Int& a, const Int& b) { return a / b; }

/// Each lane picks one of 10 to 13.
Int picked(Scope& s, const Int& at) {
  const auto table = s.local(i32, 4);
  for (int k = 0; k < 4; ++k) {
    table[k] = k + 10;
  }
  std::vector<Int> lanes;
  lanes.reserve(at.vector_size());
  for (int k = 0; k < at.vector_size(); ++k) {
    lanes.emplace_back(table[lane(at, k)]);
  }
  return join(lanes);
}

struct Faulting : OnDevice {
  void faults(const std::string& text, const std::function<Tensor()>& call,
              Location at = Location::current()) const {
    check_error(ErrorKind::KernelFault, text, [&] { static_cast<void>(download(call())); }, at);
  }

  [[nodiscard]] Tensor all(const Dims& shape, Real value, StorageType dtype) const {
    return ops::copy(stream, upload({value}, dtype).broadcast_to(shape));
  }
};

TEST_CASE_FIXTURE(Faulting, "a zero divisor in a fused function is a fault") {
  const Tensor a = upload({7, 8, 9}, i32);
  const Tensor b = upload({1, 0, 3}, i32);
  for (const char* strategy : {"", "general"}) {
    faults("by zero", [&] { return ops::map(stream, divided, {a, b}, {strategy}); });
  }
  faults("by zero", [&] {
    return ops::map(stream, [](const Int& x, const Int& y) { return x % y; }, {a, b});
  });
  faults("by zero", [&] { return ops::reduce(stream, ReduceOp::Sum, FusedArgs{{a, b}, divided}); });
  faults("by zero", [&] {
    const auto same = [](const Int& x) { return x; };
    return ops::reduce(stream, ReduceOp::Sum, FusedArgs{{a}, same, {std::int64_t{0}}, divided});
  });
  faults("by zero", [&] {
    const Tensor x = all({3, 3}, 3, i8);
    return ops::matmul(stream, x, x, {.function = divided, .operands = {b}});
  });
}

TEST_CASE_FIXTURE(Faulting, "a zero divisor in a reduction's own steps is a fault") {
  const ReduceSteps<Int> inverses{
      .identity = [](Scope& s, const ReduceDType&) { return s.constant(0, i32); },
      .prepare = [](const Number& x, const Int&) { return 12 / x.as<Int>(); },
      .combine = [](const Int& a, const Int& b) { return a + b; }};
  check(ops::reduce(stream, inverses, upload({1, 2, 3}, i32)), {22});
  const Tensor x = upload({1, 0, 3}, i32);
  faults("by zero", [&] { return ops::reduce(stream, inverses, x); });
  faults("by zero", [&] {
    return ops::reduce(stream, inverses, FusedArgs{{x}, [](const Int& v) { return v; }});
  });
}

TEST_CASE_FIXTURE(Faulting, "a subscript out of range in a fused function is a fault") {
  check(ops::map(stream, picked, {upload({1, 0, 3}, i32)}), {11, 10, 13});
  for (const Real at : {4.0L, -1.0L, 0x1p32L + 2}) {
    faults("out of bounds", [&] { return ops::map(stream, picked, {upload({1, at, 3}, i64)}); });
  }
  faults("out of bounds", [&] {
    return ops::reduce(stream, ReduceOp::Sum, FusedArgs{{upload({1, 5}, i32)}, picked});
  });
}

TEST_CASE_FIXTURE(Faulting, "a fused function meets no zero of the padding at a ragged edge") {
  const Tensor a = all({37, 35}, 12, i32);
  const Tensor b = all({35, 37}, 4, i32).transpose();
  for (const char* strategy : {"flat", "tiles", "general"}) {
    check(ops::map(stream, divided, {a, b}, {strategy}), Values(a.size(), 3));
  }
  check(ops::reduce(stream, ReduceOp::Sum, FusedArgs{{a, b}, divided}, {.axes = {0}}),
        Values(35, 3 * 37));
  const auto inverse = [](const Int& sum, const Int& x) { return (120 / sum) + (120 / x); };
  for (const char* strategy : {"", "general"}) {
    check(ops::matmul(stream, all({37, 5}, 2, i8), all({5, 35}, 3, i8),
                      {.function = inverse, .operands = {a}, .strategy = strategy}),
          Values(a.size(), 14));
  }
}

TEST_CASE_FIXTURE(OnDry, "a fused function whose divisors and subscripts are safe has no check") {
  const Tensor x = stream.empty(i32, {64});
  const auto is_checked = [&](const Elementwise& function) {
    static_cast<void>(ops::map(stream, function, {x}));
    return device.kernels().back().optimized_ir().find("checked") != std::string::npos;
  };
  CHECK(is_checked([](const Int& a) { return 7 / a; }));
  CHECK(is_checked(picked));
  CHECK_FALSE(is_checked([](const Int& a) { return (a / 7) + (a % max(a, 1)); }));
  CHECK_FALSE(is_checked([](Scope& s, const Int& a) { return picked(s, a & 3); }));
}

} // namespace
} // namespace kiln::test
