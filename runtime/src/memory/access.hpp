// The library's way to the private parts of the public handles.
#pragma once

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
  /// A placeholder with the tensor's layout and address.
  static Tensor without_memory(const Tensor& tensor);
  /// A view like `layout`, which starts `offset` bytes after `into`, in the memory of that.
  static Tensor moved(const Tensor& layout, const Tensor& into, std::int64_t offset);
  static const std::shared_ptr<Storage>& storage(const Tensor& tensor) { return tensor.storage_; }
  static bool fits_32_bit_indices(const Tensor& tensor) { return tensor.fits_32_bit_indices_; }
  static Reach reach(const Tensor& tensor) {
    return {.begin = tensor.reach_begin_, .end = tensor.reach_end_};
  }
};

} // namespace kiln::detail
