// What every function of the C API does at its edge: checks pointers, and catches everything.
#pragma once

#include "kernels/src/c_api/wrapped_tensors.hpp"
#include "kernels/src/common/throw_error.hpp"

#include <kiln/dlpack.hpp>
#include <kiln/kiln.h>

#include <llvm/ADT/SmallVector.h>

#include <cstring>
#include <span>
#include <string_view>

struct KilnDevice {
  kiln::Device device;
};

struct KilnStream {
  kiln::Stream stream;
  mutable kiln::detail::c_api::WrappedTensors wrapped{};

  [[nodiscard]] kiln::Tensor wrap(const DLTensor& given) const {
    llvm::SmallVector<kiln::Tensor, 1> one;
    wrapped.append(one, stream, given);
    return one.pop_back_val();
  }
};

namespace kiln::detail::c_api {

/// Keeps the message of the exception that is being handled, and gives its status.
KilnStatus report_exception(const char* function) noexcept;

/// Runs the body of the calling function.
template <class Body>
KilnStatus guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return KILN_OK;
  } catch (...) {
    return report_exception(function);
  }
}

template <class T> T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) {
    throw_error(ErrorKind::InvalidArgument, "`{}` is null", name);
  }
  return pointer;
}

/// Where a call puts what it makes. That is null until the call succeeds.
template <class T> T*& cleared(T** place, std::string_view name) {
  return *required(place, name) = nullptr;
}

/// More than any list of a right call has. A count past it is a negative or unset number.
inline constexpr std::size_t max_list_length = 1 << 16;

/// An empty list may be null.
template <class T> std::span<T> list(T* first, std::size_t count, std::string_view name) {
  if (count > max_list_length) {
    throw_error(ErrorKind::InvalidArgument, "`{}` has a count of {}; the most is {}", name, count,
                max_list_length);
  }
  return {count == 0 ? first : required(first, name), count};
}

/// Reads the caller's options, of a size that starts them, into this version's `known` bytes.
void read_options(const void* given, std::size_t first_size, std::span<std::byte> known);

/// The defaults for null. `first_size` is the struct's size in the first version that had it.
template <class Options> Options options_at(const Options* given, std::size_t first_size) {
  static_assert(std::has_unique_object_representations_v<Options>, "padding cannot become a field");
  Options options{};
  if (given != nullptr) {
    read_options(given, first_size, std::as_writable_bytes(std::span(&options, 1)));
  }
  return options;
}

/// Runs `convert`, and has its error name the list's element.
template <class Convert>
auto element(std::string_view name, std::size_t position, const Convert& convert) {
  try {
    return convert();
  } catch (const Error& error) {
    throw_error(error.kind(), "`{}[{}]`: {}", name, position, error.what());
  }
}

/// Usual calls have no more tensors, so they allocate no list.
using TensorList = llvm::SmallVector<Tensor, 8>;

inline TensorList tensors_at(const KilnStream& stream, const DLTensor* first, std::size_t count,
                             std::string_view name) {
  TensorList tensors;
  for (const DLTensor& given : list(first, count, name)) {
    element(name, tensors.size(), [&] { stream.wrapped.append(tensors, stream.stream, given); });
  }
  return tensors;
}

} // namespace kiln::detail::c_api
