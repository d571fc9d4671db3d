// asin, acos, atan and atan2. Each is some right angles, plus or minus a small angle.
#include "ir/src/math/functions.hpp"

#include <array>

namespace kiln::detail::formulas {
namespace {

/// s + s^3 P(s^2) is asin(s) for |s| <= 1/2, with a relative error of 2^-27.6 and 2^-55.9.
constexpr std::array asin_f32{0.166667521F, 0.0749530941F, 0.0454691462F, 0.0241848379F,
                              0.0421581231F};
constexpr std::array asin_f64{0.16666666666665408,  0.07500000000337158,  0.04464285682819861,
                              0.030381959142691112, 0.022371757905632138, 0.017359707043009487,
                              0.01388521214753542,  0.01216936923801094,  0.006527276732872073,
                              0.019530218055078596, -0.01622737543087958, 0.03191444653416015};

/// t + t^3 P(t^2) is atan(t) for |t| <= 1, with a relative error of 2^-25.8 and 2^-57.5.
constexpr std::array atan_f32{-0.333331525F,  0.199937671F,  -0.142110035F,  0.106657878F,
                              -0.0755174085F, 0.0432062894F, -0.0163645782F, 0.0029198851F};
constexpr std::array atan_f64{
    -0.3333333333333307,    0.19999999999951756,   -0.14285714282588605,    0.11111111007357775,
    -0.09090907008065277,   0.07692279891773557,   -0.06666404444339057,    0.058805299189841204,
    -0.05253527216700593,   0.04722349663069593,   -0.04219246575658267,    0.03664321363414421,
    -0.029905821923115763,  0.021987157224225735,  -0.01390264105555482,    0.007197921204332656,
    -0.0028856231653931978, 0.0008315627721824055, -0.00015221150513974118, 1.3230007247498172e-05};

/// count pi / 2 + t + t z curve.
Term right_angles_plus(Term count, Term t, Term z, Term curve) {
  return fma(count, half_pi, t) + fma(t * z, curve, count * half_pi_low);
}

/// Up to 1/2, asin(a) is t + t z curve. Past that it is steep, and the same form gives acos(a),
/// which is 2 asin(sqrt((1 - a) / 2)).
struct Arc {
  Term is_steep;
  Term t;
  Term z;
  Term curve;
};

Arc arc_of(Term a) {
  const Term is_steep = a > 0.5;
  const Term z = select(is_steep, fma(a, -0.5, 0.5), a * a);
  return {is_steep, select(is_steep, 2 * sqrt(z), a), z, polynomial(z, asin_f32, asin_f64)};
}

/// count pi / 2 + atan(t), for |t| <= 1.
Term right_angles_plus_atan(Term count, Term t) {
  const Term z = t * t;
  return right_angles_plus(count, t, z, polynomial(z, atan_f32, atan_f64));
}

} // namespace

Term asin(Term x) {
  const auto [is_steep, t, z, curve] = arc_of(abs(x));
  const Term count = select(is_steep, like(x, 1), 0);
  return copysign(right_angles_plus(count, select(is_steep, -t, t), z, curve), x);
}

Term acos(Term x) {
  const auto [is_steep, t, z, curve] = arc_of(abs(x));
  const Term count = select(is_steep, select(x < 0, like(x, 2), 0), 1);
  return right_angles_plus(count, select(is_steep, copysign(t, x), -x), z, curve);
}

Term atan(Term x) {
  const Term a = abs(x);
  const Term is_steep = a > 1;
  const Term count = select(is_steep, like(x, 1), 0);
  return copysign(right_angles_plus_atan(count, select(is_steep, -1 / a, a)), x);
}

Term atan2(Term y, Term x) {
  const Term rise = abs(y);
  const Term run = abs(x);
  const Term is_steep = rise > run;
  const Term ratio = select(is_steep, -run, rise) / select(is_steep, rise, run);
  // Two zeros lie on the x axis, and two infinities on a diagonal.
  const Term t = select(rise == run, select(run == 0, like(x, 0), 1), ratio);
  const Term is_left = as_signed(x) < 0;
  const Term count = select(is_steep, 1, select(is_left, like(x, 2), 0));
  return copysign(right_angles_plus_atan(count, select(is_left, -t, t)), y);
}

} // namespace kiln::detail::formulas
