// Opens a GPU, the CPU, the simulator, or the device that only records kernels.
#pragma once

#include <kiln/ir/target.hpp>
#include <kiln/runtime/compiled_kernel.hpp>
#include <kiln/runtime/simulator.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {
namespace detail {
class DeviceState;
} // namespace detail

class Allocator;
class Stream;

/// What `Device::open` takes besides a name.
struct DeviceOptions {
  /// The folder of the disk cache. Unset, it is `KILN_CACHE_DIR`, else `kiln` in the XDG cache
  /// folder. Empty, there is no disk cache.
  std::optional<std::string> cache_dir{};
  /// The most bytes that the disk cache keeps. Unset, it is `KILN_CACHE_LIMIT`, else 1 GiB.
  std::optional<std::uint64_t> cache_limit{};
  /// Bundle files, which are searched in order before the disk cache. Unset, they are those that
  /// `KILN_BUNDLES` lists.
  std::optional<std::vector<std::string>> bundles{};
  /// Makes it an error to need a kernel that no bundle has, so that nothing is ever compiled.
  /// `KILN_STRICT_BUNDLES=1` sets it for every device.
  bool strict_bundles = false;
  /// Supplies all of the device's tensors and scratch memory, in place of its pool.
  std::shared_ptr<Allocator> allocator{};
  /// What `sim` or `dry` stands in for, such as a real device's target.
  std::optional<Target> target{};
  /// Lowers `index` to 64 bits even where 32 would do.
  bool force_64_bit_indices = false;
  /// Compiles kernels so that Nsight and compute-sanitizer name their C++ lines. Paths and line
  /// numbers are then part of the source and the key. `KILN_LINE_INFO=1` sets it for every device.
  bool line_info = false;
  /// Has an Autotuner tune each key that has no stored winner, which stalls that call.
  /// `KILN_AUTOTUNE=1` sets it for every device.
  bool autotune = false;
  /// Has every Autotuner take its first candidate, whatever is asked or stored, so that separate
  /// processes give the same bits. `KILN_DETERMINISTIC=1` sets it for every device.
  bool deterministic = false;
  /// The threads among which `cpu` shares a launch, the caller's included. Unset, it is
  /// `KILN_CPU_THREADS`, else one for each core that the process may use. Other devices ignore it.
  std::optional<std::int64_t> threads{};
  /// For `sim`. Other devices ignore them.
  SimulatorOptions simulator{};

  friend bool operator==(const DeviceOptions&, const DeviceOptions&) = default;
};

/// A handle: copies are the same device. All its functions are thread-safe.
class KILN_API Device {
public:
  /// Opens `KILN_DEVICE`, else the first GPU that Kiln can use, else `cpu`. Without the cpu module,
  /// that is `sim`.
  static Device open();
  /// Opens "cuda", "cuda:N", "cpu", "sim", "sim:ARCH", "dry" or "dry:ARCH"; for an empty name, what
  /// `open()` would. Throws if the device is absent. With default options, a name always gives
  /// the same device, but every `dry` is a new one.
  static Device open(std::string_view name, const DeviceOptions& options = {});
  /// The names of this machine's GPUs, `cpu` if its module is installed, and then the devices that
  /// every machine has.
  static std::vector<std::string> names();

  /// The full name, which `open` takes: "cuda:0", "cpu", "sim:sm_90a".
  [[nodiscard]] const std::string& name() const;
  /// For people: "NVIDIA H100 80GB HBM3".
  [[nodiscard]] const std::string& description() const;
  [[nodiscard]] const Target& target() const;

  /// The device's default stream.
  [[nodiscard]] Stream stream() const;
  /// A stream whose work may overlap that of the others.
  [[nodiscard]] Stream new_stream() const;
  /// The host program's `CUstream`, which must outlive the result and its copies. Null is CUDA's
  /// default stream, and all that other devices take. It has scratch memory, so keep it around.
  /// If the last copy goes within a capture, the stream must also last until a `check` after it.
  [[nodiscard]] Stream wrap_stream(void* native_handle) const;

  /// The device's kernel variants, in order of first use: those that something still holds, and the
  /// last 128 that were dropped. A dry device keeps all.
  [[nodiscard]] std::vector<CompiledKernel> kernels() const;
  /// The bytes that live tensors and scratch memory hold.
  [[nodiscard]] std::size_t bytes_in_use() const;
  /// The bytes that the device's pool holds, in use or not. With an Allocator, those in use.
  [[nodiscard]] std::size_t bytes_reserved() const;
  /// Has an allocation that would take `bytes_in_use` past the limit throw `OutOfMemory`. At each
  /// wait, the pool gives back the free memory that it holds beyond the limit.
  void set_memory_limit(std::optional<std::size_t> bytes) const;
  /// Gives the pool's free memory back to the system, down to `keep_bytes` reserved. A dropped
  /// tensor's memory is free once a wait has seen its stream get that far. On a GPU, it also
  /// unloads dropped code, for which the driver waits until the GPU is idle.
  void trim(std::size_t keep_bytes = 0) const;

  /// Throws the first fault of a checked kernel, on any stream, that nothing has thrown yet. It
  /// does not wait, so it serves hosts that do their own waiting.
  void check() const;

  friend bool operator==(const Device&, const Device&) = default;

private:
  friend struct detail::Access;
  explicit Device(std::shared_ptr<detail::DeviceState> state);

  std::shared_ptr<detail::DeviceState> state_;
};

} // namespace kiln
