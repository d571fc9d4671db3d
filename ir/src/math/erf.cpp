// The error function, from two polynomials and with no exponential, and its complement.
#include "ir/src/math/functions.hpp"

#include <array>

namespace kiln::detail::formulas {
namespace {

/// x + x P(x^2) is erf(x) for |x| <= 1, with a relative error of 2^-24.5 and 2^-56.0.
constexpr std::array erf_f32{0.128379121F,   -0.37612319F,   0.112801135F,
                             -0.0267092176F, 0.00491491565F, -0.000561996538F};
constexpr std::array erf_f64{
    0.12837916709551256,   -0.37612638903183343,    0.1128379167093694,     -0.02686617064195554,
    0.0052239775966855815, -0.0008548325481373734,  0.00012055280344653312, -1.4924461746432529e-05,
    1.644408893939572e-06, -1.6183405087967737e-07, 1.361363790845481e-08,  -7.601074152727783e-10};

/// 1 - P(x - 1)^4 is erf(x) from 1 to `erf_reach`, with an error of 2^-24.2 and 2^-55.2. The
/// fourth root of erfc falls gently enough for a short polynomial. A higher root would magnify the
/// rounding too much.
constexpr std::array erfc_root_f32{0.629769564F,  -0.415490448F,   0.00439632451F,
                                   0.0504360348F, -0.00283247954F, -0.00658746157F,
                                   0.0020232168F, -0.000192826876F};
constexpr std::array erfc_root_f64{
    0.6297695139034098,     -0.41548532216164097,    0.004315721727289555,   0.05089054941500621,
    -0.004030979375170064,  -0.0049308305282254475,  0.00077679822098223,    0.00029610622830509865,
    -7.338424271456425e-05, -9.530455237123592e-06,  3.658302291543223e-06,  2.3527592358077469e-07,
    -1.191974433536691e-07, -1.8069679567774714e-08, 6.653423852844081e-09,  9.48547900575949e-10,
    -6.556115046578574e-10, 1.2496126670342749e-10,  -1.219938598970745e-11, 6.13755310386236e-13,
    -1.22141662643186e-14};

/// From here on, erf rounds to 1.
constexpr Constant erf_reach{4, 6};

/// e^(-x^2) P(x / (x + pole) - 1/2) / (x + pole) is erfc(x) from 0 to `erfc_reach`, with a relative
/// error of 2^-24.4 and 2^-53.8.
constexpr Constant erfc_pole{2, 4};
constexpr std::array erfc_f32{1.02158272F,   -1.37432182F,  1.11788607F,  -0.291487217F,
                              -0.344045013F, 0.205926806F,  0.194746718F, -0.0929737315F,
                              -0.13546288F,  -0.0239635743F};
constexpr std::array erfc_f64{
    1.095995661000491,     -1.9530974581617648,  3.0928348090609634,  -4.326830650505504,
    5.293625406044654,     -5.568349991727225,   4.888416954510554,   -3.375366824528643,
    1.5646862340885388,    -0.14385104434806645, -0.4659736137514699, 0.3621149027561261,
    -0.014894399746885953, -0.15453923606453512, 0.07695168922902976, 0.04693979865638731,
    -0.05561000153931906,  -0.01138652188946854, 0.03259927266791075, 0.005041229790790912,
    -0.014513669421780069, -0.005802587112256654};

/// From here on, erfc rounds to 0.
constexpr Constant erfc_reach{10.1F, 27.3};

} // namespace

Term erf(Term x) {
  const Term a = at_most(abs(x), erf_reach);
  const Term inner = fma(a, polynomial(a * a, erf_f32, erf_f64), a);
  const Term root = polynomial(a - 1, erfc_root_f32, erfc_root_f64);
  const Term square = root * root;
  const Term outer = fma(-square, square, 1);
  // In f64, the polynomial ends an ulp short, and 1 + erf(x) must reach 0.
  return copysign(select(a < 1, inner, x.is_f32() ? outer : select(a == erf_reach, 1, outer)), x);
}

Term erfc(Term x) {
  const Term a = at_most(abs(x), erfc_reach);
  const Term sum = a + erfc_pole;
  const Term inverse = 1 / sum;
  // The two quotients are refined, from remainders in which the sum is not rounded.
  const Term share = a * inverse;
  const Term share_left = fma(-share, erfc_pole, fma(-share, a, a));
  const Term above = polynomial(fma(share_left, inverse, share - 0.5), erfc_f32, erfc_f64);
  const Term guess = above * inverse;
  const Term left = fma(-guess, a, fma(-guess, erfc_pole, above));
  // The exponential would magnify the rounding of a plain square.
  const Term tail = exp(exact_product(-a, a)) * fma(left, inverse, guess);
  return select(x < 0, 2 - tail, tail);
}

} // namespace kiln::detail::formulas
