// Hands out addresses with no memory behind them, so that alignment and overlap work as on a GPU.
#include "runtime/src/backends/dry/backend.hpp"

#include "runtime/src/device/host_queue.hpp"

#include <llvm/Support/MathExtras.h>

namespace kiln::detail::dry {
namespace {

constexpr std::size_t alignment = 256;

class DryQueue final : public HostQueue {
public:
  using HostQueue::HostQueue;

  Address allocate(std::size_t bytes, Contents /*contents*/) override {
    static std::atomic<Address> next = alignment;
    return next.fetch_add(llvm::alignTo(bytes, alignment));
  }
  void release(Region /*memory*/, Borrowers /*borrowers*/) noexcept override {}
  void upload(Address /*address*/, std::span<const std::byte> /*bytes*/) override {}
  void download(Address /*address*/, std::span<std::byte> /*bytes*/) override {}
  void fill(Address /*address*/, std::byte /*value*/, std::size_t /*bytes*/) override {}
  void copy(Address /*to*/, Address /*from*/, std::size_t /*bytes*/) override {}
  void launch(Program& /*program*/, const Launch& /*launch*/) override {}
};

class DryBackend final : public Backend {
public:
  using Backend::Backend;

  std::shared_ptr<Queue> make_queue() override {
    return std::make_shared<DryQueue>(shared_from_this());
  }
  std::unique_ptr<Executable> load(Program& /*program*/) override {
    return std::make_unique<Executable>();
  }
};

} // namespace

std::shared_ptr<Backend> open(const Target& target) {
  return std::make_shared<DryBackend>(DeviceInfo{.name = "dry:" + target.name(),
                                                 .description = "Records kernels, and runs nothing",
                                                 .target = target,
                                                 .has_memory = false});
}

} // namespace kiln::detail::dry
