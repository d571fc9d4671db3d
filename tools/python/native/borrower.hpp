// Finds the stream of one call from its arguments, and views each library's tensors with no copy.
#pragma once

#include "conversions.hpp"
#include "exchange.hpp"

#include <llvm/ADT/SmallVector.h>

namespace kiln::python {

/// `kiln.Tensor`.
struct TensorObject {
  Tensor tensor;
  /// Nothing for a placeholder.
  std::optional<Stream> stream{};
  /// Another library's tensor that it views, if any.
  nb::object source{};
  bool is_read_only = false;

  [[nodiscard]] TensorObject viewing(Tensor view) const {
    return {std::move(view), stream, source, is_read_only};
  }
};

/// What is known of one Python type's tensors.
struct Library {
  /// A `_libraries.Library`.
  nb::handle adapter;
  const exchange::Table* table;
  /// For PyTorch, the descriptors of a tensor's property and of its method. They are None for other
  /// libraries.
  nb::handle requires_grad;
  nb::handle is_neg;
  /// The globals of its module for forward differentiation, which say whether that is on.
  nb::handle forward_mode;
  bool is_immutable;
};

/// A stream of another library's, with the tensors that were last wrapped on it.
struct HostStream;

/// The streams of the `with` blocks that this thread is in.
std::vector<Stream>& entered_streams();

/// The innermost of those, else that of the default device.
Stream default_stream();

/// Another library's `CUstream` on that GPU.
Stream host_stream(int ordinal, void* handle);

/// A result that Kiln has just allocated is `Made`, and needs no checks.
enum class Use : std::uint8_t { Read, Written, Made, Kept };

class Borrower {
public:
  /// Call it for each argument that should be a tensor or a list of them, before anything else. The
  /// first that is not Kiln's own decides the stream and the results' library.
  void note(nb::handle argument);

  [[nodiscard]] const Stream& stream();
  /// Null if all the tensors are Kiln's own.
  [[nodiscard]] const Library* library() const { return library_; }
  /// The GPU whose memory led to the stream, or -1.
  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] nb::handle leader() const { return leader_; }

  /// Whether the library's own allocator can make memory for work on the stream.
  [[nodiscard]] bool allocates_in_library();

  /// The view lasts as long as this does, unless it is `Kept`. Errors call the argument `label`.
  Tensor borrow(nb::handle argument, Use use, std::string_view label);
  TensorObject keep(nb::handle argument);

private:
  void choose_stream();
  [[nodiscard]] bool is_on_gpu();
  static void check_autograd(nb::handle argument, const Library& library, std::string_view label);
  Tensor through_table(nb::handle argument);
  TensorObject through_capsule(nb::handle argument, const Library& library, Use use);

  nb::handle leader_;
  std::optional<DLTensor> leaders_view_;
  const Library* library_ = nullptr;
  const TensorObject* own_ = nullptr;
  std::optional<Stream> stream_;
  int ordinal_ = -1;
  /// Whether the leader's library orders its own work and frees its memory on that stream.
  bool is_librarys_stream_ = false;
  std::shared_ptr<HostStream> host_;
  llvm::SmallVector<std::shared_ptr<void>> loans_;
};

/// Whether it is a `kiln.Tensor`, or has DLPack's protocol.
bool is_tensor(nb::handle argument);

} // namespace kiln::python
