// A kernel that got a wrong address would ruin the context for the whole process.
#include "runtime/src/backends/cuda/pointers.hpp"

#include "ir/src/fail.hpp"

#include <array>

namespace kiln::detail::cuda {
namespace {

/// All zero for an address that the driver does not know.
struct PointerFacts {
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = 0;
  /// The allocation, or the reserved range, that holds the address.
  CUdeviceptr start = 0;
  std::size_t bytes = 0;

  [[nodiscard]] bool holds(Address address) const { return address - start < bytes; }
};

CUresult query(Gpu& gpu, Address address, PointerFacts& facts) {
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, names.size()> values{&facts.type, &facts.is_managed, &facts.ordinal,
                                         &facts.start, &facts.bytes};
  return gpu.driver().pointer_attributes(names.size(), names.data(), values.data(), address);
}

PointerFacts facts_of(Gpu& gpu, Address address) {
  PointerFacts facts;
  gpu.check(query(gpu, address, facts), "query a pointer");
  return facts;
}

} // namespace

bool is_device_allocation(Gpu& gpu, Region memory) {
  gpu.require_usable();
  PointerFacts facts;
  return query(gpu, memory.address, facts) == CUDA_SUCCESS && facts.type == CU_MEMORYTYPE_DEVICE &&
         facts.ordinal == gpu.ordinal() && facts.holds(memory.address + memory.bytes - 1);
}

void require_reachable(Gpu& gpu, Region memory) {
  const Gpu::Current current(gpu);
  const PointerFacts first = facts_of(gpu, memory.address);
  if (first.type == 0) {
    fail(ErrorKind::InvalidArgument,
         "cuda:{} cannot reach the address {:#x}; wrap device, managed or pinned memory, and "
         "upload other host memory",
         gpu.ordinal(), memory.address);
  }
  if (first.type == CU_MEMORYTYPE_DEVICE && first.is_managed == 0 &&
      first.ordinal != gpu.ordinal()) {
    fail(ErrorKind::InvalidArgument,
         "the address {:#x} is on cuda:{}, not cuda:{}; wrap it on a stream of that device",
         memory.address, first.ordinal, gpu.ordinal());
  }
  const Address last = memory.address + memory.bytes - 1;
  if (!first.holds(last) && facts_of(gpu, last).type == 0) {
    fail(ErrorKind::InvalidArgument,
         "the {} bytes from {:#x} run past the end of their allocation; check the dtype, the shape "
         "and the strides, which count elements",
         memory.bytes, memory.address);
  }
}

bool is_pinned(Gpu& gpu, std::span<const std::byte> bytes) {
  const PointerFacts facts = facts_of(gpu, reinterpret_cast<Address>(bytes.data()));
  return facts.type == CU_MEMORYTYPE_HOST && facts.holds(reinterpret_cast<Address>(&bytes.back()));
}

} // namespace kiln::detail::cuda
