// The network's two kinds of pooling, for contiguous tensors of [images, rows, columns, channels].
#pragma once

#include <kiln/runtime/stream.hpp>

namespace resnet {

/// The largest of each 3x3 window, with a stride of 2 and a padding of 1.
kiln::Tensor max_pool(const kiln::Stream& stream, const kiln::Tensor& x);

/// The mean of each image's pixels, as [images, channels].
kiln::Tensor average_pool(const kiln::Stream& stream, const kiln::Tensor& x);

} // namespace resnet
