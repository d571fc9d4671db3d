// Turns exceptions into statuses and messages, and reads options of any version.
#include "kernels/src/c_api/boundary.hpp"

#include <algorithm>

namespace kiln::detail::c_api {
namespace {

/// Past this, `size` is an unset number, and reading that far could fault.
constexpr std::size_t max_options_bytes = 1024;

thread_local std::string last_message;

KilnStatus status_of(ErrorKind kind) {
  switch (kind) {
  case ErrorKind::InvalidArgument: return KILN_INVALID_ARGUMENT;
  case ErrorKind::InvalidKernel: return KILN_INVALID_KERNEL;
  case ErrorKind::InvalidLaunch: return KILN_INVALID_LAUNCH;
  case ErrorKind::KernelFault: return KILN_KERNEL_FAULT;
  case ErrorKind::Unavailable: return KILN_UNAVAILABLE;
  case ErrorKind::OutOfMemory: return KILN_OUT_OF_MEMORY;
  case ErrorKind::Compilation: return KILN_COMPILATION;
  case ErrorKind::Driver: return KILN_DRIVER;
  case ErrorKind::DeviceLost: return KILN_DEVICE_LOST;
  case ErrorKind::Io: return KILN_IO;
  case ErrorKind::NotInBundle: return KILN_NOT_IN_BUNDLE;
  case ErrorKind::Internal:
  case ErrorKind::QueueFull: // Only batch kernels throw these three, and C has none.
  case ErrorKind::Timeout:
  case ErrorKind::ShutDown: break;
  }
  return KILN_INTERNAL;
}

KilnStatus report(KilnStatus status, const char* function, const char* cause) noexcept {
  try {
    last_message = fmt::format("{}: {}", function, cause);
  } catch (const std::exception&) {
    last_message = "out of memory"; // Short enough to need none.
  }
  return status;
}

} // namespace

KilnStatus report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(status_of(error.kind()), function, error.what());
  } catch (const std::bad_alloc&) {
    return report(KILN_OUT_OF_MEMORY, function, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(KILN_INTERNAL, function, error.what());
  } catch (...) {
    return report(KILN_INTERNAL, function, "an exception of an unknown type was thrown");
  }
}

void read_options(const void* given, std::size_t first_size, std::span<std::byte> known) {
  const std::size_t size = *static_cast<const std::size_t*>(given);
  if (size < first_size || size > max_options_bytes || size % alignof(std::size_t) != 0) {
    throw_error(ErrorKind::InvalidArgument, "`options->size` is {}; set it to the struct's sizeof",
                size);
  }
  const std::span bytes(static_cast<const std::byte*>(given), size);
  const std::size_t shared = std::min(size, known.size());
  if (std::ranges::any_of(bytes.subspan(shared), [](std::byte b) { return b != std::byte{0}; })) {
    throw_error(
        ErrorKind::InvalidArgument,
        "`options` sets a field that version {} of the C API lacks; zero it, or use a later Kiln",
        KILN_C_API_VERSION);
  }
  std::memcpy(known.data(), given, shared);
}

} // namespace kiln::detail::c_api

std::int32_t kiln_api_version() { return KILN_C_API_VERSION; }

const char* kiln_last_error() { return kiln::detail::c_api::last_message.c_str(); }
