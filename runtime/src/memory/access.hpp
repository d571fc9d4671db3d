// The library's way to the private parts of the public handles.
#pragma once

#include "ir/src/types/dtype_table.hpp"

#include <kiln/runtime/layout.hpp>
#include <kiln/runtime/plan.hpp>

namespace kiln::detail {

struct Access {
  static Device device(std::shared_ptr<DeviceState> state) { return Device(std::move(state)); }
  static DeviceState& state(const Device& device) { return *device.state_; }

  static Stream stream(Device device, std::shared_ptr<StreamState> state) {
    return {std::move(device), std::move(state)};
  }
  static StreamState& state(const Stream& stream) { return *stream.state_; }

  static CompiledKernel compiled(std::shared_ptr<Program> program) {
    return CompiledKernel(std::move(program));
  }
  static Program& program(const CompiledKernel& kernel) { return *kernel.program_; }

  static Plan plan(Device device, std::shared_ptr<const PlanData> data) {
    return {std::move(device), std::move(data)};
  }

  static Tensor tensor(std::shared_ptr<Storage> storage, StorageType dtype, std::uintptr_t address,
                       const Dims& shape, const Dims& strides) {
    return {std::move(storage), dtype, address, shape, strides};
  }
  /// A view like `layout`, at an address in this memory.
  static Tensor moved(const Tensor& layout, std::shared_ptr<Storage> storage,
                      std::uintptr_t address) {
    Tensor view = layout;
    view.storage_ = std::move(storage);
    view.address_ = address;
    return view;
  }
  /// A placeholder like `layout`, at this address.
  static Tensor without_memory(const Tensor& layout, std::uintptr_t address);
  static const std::shared_ptr<Storage>& storage(const Tensor& tensor) { return tensor.storage_; }
  static bool fits_32_bit_indices(const Tensor& tensor) { return tensor.fits_32_bit_indices_; }
  static Reach reach(const Tensor& tensor) {
    return {.begin = tensor.reach_begin_, .end = tensor.reach_end_};
  }
  /// What a view like `layout` covers, if it starts at this address.
  static AddressRange addresses(const Tensor& layout, std::uintptr_t address) {
    const std::int64_t element = info(layout.dtype_).bytes;
    return {.begin = address + static_cast<std::uintptr_t>(layout.reach_begin_ * element),
            .end = address + static_cast<std::uintptr_t>(layout.reach_end_ * element)};
  }
  static AddressRange addresses(const Tensor& tensor) { return addresses(tensor, tensor.address_); }
  static bool has_strayed(const Tensor& tensor) { return tensor.has_strayed_; }
};

} // namespace kiln::detail
