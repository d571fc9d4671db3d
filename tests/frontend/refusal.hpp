// Expands a faulty kernel, and checks the message and the line that it blames.
#pragma once

#include "tests/support/fixtures.hpp"

namespace kiln::test {

/// What the kernels under test have to work with.
struct Kit {
  Scope& s;
  const ir::Builder& builder;
  In<Float> x;  ///< f32x4, of rank 2
  Out<Float> y; ///< f32
  Out<Int> counts;
  Float f32x4;
  Float f16x4;
  Float real; ///< f32
  Int byte;   ///< u8
  Int i;
};
using K = const Kit&;
using Body = std::function<void(K)>;

inline void expand(const Body& body, const std::string& architecture = "sm_90a", int units = 32) {
  const Kernel kernel{"faulty", [&](Scope& s, In<Float> x, Out<Float> y, Out<Int> counts) {
                        body({s, s.builder(), x, y, counts, x[0], s.constant(1, f16, 4),
                              s.constant(1, f32), s.constant(1, u8), s.unit_pos()});
                      }};
  const Stream stream = Device::open("dry:" + architecture).stream();
  kernel.launch(stream, Grid(1, units), stream.empty(f32, {2, 4}).vectorized(4),
                stream.empty(f32, {8}), stream.empty(i32, {8}));
}

struct Refusal {
  Body body;
  Location at;
  std::string architecture = "sm_90a";
  int units = 32;

  [[nodiscard]] Refusal on(const std::string& other) const { return {body, at, other, units}; }
  [[nodiscard]] Refusal with_units(int count) const { return {body, at, architecture, count}; }

  void says(const std::string& message) const {
    check_error(
        ErrorKind::InvalidKernel, to_string(at) + ": " + message,
        [&] { expand(body, architecture, units); }, at);
  }

  /// For the part of a message that follows the operation and its types.
  void advises(const std::string& remedy) const {
    const Location blamed = check_error(
        ErrorKind::InvalidKernel, "; " + remedy, [&] { expand(body, architecture, units); }, at);
    CHECK(to_string(blamed) == to_string(at));
  }
};

/// `refusal(body).says(message)`, for a body that fits on the line of the call.
inline Refusal refusal(Body body, Location at = Location::current()) {
  return {std::move(body), at};
}

} // namespace kiln::test
