// The public Device, once it is open.
#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <kiln/runtime/device.hpp>

namespace kiln {

Device::Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

const std::string& Device::name() const { return state_->backend().info().name; }

const std::string& Device::description() const { return state_->backend().info().description; }

const Target& Device::target() const { return state_->backend().info().target; }

Stream Device::stream() const { return detail::Access::stream(*this, state_->default_stream()); }

Stream Device::new_stream() const {
  return detail::Access::stream(
      *this, std::make_shared<detail::StreamState>(state_->backend().make_queue()));
}

Stream Device::wrap_stream(void* native_handle) const {
  if (std::shared_ptr<detail::Queue> queue = state_->backend().wrap_queue(native_handle)) {
    return detail::Access::stream(*this, std::make_shared<detail::StreamState>(std::move(queue)));
  }
  if (native_handle != nullptr) {
    fail(ErrorKind::InvalidArgument, "{} has no CUDA streams; pass null, or open a GPU", name());
  }
  return new_stream();
}

std::vector<CompiledKernel> Device::kernels() const {
  std::vector<CompiledKernel> kernels;
  for (std::shared_ptr<detail::Program>& program : state_->programs()) {
    if (!program->is_missing()) {
      kernels.push_back(detail::Access::compiled(std::move(program)));
    }
  }
  return kernels;
}

void Device::check() const { state_->backend().check(); }

std::size_t Device::bytes_in_use() const { return state_->backend().ledger()->in_use(); }

std::size_t Device::bytes_reserved() const { return state_->backend().bytes_reserved(); }

void Device::set_memory_limit(std::optional<std::size_t> bytes) const {
  const std::size_t limit = bytes.value_or(detail::Ledger::no_limit);
  state_->backend().keep_at_most(limit);
  state_->backend().ledger()->set_limit(limit);
}

void Device::trim(std::size_t keep_bytes) const {
  state_->backend().ledger()->reclaim();
  state_->backend().trim(keep_bytes);
}

} // namespace kiln
