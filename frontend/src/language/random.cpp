// Philox 4x32-10, from "Parallel Random Numbers: As Easy as 1, 2, 3", and the distributions over
// it.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/language.hpp>

#include <numbers>

namespace kiln {
namespace {

constexpr int philox_rounds = 10;
constexpr std::uint32_t first_multiplier = 0xd2511f53;
constexpr std::uint32_t second_multiplier = 0xcd9e8d57;
/// The fractions of the golden ratio and of the square root of 3.
constexpr std::uint32_t first_key_step = 0x9e3779b9;
constexpr std::uint32_t second_key_step = 0xbb67ae85;

using Words = std::array<Int, 4>;

Int philox_from(int round, const Words& words, const Int& first_key, const Int& second_key) {
  const auto& [a, b, c, d] = words;
  if (round == philox_rounds) {
    return join({a, b, c, d});
  }
  return philox_from(round + 1,
                     {multiply_high(c, second_multiplier) ^ b ^ first_key, c * second_multiplier,
                      multiply_high(a, first_multiplier) ^ d ^ second_key, a * first_multiplier},
                     first_key + first_key_step, second_key + second_key_step);
}

Int halves_of(const detail::Term& number, const ir::Builder& builder) {
  return reinterpret(cast(Int(number.expand(builder, u64)), u64), u32);
}

/// Two normal numbers from two words.
Float box_muller(const Int& first, const Int& second) {
  const Float radius = sqrt(-2 * log((cast(first, f32) + 0.5) * 0x1p-32));
  const Float angle = cast(reinterpret(second, i32), f32) * (std::numbers::pi * 0x1p-31);
  return join({radius * cos(angle), radius * sin(angle)});
}

} // namespace

Int philox(const Int& counter, const Int& key, Location at) {
  if (counter.value().type() != ir::Type{u32, 4} || key.value().type() != ir::Type{u32, 2}) {
    fail(ErrorKind::InvalidKernel, at,
         "Philox takes a u32x4 and a u32x2, not {} and {}; make them with join",
         to_string(counter.value().type()), to_string(key.value().type()));
  }
  const Attribution attribution(counter.value().builder(), at);
  return philox_from(0, {lane(counter, 0), lane(counter, 1), lane(counter, 2), lane(counter, 3)},
                     lane(key, 0), lane(key, 1));
}

Int random_bits(Operand<Kind::Int> seed, const Int& position, Operand<Kind::Int> sequence) {
  const ir::Builder builder = position.value().builder();
  const Location at = seed.location();
  const Attribution attribution(builder, at);
  return philox(join({halves_of({position.value(), at}, builder), halves_of(sequence, builder)}),
                halves_of(seed, builder), at);
}

Float random_uniform(Operand<Kind::Int> seed, const Int& position, Operand<Kind::Int> sequence) {
  const Attribution attribution(position.value().builder(), seed.location());
  return cast(random_bits(seed, position, sequence) >> 8, f32) * 0x1p-24;
}

Float random_normal(Operand<Kind::Int> seed, const Int& position, Operand<Kind::Int> sequence) {
  const Attribution attribution(position.value().builder(), seed.location());
  const Int bits = random_bits(seed, position, sequence);
  return join({box_muller(lane(bits, 0), lane(bits, 1)), box_muller(lane(bits, 2), lane(bits, 3))});
}

} // namespace kiln
