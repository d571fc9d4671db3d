// Copies of a factor that are aligned for wide loads. Its last axis is the channels, which is a
// matmul's k, and the other axes count its pixels.
#pragma once

#include <kiln/runtime/stream.hpp>

namespace kiln::detail::matmul {

/// Whether no other axis has its elements closer together than the last.
bool has_channels_innermost(const Tensor& tensor);

/// Queues a contiguous copy, in which zeros fill up each of the groups to so many channels.
Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups, std::int64_t channels);

} // namespace kiln::detail::matmul
