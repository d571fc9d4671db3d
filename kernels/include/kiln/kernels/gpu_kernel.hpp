// What a server needs of any kernel that it hosts: what it is, how it fares, and how to stop it.
#pragma once

#include <kiln/ir/export.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// How a kernel gets its work.
enum class KernelMode : std::uint8_t {
  Batch, ///< One request at a time, with its input and its output on the host.
};

/// Describes a kernel. It never changes.
struct KernelMetadata {
  /// Names it in logs and errors. It cannot be empty.
  std::string id{};
  std::string description{};
  std::string version = "1";
  KernelMode mode = KernelMode::Batch;
  /// Whether it refuses to run on anything but a GPU.
  bool requires_gpu_native = false;
};

/// What can change while a kernel is serving.
struct KernelConfig {
  /// The most requests that may wait, besides the one that is running. At least 1.
  std::size_t queue_depth = 64;
  /// For each request that has no deadline of its own, from when it is queued. Above 0.
  std::optional<std::chrono::duration<double>> timeout{};
  /// A strategy in the kernel's own terms. Empty for its default.
  std::string strategy{};
  /// The most elements in one input, as the kernel counts them. At least 1.
  std::size_t max_input_size = std::size_t{1} << 32;
  /// How long a health check waits for its answer, which may need a compile. Above 0.
  std::chrono::duration<double> health_timeout = std::chrono::seconds(5);
};

enum class HealthStatus : std::uint8_t {
  Healthy,
  Degraded,  ///< The kernel is overloaded or slow.
  Unhealthy, ///< The kernel cannot serve, is stuck past a deadline, or gives wrong answers.
};

/// What a health check found.
struct Health {
  HealthStatus status = HealthStatus::Unhealthy;
  std::string reason{};
};

/// "batch"; "healthy", "degraded" or "unhealthy".
KILN_API std::string_view name_of(KernelMode mode);
KILN_API std::string_view name_of(HealthStatus status);

/// All its functions are thread-safe.
class KILN_API GpuKernel {
public:
  virtual ~GpuKernel() = default;

  [[nodiscard]] virtual const KernelMetadata& metadata() const = 0;
  [[nodiscard]] const std::string& id() const { return metadata().id; }
  [[nodiscard]] bool requires_gpu_native() const { return metadata().requires_gpu_native; }

  /// Throws unless it can take requests: its device suits it, and it has not been shut down.
  virtual void validate() const = 0;
  /// Runs an input whose answer is known. It reports failures, and does not throw them.
  [[nodiscard]] virtual Health health_check() const = 0;
  /// Refuses new requests, and waits for those that it has taken. It may be called again.
  virtual void shutdown() const = 0;
  /// Replaces the configuration. If the new one is invalid, it throws and keeps the old.
  virtual void refresh_config(const KernelConfig& config) const = 0;
  /// The one in force.
  [[nodiscard]] virtual KernelConfig config() const = 0;
};

} // namespace kiln
