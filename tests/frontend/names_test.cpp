// What C++ itself must accept and refuse of kernels. Unlike the other tests, this file stands
// outside Kiln's namespace, as a user's does.
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>
#include <valarray>

using namespace std;
using namespace kiln;
using test::OnSim;

namespace {

template <class A, class B>
concept Assigns = requires { declval<A>() = declval<B>(); };
template <class A, class B>
concept Updates = requires { declval<A>() += declval<B>(); };
template <class A, class B>
concept Adds = requires { declval<A>() + declval<B>(); };
template <class T>
concept Branches = requires(T condition) { condition ? 1 : 0; };

// A value never changes, and a Var does.
static_assert(!Assigns<Float&, Float> && !Updates<Float&, int>);
static_assert(Assigns<Var<Float>&, Float> && Updates<Var<Float>&, int>);
static_assert(Assigns<Var<Float>&, Var<Float>&>);
static_assert(!is_constructible_v<Var<Float>, Var<Float>&> && !is_move_constructible_v<Var<Float>>);

// Only the device can branch on its values.
static_assert(Branches<bool> && !Branches<Bool> && !Branches<Var<Bool>&> && !Branches<Int>);

// An element is usable only as a temporary.
static_assert(Assigns<Place<Float>, Float> && Assigns<Place<Float>, Place<Float>>);
static_assert(is_convertible_v<Place<Float>, Float> && !is_convertible_v<Place<Float>&, Float>);
static_assert(!Assigns<Place<Float>&, Float> && !Assigns<Place<Float>&, Place<Float>&>);
static_assert(!Updates<Place<Float>&, Float> && !Adds<Place<Float>&, Float>);

// An In cannot be written, and no array can be rebound.
static_assert(!Assigns<decltype(declval<In<Float>>()[0]), Float>);
static_assert(!Assigns<Out<Float>&, Out<Float>> && !Assigns<Shared<Int>&, Shared<Int>>);

// Kinds do not mix.
static_assert(Adds<Float, Float> && Adds<Float, int> && Adds<Number, Int>);
static_assert(!Adds<Float, Int> && !Adds<Int, double> && !Assigns<Place<Int>, Float>);
static_assert(is_convertible_v<Float, Number> && !is_convertible_v<Number, Float>);

// Host numbers get the host's functions.
static_assert(is_same_v<decltype(erf(0.5)), double> && is_same_v<decltype(abs(-1)), int>);
static_assert(is_same_v<decltype(min(1, 2)), const int&> &&
              is_same_v<decltype(pow(2.0, 2)), double>);

void use_common_names(Scope& /*s*/, Out<Float> y, Float low, Float high) {
  const Float fixed_low = low;   // NOLINT(performance-unnecessary-copy-initialization)
  const Float fixed_high = high; // NOLINT(performance-unnecessary-copy-initialization)
  Var a = low;
  Var b = high;
  swap(a, b);
  y[0] = min(low, high);
  y[1] = max(fixed_low, fixed_high);
  y[2] = min(fixed_low, high);
  y[3] = max(low + 1, high + 1);
  y[4] = min(a, b);
  y[5] = max(y[0], y[1]);
  y[6] = max(abs(low), 0);
  y[7] = pow(sqrt(a), 2) + floor(exp(log(high) * 0));
}

TEST_CASE_FIXTURE(OnSim, "Kiln's names work under using namespace std") {
  const Tensor y = stream.empty(f32, {8});
  Kernel{"names", use_common_names}.launch(stream, Grid(1, 1), y, -3.0F, 4.0F);
  check(y, {-3, 4, -3, 5, -3, 4, 3, 5});
}

} // namespace
