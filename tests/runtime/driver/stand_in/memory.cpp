// Every copy checks its memory when it runs, so a free that overtakes one shows.
#include "tests/runtime/driver/stand_in/state.hpp"

#include <cstring>
#include <utility>

namespace kiln::test::stand_in::model {
namespace {

constexpr std::size_t capacity = std::size_t{1} << 30;
constexpr std::align_val_t block_alignment{256};
constexpr int on_host = -1;

struct Pool {
  int gpu = 0;
  std::size_t used = 0;
  std::size_t reserved = 0;
};
using Pools = Table<CUmemoryPool, Pool>;

struct Block {
  std::size_t bytes = 0;
  int gpu = on_host;
  std::shared_ptr<Pool> pool{};
  bool is_freed = false;
  /// Tells it from an earlier block at the same address.
  std::uintptr_t serial = new_handle();
};
auto& blocks = *new std::map<CUdeviceptr, Block>;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* pointer_at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUdeviceptr add_block(Block block) {
  require(block.bytes > 0, "no bytes are asked for");
  const auto address = reinterpret_cast<CUdeviceptr>(operator new(block.bytes, block_alignment));
  std::memset(pointer_at(address), 0xCD, block.bytes);
  blocks.emplace(address, std::move(block));
  return address;
}

/// The one that holds all these bytes, or null.
const std::pair<const CUdeviceptr, Block>* find_block(CUdeviceptr address, std::size_t bytes) {
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) {
    return nullptr;
  }
  --found;
  return address + bytes <= found->first + found->second.bytes ? &*found : nullptr;
}

bool is_pinned(const void* memory, std::size_t bytes) {
  return find_block(reinterpret_cast<CUdeviceptr>(memory), bytes) != nullptr;
}

/// Gives a function for the queued work, which finds the memory if it is still there.
auto reach(CUdeviceptr address, std::size_t bytes, CUstream stream) {
  const auto* found = find_block(address, bytes);
  require(found != nullptr && !found->second.is_freed, "the memory is freed, or too short");
  const int gpu = current_gpu();
  require(found->second.gpu == gpu || found->second.gpu == on_host, "the memory is another GPU's");
  require(stream_at(stream)->gpu == gpu, "the stream is another GPU's");
  return [=, serial = found->second.serial] {
    const auto* still = find_block(address, bytes);
    require(still != nullptr && still->second.serial == serial, "a free overtook queued work");
    return pointer_at(address);
  };
}

template <class T> void set_value(void* place, T value) {
  std::memcpy(place, &value, sizeof value);
}

} // namespace

void memory_info(std::size_t* free, std::size_t* total) {
  current_gpu();
  *free = *total = capacity;
}

void create_pool(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  require(!has_quirk("no_pools") || properties->location.id != 0, "the GPU has no memory pools");
  *pool = Pools::add({.gpu = properties->location.id});
}

void destroy_pool(CUmemoryPool pool) { Pools::remove(pool); }

void pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, "the model lacks this attribute");
  set_value<cuuint64_t>(value, Pools::at(pool)->reserved);
}

void set_pool_attribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/, void* /*value*/) {
  Pools::at(pool);
}

void trim_pool(CUmemoryPool pool, std::size_t keep) {
  Pool& trimmed = *Pools::at(pool);
  trimmed.reserved = std::max(trimmed.used, std::min(trimmed.reserved, keep));
}

CUresult allocate(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream) {
  const std::shared_ptr<Pool>& from = Pools::at(pool);
  require(uncaptured_stream_at(stream)->gpu == from->gpu, "the pool is another GPU's");
  if (bytes > capacity - from->used) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  from->used += bytes;
  from->reserved = std::max(from->reserved, from->used);
  *address = add_block({.bytes = bytes, .gpu = from->gpu, .pool = from});
  return CUDA_SUCCESS;
}

void free_in_order(CUdeviceptr address, CUstream stream) {
  require(blocks.contains(address) && blocks[address].pool, "no pool gave this address");
  require(!std::exchange(blocks[address].is_freed, true), "the memory is freed twice");
  uncaptured_stream_at(stream)->submit([address] {
    const Block block = blocks.extract(address).mapped();
    block.pool->used -= block.bytes;
    operator delete(pointer_at(address), block_alignment);
  });
}

void allocate_plain(CUdeviceptr* address, std::size_t bytes) {
  require_relaxed();
  *address = add_block({.bytes = bytes, .gpu = current_gpu()});
}

void free_plain(CUdeviceptr address) {
  require_relaxed();
  require(blocks.contains(address) && !blocks[address].pool, "cuMemAlloc gave no such address");
  blocks.erase(address);
  operator delete(pointer_at(address), block_alignment);
}

void allocate_pinned(void** memory, std::size_t bytes, unsigned /*flags*/) {
  require_relaxed();
  current_gpu();
  *memory = pointer_at(add_block({.bytes = bytes}));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's signature.
void pointer_attributes(unsigned count, CUpointer_attribute* names, void** values,
                        CUdeviceptr address) {
  const auto* found = find_block(address, 1);
  for (unsigned i = 0; found != nullptr && i < count; ++i) {
    const auto& [start, block] = *found;
    if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      set_value<unsigned>(values[i],
                          block.gpu == on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    } else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      set_value(values[i], block.gpu);
    } else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      set_value(values[i], start);
    } else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      set_value(values[i], block.bytes);
    }
  }
}

/// Pinned memory is read when the copy runs, and other memory at once.
void copy_to_device(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  const auto* first = static_cast<const std::byte*>(from);
  std::vector<std::byte> staged(first, first + (is_pinned(from, bytes) ? 0 : bytes));
  stream_at(stream)->submit([=, target = reach(to, bytes, stream), read = std::move(staged)] {
    std::memcpy(target(), read.empty() ? from : read.data(), bytes);
  });
}

void copy_to_host(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  Stream& queue = *uncaptured_stream_at(stream);
  queue.submit([=, source = reach(from, bytes, stream)] { std::memcpy(to, source(), bytes); });
  if (!is_pinned(to, bytes)) {
    queue.run_until(queue.end());
  }
}

void copy_on_device(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  stream_at(stream)->submit(
      [=, target = reach(to, bytes, stream), source = reach(from, bytes, stream)] {
        std::memcpy(target(), source(), bytes);
      });
}

void fill(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  stream_at(stream)->submit(
      [=, target = reach(to, bytes, stream)] { std::memset(target(), value, bytes); });
}

} // namespace kiln::test::stand_in::model
