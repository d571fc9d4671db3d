// Moves ordinary host memory to and from a GPU, through pinned buffers.
#pragma once

#include "runtime/src/backends/cuda/pinned_buffers.hpp"
#include "runtime/src/backends/cuda/stream_handle.hpp"
#include "runtime/src/support/workers.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail::cuda {

/// The context is current, and capture relaxed.
class Staging {
public:
  explicit Staging(Gpu& gpu);

  /// Returns once the bytes have been read. For a large piece of pinned memory, that is a wait.
  void upload(StreamHandle& stream, Address to, std::span<const std::byte> bytes);
  /// Returns once the bytes have been written.
  void download(StreamHandle& stream, Address from, std::span<std::byte> bytes);

  [[nodiscard]] PinnedBuffers& small_buffers() { return small_; }

private:
  using MovePiece =
      llvm::function_ref<void(PinnedBuffers&, CUstream, std::size_t at, std::size_t bytes)>;

  /// Whether the GPU had better copy these bytes where they are.
  bool goes_direct(std::span<const std::byte> bytes);
  void in_pieces(StreamHandle& stream, std::size_t bytes, MovePiece move);

  Gpu& gpu_;
  PinnedBuffers small_;
  PinnedBuffers large_;
  Workers helpers_;
};

} // namespace kiln::detail::cuda
