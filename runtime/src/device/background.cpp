// A queue that says it is being captured, so that nothing is tuned on it, and only loads programs.
#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/workers.hpp"

#include <kiln/runtime/allocator.hpp>
#include <kiln/runtime/background.hpp>

#include <llvm/Support/MathExtras.h>

namespace kiln {
namespace detail {
namespace {

class LoadingQueue final : public Queue {
public:
  using Queue::Queue;

  /// Loads every program that has been launched, and throws the first one's error.
  void load_all() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::future<void>> loads;
    loads.reserve(programs_.size());
    Workers workers;
    for (const std::shared_ptr<Program>& program : programs_) {
      const auto load = std::make_shared<std::packaged_task<void()>>(
          [this, program] { program->executable(backend()); });
      loads.push_back(load->get_future());
      workers.run([load] { (*load)(); });
    }
    std::ranges::for_each(loads, &std::future<void>::get);
  }

  void launch(Program& program, const Launch& /*launch*/) override {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::find(programs_, &program, &std::shared_ptr<Program>::get) == programs_.end()) {
      programs_.push_back(program.shared_from_this());
    }
  }

  /// Aligned as real memory would be, and apart from all of it, since both choose the variant.
  Address allocate(std::size_t bytes, Contents /*contents*/) override {
    return next_address_.fetch_add(llvm::alignTo(bytes, Allocator::alignment));
  }
  Ledger& ledger() override { return ledger_; }
  void release(Region /*memory*/, Borrowers /*borrowers*/) noexcept override {}
  void fill(Address /*address*/, std::byte /*value*/, std::size_t /*bytes*/) override {}
  void copy(Address /*to*/, Address /*from*/, std::size_t /*bytes*/) override {}
  bool is_capturing() override { return true; }
  bool runs_work() override { return false; }
  void keep_with_capture(const std::shared_ptr<Storage>& /*storage*/) override {}

  /// Another queue asks before it first uses a tensor of this one.
  std::shared_ptr<Marker> mark() override {
    fail(ErrorKind::InvalidArgument, "a tensor that was made within compile_in_background has no "
                                     "memory; use it only on the stream that made it");
  }

  void* native_handle() override { refuse(); }
  void upload(Address /*address*/, std::span<const std::byte> /*bytes*/) override { refuse(); }
  void download(Address /*address*/, std::span<std::byte> /*bytes*/) override { refuse(); }
  void synchronize() override { refuse(); }
  void wait(const Marker& /*marker*/) override { refuse(); }
  std::shared_ptr<Recording> capture(const std::function<void()>& /*work*/) override { refuse(); }
  void replay(const Recording& /*recording*/) override { refuse(); }

private:
  bool is_idle() override { return true; }

  [[noreturn]] static void refuse() {
    fail(ErrorKind::InvalidArgument,
         "compile_in_background can only make tensors and launch Kiln's kernels");
  }

  Ledger ledger_;
  std::atomic<Address> next_address_ = Address{1} << 60;
  LongMutex mutex_;
  std::vector<std::shared_ptr<Program>> programs_;
};

} // namespace
} // namespace detail

std::future<void> compile_in_background(const Device& device,
                                        std::function<void(const Stream&)> work) {
  if (!work) {
    detail::fail(ErrorKind::InvalidArgument, "compile_in_background needs a function to call");
  }
  const auto compile = [device, rehearse = std::move(work)] {
    const auto queue = std::make_shared<detail::LoadingQueue>(
        detail::Access::state(device).backend().shared_from_this());
    rehearse(detail::Access::stream(device, std::make_shared<detail::StreamState>(queue)));
    queue->load_all();
  };
  try {
    return std::async(std::launch::async, compile);
  } catch (const std::system_error& error) {
    detail::fail_to_start_thread(error);
  }
}

} // namespace kiln
