// The host program that Kiln lives in, with its own stream and memory on a GPU.
#pragma once

#include "tests/runtime/driver/stand_in/stand_in.hpp"

#include <kiln/runtime/allocator.hpp>

#include <atomic>
#include <functional>

namespace kiln::test {

/// It leaves the thread's context as it was. As an Allocator, it serves from a pool of its own.
class Host final : public Allocator {
public:
  explicit Host(int ordinal);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() override;

  void* allocate(std::size_t bytes, void* stream) override;
  void deallocate(void* memory, std::size_t bytes, void* stream) noexcept override;
  [[nodiscard]] std::size_t bytes_lent() const { return bytes_lent_; }

  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] CUstream stream() const { return stream_; }
  /// Host memory that is never freed.
  [[nodiscard]] void* pin(std::size_t bytes) const;
  void synchronize() const;
  /// Makes later work wait for the other's. In a capture, it forks or joins.
  void follow(const Host& other) const;
  /// Captures `work` in the global mode, as PyTorch does, calls `between`, replays the graph once,
  /// and destroys it.
  void capture_and_replay(
      const std::function<void()>& work, const std::function<void()>& between = [] {}) const;

private:
  void in_context(const std::function<void()>& work) const;

  int ordinal_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  std::atomic<std::size_t> bytes_lent_ = 0;
};

/// Each sets something of this thread's, and gives what it was.
CUcontext exchange_context(CUcontext context);
CUstreamCaptureMode exchange_capture_mode(CUstreamCaptureMode mode);

} // namespace kiln::test
