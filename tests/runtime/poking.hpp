// A kernel that faults on demand. The model of the driver knows it by name, and runs its check.
#pragma once

#include "tests/support/fixtures.hpp"

#include <thread>

namespace kiln::test {

inline void poke_kernel(Scope& /*s*/, In<Int> at, Out<Int> y) { y[at[0]] = 1; }

/// `y` has one element, so any subscript but 0 is a fault.
inline void poke_at(const Stream& stream, const Tensor& at, const Tensor& y) {
  static const Kernel kernel{"poke_one", poke_kernel};
  kernel.launch(stream, Grid(1, 1), at, y);
}

/// Gives the tensor that it writes.
inline Tensor poke(const Stream& stream, int at) {
  Tensor y = stream.zeros(i32, {1});
  poke_at(stream, stream.upload<int>({at}), y);
  return y;
}

inline void check_poke_fault(int at, const std::function<void()>& action,
                             Location where = Location::current()) {
  check_error(ErrorKind::KernelFault, "index " + std::to_string(at) + " of", action, where);
}

/// Calls `check` until it throws, for a minute or more.
inline void poll_for_fault(const Device& device) {
  for (int tries = 0; tries < 600000; ++tries) {
    device.check();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

} // namespace kiln::test
