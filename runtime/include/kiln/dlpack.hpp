// Exchanges tensors with other libraries as plain DLTensors, which every version of DLPack shares.
#pragma once

#include <kiln/runtime/stream.hpp>

// A host's own copy serves too, such as <ATen/dlpack.h>, if it is included first.
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <memory>

namespace kiln {

/// Wraps a DLTensor with no copy. `Stream::wrap` says how long the memory must live. A dtype with
/// several lanes gives one more axis. Throws unless the stream's device can reach the memory.
KILN_API Tensor from_dlpack(const Stream& stream, const DLTensor& tensor,
                            std::shared_ptr<void> owner = {});

/// Exports a tensor with no copy, for the host's work on `stream`. The result holds the tensor and
/// the stream, and may be dropped once that work is queued. On `cpu` and `sim`, the memory is
/// `kDLCPU`.
KILN_API std::shared_ptr<DLTensor> to_dlpack(const Stream& stream, const Tensor& tensor);

/// The dtype of each lane. Throws if Kiln has none like it.
KILN_API StorageType from_dlpack(DLDataType dtype);

/// Throws for `index`, which no tensor holds.
KILN_API DLDataType to_dlpack(StorageType dtype);

} // namespace kiln
