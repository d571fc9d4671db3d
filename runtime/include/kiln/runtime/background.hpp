// Compiles a workload's kernels before their first use, while the caller goes on.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <functional>
#include <future>

namespace kiln {

/// Calls `work` on another thread, with a stream that runs nothing. Each kernel that it launches
/// there is compiled and loaded on the device, several at a time.
///
/// As in a capture, `work` may make tensors and launch, but not transfer or wait. The tensors that
/// it makes have no memory, and serve no other stream. The future has the first error, and its
/// destructor waits.
[[nodiscard]] KILN_API std::future<void>
compile_in_background(const Device& device, std::function<void(const Stream&)> work);

} // namespace kiln
