// An ordered queue of work on a device, with its events and graphs.
#pragma once

#include <kiln/ir/scalar.hpp>
#include <kiln/runtime/device.hpp>
#include <kiln/runtime/tensor.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace kiln {
namespace detail {
class Marker;
struct Recording;
class StreamState;
} // namespace detail

/// A point in a stream's work.
class KILN_API Event {
public:
  /// Waits until the work before the event is done, and throws a fault of that work.
  void synchronize() const;
  /// Waits for both events, and gives the device's time from `start` to this one.
  [[nodiscard]] std::chrono::duration<double> time_since(const Event& start) const;

private:
  friend class Stream;
  Event(Device device, std::shared_ptr<detail::Marker> marker);

  Device device_;
  std::shared_ptr<detail::Marker> marker_;
};

/// Captured work that can be queued again and again. It keeps its tensors and its kernels alive.
class KILN_API Graph {
private:
  friend class Stream;
  Graph(Device device, std::shared_ptr<detail::Recording> recording);

  Device device_;
  std::shared_ptr<detail::Recording> recording_;
};

/// A handle: copies are the same stream. Work runs in the order in which it is queued.
/// A tensor's first use on another stream waits for the work already queued on its own; after
/// that, order the two with events.
class KILN_API Stream {
public:
  [[nodiscard]] const Device& device() const { return device_; }

  /// A contiguous tensor whose elements are not set.
  [[nodiscard]] Tensor empty(StorageType dtype, const Dims& shape) const;
  /// A new tensor with the dtype and shape of `other`.
  [[nodiscard]] Tensor empty_like(const Tensor& other) const;
  /// A contiguous tensor of zeros.
  [[nodiscard]] Tensor zeros(StorageType dtype, const Dims& shape) const;
  /// So many u64 zeros for the next kernel on the stream, which must leave them zero. That spares
  /// counters and flags a memset. No work that could run at the same time gets the same memory.
  /// A kernel that needs several pieces takes slices of one call's.
  [[nodiscard]] Tensor scratch(std::int64_t words) const;

  /// The host program's memory, with no copy: device memory on a GPU, and host memory on any
  /// other device. `data` is the element whose coordinates are all 0, and is ready for work on this
  /// stream. Strides count elements. Kiln keeps `owner` until the last view is gone and the work
  /// queued on it is done. With none, the host keeps the memory that long.
  [[nodiscard]] Tensor wrap(void* data, StorageType dtype, const Dims& shape, const Dims& strides,
                            std::shared_ptr<void> owner = {}) const;
  /// Wraps memory whose elements are in row-major order.
  [[nodiscard]] Tensor wrap(void* data, StorageType dtype, const Dims& shape) const;
  /// A tensor's address, for the host program's own work on this stream. It counts as a use here,
  /// so the tensor may be dropped once that work is queued, as long as this stream is still held.
  [[nodiscard]] void* native_pointer(const Tensor& tensor) const;

  /// Sets the elements of a contiguous tensor, as `upload` does those of a new one.
  void upload_to(const Tensor& tensor, std::span<const std::byte> bytes) const;
  /// Sets the elements of a contiguous tensor from values. `T` must hold the tensor's dtype.
  template <HostScalar T> void upload_to(const Tensor& tensor, const std::vector<T>& values) const {
    check_upload(tensor, dtype_of<T>);
    if constexpr (std::same_as<T, bool>) {
      const std::vector<std::uint8_t> bytes(values.begin(), values.end());
      upload_to(tensor, std::as_bytes(std::span(bytes)));
    } else {
      upload_to(tensor, std::as_bytes(std::span(values)));
    }
  }
  /// A tensor with these bytes, in row-major order. They may be changed once it returns.
  /// For `boolean`, any byte but 0 is true.
  [[nodiscard]] Tensor upload(std::span<const std::byte> bytes, StorageType dtype,
                              const Dims& shape) const;
  /// A tensor with these values, in row-major order.
  template <HostScalar T>
  [[nodiscard]] Tensor upload(const std::vector<T>& values, const Dims& shape) const {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<std::uint8_t> bytes(values.begin(), values.end());
      return upload(std::as_bytes(std::span(bytes)), boolean, shape);
    } else {
      return upload(std::as_bytes(std::span(values)), dtype_of<T>, shape);
    }
  }
  /// A tensor of one axis with these values.
  template <HostScalar T> [[nodiscard]] Tensor upload(const std::vector<T>& values) const {
    return upload(values, {std::ssize(values)});
  }
  /// Uploads after converting each value on the host as `cast` does, as from float to bf16.
  template <HostScalar T>
  [[nodiscard]] Tensor upload_as(const std::vector<T>& values, StorageType dtype,
                                 const Dims& shape) const {
    std::vector<std::byte> bytes(values.size() * size_of(dtype));
    for (std::size_t i = 0; i < values.size(); ++i) {
      Scalar(values[i]).cast(dtype).write(&bytes[i * size_of(dtype)]);
    }
    return upload(bytes, dtype, shape);
  }

  /// Waits for the stream, and copies the elements of any view in row-major order.
  void download(const Tensor& tensor, std::span<std::byte> bytes) const;
  /// Waits for the stream, and gives a view's elements in row-major order. `T` must hold the
  /// tensor's dtype.
  template <HostScalar T> [[nodiscard]] std::vector<T> download(const Tensor& tensor) const {
    check_download(tensor, dtype_of<T>);
    std::vector<std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>> values(
        static_cast<std::size_t>(tensor.size()));
    download(tensor, std::as_writable_bytes(std::span(values)));
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// Downloads a tensor of any dtype, with each element converted as `cast` does.
  template <HostScalar T> [[nodiscard]] std::vector<T> download_as(const Tensor& tensor) const {
    check_download(tensor, tensor.dtype());
    const std::size_t size = size_of(tensor.dtype());
    std::vector<std::byte> bytes(static_cast<std::size_t>(tensor.size()) * size);
    download(tensor, bytes);
    std::vector<T> values;
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      values.push_back(Scalar::read(&bytes[at], tensor.dtype()).as<T>());
    }
    return values;
  }

  /// Waits until all the queued work is done. Throws a fault of that work, or of work that the
  /// stream has waited for.
  void synchronize() const;
  /// Marks the end of the work queued so far.
  [[nodiscard]] Event record() const;
  /// Makes later work wait for an event of the same device. The host does not wait.
  void wait(const Event& event) const;

  /// Captures what `work` queues on this stream, without running it. Transfers, events and
  /// waits cannot be captured. Meanwhile, other threads must queue nothing on this stream.
  [[nodiscard]] Graph capture(const std::function<void()>& work) const;
  /// Queues a graph of the same device.
  void replay(const Graph& graph) const;

  /// The `CUstream` on a GPU, else null. The host may queue its own work on it, and capture it.
  [[nodiscard]] void* native_handle() const;

private:
  friend struct detail::Access;
  Stream(Device device, std::shared_ptr<detail::StreamState> state);

  static void check_upload(const Tensor& tensor, StorageType dtype);
  void check_download(const Tensor& tensor, StorageType dtype) const;

  Device device_;
  std::shared_ptr<detail::StreamState> state_;
};

} // namespace kiln
