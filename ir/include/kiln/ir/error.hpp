// The one exception type that Kiln throws, and the C++ line that it blames.
#pragma once

#include <kiln/ir/export.hpp>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace kiln {

/// A line of the user's source. The file name must live as long as the process.
struct Location {
  const char* file = nullptr;
  int line = 0;

  /// As a default argument, the line of the call.
  static constexpr Location current(const char* file = __builtin_FILE(),
                                    int line = __builtin_LINE()) {
    return {.file = file, .line = line};
  }
};

/// "blur.cpp:14", without the folder.
KILN_API std::string to_string(Location location);

/// What went wrong, for callers that handle some failures and not others.
enum class ErrorKind : std::uint8_t {
  InvalidArgument, ///< A host call got a value that it cannot take.
  InvalidKernel,   ///< A kernel broke a rule of the language during expansion.
  InvalidLaunch,   ///< A launch asks for more than the device has.
  KernelFault,     ///< A running kernel did something illegal.
  Unavailable,     ///< A device, the driver, NVRTC or the cpu module is absent.
  OutOfMemory,     ///< The device is full, or the host has no thread to spare.
  Compilation,     ///< NVRTC or LLVM refused the generated code.
  Driver,          ///< The CUDA driver refused a call. The device is still usable.
  DeviceLost,      ///< The device cannot be used again in this process.
  Io,              ///< A file cannot be read or written.
  Internal,        ///< A bug in Kiln.
  NotInBundle,     ///< A device that may use only its bundles needs a kernel that they lack.
  QueueFull,       ///< A batch kernel has no room for another request.
  Timeout,         ///< A request's deadline has passed.
  ShutDown,        ///< A batch kernel takes no more requests, or the process is exiting.
};

/// `what()` says where, what and how to mend it. Unless the kind is `DeviceLost`, the process
/// and its devices can go on.
class KILN_API Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string& message, Location location = {});

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  /// The user's line. Its file is null when there is none.
  [[nodiscard]] Location location() const { return location_; }

private:
  ErrorKind kind_;
  Location location_;
};

} // namespace kiln
