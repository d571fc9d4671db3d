// The parts of DLPack 1.x that older headers lack. Their layout is fixed for that major version.
#pragma once

#include <kiln/dlpack.hpp>

namespace kiln::python::exchange {

struct Version {
  std::uint32_t major = 1;
  std::uint32_t minor = 1;
};

/// `DLManagedTensorVersioned`.
struct Managed {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  Version version;
  void* context;
  void (*deleter)(Managed*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

/// `DLPackExchangeAPI`. A function that does not give 0 has set a Python exception.
struct Table {
  Version version;
  const Table* older;
  void* allocate;
  void* export_managed;
  void* import_managed;
  /// It may be null.
  int (*lend)(void* object, DLTensor* out);
  int (*current_stream)(DLDeviceType type, std::int32_t device, void** out);
};

} // namespace kiln::python::exchange
