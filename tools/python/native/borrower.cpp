// A library with DLPack's table of C functions lends its tensors through that, and any other
// through `__dlpack__`. The GIL guards the caches.
#include "borrower.hpp"

#include <llvm/ADT/DenseMap.h>

#include <bit>
#include <cstdlib>
#include <map>

namespace kiln::python {

struct HostStream {
  static constexpr int hash_bits = 8;

  /// What keeps the `CUstream` alive. It is dropped last.
  nb::object owner;
  Stream stream;
  /// Wrapping asks the driver about an address, which takes longer than all the rest of a call. A
  /// library vouches for its memory, so a view of the same place serves again.
  std::array<std::optional<Tensor>, 1 << hash_bits> wrapped{};
};

namespace {

/// Null for a type that is no tensor. The types live as long as the process.
const Library* library_of(nb::handle object) {
  static auto& libraries = *new llvm::DenseMap<PyObject*, const Library*>;
  const nb::handle type = object.type();
  if (const auto found = libraries.find(type.ptr()); found != libraries.end()) {
    return found->second;
  }
  nb::object adapter = from_package("_libraries", "library_of")(type);
  if (adapter.is_none()) {
    return libraries[type.inc_ref().ptr()] = nullptr;
  }
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const auto* table =
      nb::isinstance<nb::capsule>(capsule)
          ? static_cast<const exchange::Table*>(nb::borrow<nb::capsule>(capsule).data())
          : nullptr;
  while (table != nullptr && table->version.major != 1) {
    table = table->older;
  }
  const auto kept = [&](const char* name) { return nb::getattr(adapter, name).release(); };
  const auto* const library = new Library{
      adapter.inc_ref(),     table != nullptr && table->lend != nullptr ? table : nullptr,
      kept("requires_grad"), kept("is_neg"),
      kept("forward_mode"),  nb::cast<bool>(adapter.attr("is_immutable"))};
  return libraries[type.inc_ref().ptr()] = library;
}

std::shared_ptr<HostStream> find_host_stream(int ordinal, void* handle, nb::handle owner) {
  constexpr std::size_t most_streams = 256;
  static auto& streams = *new std::map<std::pair<int, void*>, std::shared_ptr<HostStream>>;
  if (const auto found = streams.find({ordinal, handle}); found != streams.end()) {
    return found->second;
  }
  if (streams.size() >= most_streams) {
    std::exchange(streams, {}); // Dropping an owner may run any Python.
  }
  const auto made = std::make_shared<HostStream>(HostStream{
      nb::borrow(owner), Device::open(fmt::format("cuda:{}", ordinal)).wrap_stream(handle)});
  return streams[{ordinal, handle}] = made;
}

/// For memory on the host: the simulator if `KILN_DEVICE` names it, and else the CPU.
const Stream& stream_for_host_memory() {
  static const auto& stream = *new Stream([] {
    const char* const named = std::getenv("KILN_DEVICE");
    return Device::open(named != nullptr && std::string_view(named).starts_with("sim") ? named
                                                                                       : "cpu")
        .stream();
  }());
  return stream;
}

DLTensor lent(const Library& library, nb::handle object) {
  DLTensor view{};
  if (library.table->lend(object.ptr(), &view) != 0) {
    throw nb::python_error();
  }
  return view;
}

bool is_view_of(const Tensor& tensor, const DLTensor& given) {
  return tensor.address() == reinterpret_cast<std::uintptr_t>(given.data) + given.byte_offset &&
         tensor.rank() == given.ndim && given.dtype.lanes == 1 && given.strides != nullptr &&
         std::equal(tensor.shape().begin(), tensor.shape().end(), given.shape) &&
         std::equal(tensor.strides().begin(), tensor.strides().end(), given.strides) &&
         tensor.dtype() == from_dlpack(given.dtype);
}

/// Takes a capsule's tensor, which the result then frees.
template <class Managed>
std::shared_ptr<Managed> consumed(nb::handle capsule, const char* name, const char* used_name) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (managed == nullptr || PyCapsule_SetName(capsule.ptr(), used_name) != 0) {
    throw nb::python_error();
  }
  return {managed, [](Managed* own) {
            if (own->deleter != nullptr && nb::is_alive()) {
              own->deleter(own);
            }
          }};
}

[[noreturn]] void refuse_argument(std::string_view label, std::string_view cause) {
  throw Error(ErrorKind::InvalidArgument, fmt::format("{} {}", label, cause), here());
}

/// Takes the new reference that a call of Python's API gave.
bool is_true(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result).ptr() == Py_True;
}

bool repeats_elements(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape(axis) > 1 && tensor.stride(axis) == 0) {
      return tensor.size() > 0;
    }
  }
  return false;
}

const TensorObject* own_tensor(nb::handle argument) {
  static const nb::handle type = nb::type<TensorObject>(); // It is final.
  return argument.type().is(type) ? nb::cast<const TensorObject*>(argument) : nullptr;
}

} // namespace

std::vector<Stream>& entered_streams() {
  thread_local std::vector<Stream> streams;
  return streams;
}

Stream default_stream() {
  return entered_streams().empty() ? Device::open().stream() : entered_streams().back();
}

Stream host_stream(int ordinal, void* handle) {
  return find_host_stream(ordinal, handle, {})->stream;
}

bool is_tensor(nb::handle argument) {
  return own_tensor(argument) != nullptr || library_of(argument) != nullptr;
}

void Borrower::note(nb::handle argument) {
  if (library_ != nullptr || argument.is_none()) {
    return;
  }
  if (is_list(argument)) {
    for (const nb::handle element : argument) {
      note(is_list(element) ? nb::none() : element);
    }
  } else if (const TensorObject* const own = own_tensor(argument)) {
    own_ = own_ == nullptr || !own_->stream ? own : own_;
    note(own->source.is_valid() ? own->source : nb::none());
  } else {
    leader_ = argument;
    library_ = library_of(argument);
  }
}

const Stream& Borrower::stream() {
  if (!stream_) {
    choose_stream();
  }
  return *stream_; // NOLINT(bugprone-unchecked-optional-access)
}

void Borrower::choose_stream() {
  if (!entered_streams().empty()) {
    stream_ = entered_streams().back();
    return;
  }
  if (library_ == nullptr) {
    stream_ = own_ != nullptr && own_->stream ? *own_->stream : default_stream();
    return;
  }
  DLDevice place{};
  if (library_->table != nullptr) {
    leaders_view_ = lent(*library_, leader_);
    place = leaders_view_->device;
  } else {
    const Dims given = from<Dims>(leader_.attr("__dlpack_device__")());
    const bool is_on_gpu = given[0] == kDLCUDA || given[0] == kDLCUDAManaged;
    place = {is_on_gpu ? kDLCUDA : kDLCPU, static_cast<int>(given[1])};
  }
  if (place.device_type != kDLCUDA) {
    stream_ = own_ != nullptr && own_->stream ? *own_->stream : stream_for_host_memory();
    return;
  }
  void* handle = nullptr;
  nb::object owner;
  if (library_->table == nullptr) {
    owner = library_->adapter.attr("current_stream")(place.device_id);
    const auto address = owner.is_none() ? 0 : nb::cast<std::uintptr_t>(owner.attr("ptr"));
    handle = std::bit_cast<void*>(address);
  } else if (library_->table->current_stream(kDLCUDA, place.device_id, &handle) != 0) {
    throw nb::python_error();
  }
  is_librarys_stream_ = !owner.is_valid() || !owner.is_none();
  ordinal_ = place.device_id;
  host_ = find_host_stream(place.device_id, handle, owner);
  stream_ = host_->stream;
}

bool Borrower::is_on_gpu() {
  const Device& device = stream().device();
  return host_ != nullptr || device.name().starts_with("cuda");
}

bool Borrower::allocates_in_library() {
  const Device& device = stream().device();
  return is_librarys_stream_ || device.name() == "cpu" || device.name().starts_with("sim");
}

void Borrower::check_autograd(nb::handle argument, const Library& library, std::string_view label) {
  if (library.requires_grad.is_none()) {
    return;
  }
  const auto get = reinterpret_cast<descrgetfunc>(
      PyType_GetSlot(Py_TYPE(library.requires_grad.ptr()), Py_tp_descr_get));
  if (is_true(get(library.requires_grad.ptr(), argument.ptr(), nullptr)) &&
      nb::cast<bool>(library.adapter.attr("records_gradients")())) {
    refuse_argument(label, "requires a gradient, which this call would lose; detach it, use "
                           "torch.no_grad(), or make an operator with kiln.torch");
  }
  static const nb::handle level = PyUnicode_InternFromString("_current_level");
  if (PyLong_AsLong(PyDict_GetItem(library.forward_mode.ptr(), level.ptr())) >= 0 &&
      nb::cast<bool>(library.adapter.attr("has_tangent")(argument))) {
    refuse_argument(label, "has a tangent, which this call would lose; take its primal");
  }
  if (is_true(PyObject_CallFunctionObjArgs(library.is_neg.ptr(), argument.ptr(), nullptr))) {
    refuse_argument(label, "is negated lazily, so its memory has other values; call resolve_neg()");
  }
}

Tensor Borrower::through_table(nb::handle argument) {
  const DLTensor given =
      leaders_view_ && argument.is(leader_) ? *leaders_view_ : lent(*library_, argument);
  if (host_ == nullptr || given.device.device_type != kDLCUDA) {
    return from_dlpack(stream(), given);
  }
  constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
  const auto address = reinterpret_cast<std::uintptr_t>(given.data) + given.byte_offset;
  std::optional<Tensor>& known =
      host_->wrapped[(address * golden_ratio) >> (64 - HostStream::hash_bits)];
  if (!known || !is_view_of(*known, given)) {
    known = from_dlpack(host_->stream, given);
  }
  return *known;
}

TensorObject Borrower::through_capsule(nb::handle argument, const Library& library, Use use) {
  const auto handle = reinterpret_cast<std::uintptr_t>(stream().native_handle());
  // The protocol calls CUDA's default stream 1.
  const nb::object capsule = library.adapter.attr("export")(
      argument, is_on_gpu() ? nb::cast(std::max<std::uintptr_t>(handle, 1)) : nb::none());
  std::shared_ptr<DLTensor> view;
  std::uint64_t flags = 0;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    const auto managed = consumed<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
    view = {managed, &managed->dl_tensor};
  } else {
    const auto managed =
        consumed<exchange::Managed>(capsule, "dltensor_versioned", "used_dltensor_versioned");
    if (managed->version.major != 1) {
      refuse(argument, "a tensor of DLPack 1");
    }
    view = {managed, &managed->dl_tensor};
    flags = managed->flags;
  }
  const bool is_on_own_stream = is_librarys_stream_ && &library == library_;
  const bool outlives_call = use == Use::Kept || (is_on_gpu() && !is_on_own_stream);
  loans_.push_back(view);
  return {from_dlpack(stream(), *view, outlives_call ? view : nullptr), stream(),
          nb::borrow(argument),
          library.is_immutable ||
              (flags & (exchange::Managed::read_only | exchange::Managed::copied)) != 0};
}

Tensor Borrower::borrow(nb::handle argument, Use use, std::string_view label) {
  const auto checked = [&](Tensor tensor, bool is_read_only) {
    if (use == Use::Written && is_read_only) {
      refuse_argument(label, "is read-only, so it cannot be an output; give a writable copy");
    }
    if (use == Use::Written && repeats_elements(tensor)) {
      refuse_argument(label, "is expanded, so its elements share memory and it cannot be an "
                             "output; give a contiguous tensor");
    }
    return tensor;
  };
  const TensorObject* const own = own_tensor(argument);
  if (own != nullptr) {
    return checked(own->tensor, own->is_read_only);
  }
  const Library* const library = library_of(argument);
  if (library == nullptr) {
    refuse(argument, fmt::format("a tensor of PyTorch, CuPy, JAX, NumPy or Kiln as {}", label));
  }
  if (use != Use::Made) {
    check_autograd(argument, *library, label);
  }
  // The table orders no work, so it serves only on the library's own stream, or on the host.
  if ((!is_on_gpu() || is_librarys_stream_) && library->table != nullptr && library_ != nullptr &&
      library->table == library_->table) {
    return checked(through_table(argument), library->is_immutable);
  }
  const TensorObject view = through_capsule(argument, *library, use);
  return checked(view.tensor, view.is_read_only);
}

TensorObject Borrower::keep(nb::handle argument) {
  if (const TensorObject* const own = own_tensor(argument)) {
    return *own;
  }
  const Library* const library = library_of(argument);
  if (library == nullptr) {
    refuse(argument, "a tensor of PyTorch, CuPy, JAX, NumPy or Kiln");
  }
  check_autograd(argument, *library, "the tensor");
  return through_capsule(argument, *library, Use::Kept);
}

} // namespace kiln::python
