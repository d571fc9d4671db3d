// `kiln.Tensor`: its views, and DLPack's protocol.
#include "borrower.hpp"

namespace kiln::python {
namespace {

const Stream& stream_of(const TensorObject& self) {
  if (!self.stream) {
    throw Error(ErrorKind::InvalidArgument, "a placeholder has no memory and no device", here());
  }
  return *self.stream;
}

/// What a capsule points to. The capsule frees it, unless a consumer has renamed that.
template <class Managed> struct Exported : Managed {
  static constexpr const char* name =
      std::same_as<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

  static nb::object capsule(std::shared_ptr<DLTensor> view, Managed header) {
    header.dl_tensor = *view;
    header.deleter = [](Managed* own) { delete static_cast<Exported*>(own); };
    Managed* const managed = new Exported{header, std::move(view)};
    return nb::steal(PyCapsule_New(managed, name, [](PyObject* own) {
      if (PyCapsule_IsValid(own, name) != 0) {
        delete static_cast<Exported*>(static_cast<Managed*>(PyCapsule_GetPointer(own, name)));
      }
    }));
  }

  std::shared_ptr<DLTensor> view;
};

nb::tuple place_of(const TensorObject& self) {
  const DLDevice place = to_dlpack(stream_of(self), self.tensor)->device;
  return nb::make_tuple(static_cast<int>(place.device_type), place.device_id);
}

nb::object export_tensor(const TensorObject& self, std::optional<std::intptr_t> wanted,
                         nb::handle max_version, nb::handle device, std::optional<bool> copy) {
  if (copy.value_or(false) || (!device.is_none() && !place_of(self).equal(device))) {
    throw nb::buffer_error("Kiln exports a tensor only where it lies, with no copy");
  }
  std::shared_ptr<DLTensor> view = to_dlpack(stream_of(self), self.tensor);
  // In the protocol, 1 is CUDA's default stream, and -1 asks for no wait.
  if (view->device.device_type == kDLCUDA && wanted != -1) {
    auto* const handle = reinterpret_cast<void*>(wanted > 1 ? *wanted : 0); // NOLINT
    if (handle != stream_of(self).native_handle()) {
      const Stream consumer = host_stream(view->device.device_id, handle);
      consumer.wait(stream_of(self).record());
      view = to_dlpack(consumer, self.tensor);
    }
  }
  if (!max_version.is_none() && from<Dims>(max_version)[0] >= 1) {
    exchange::Managed header{};
    header.flags = self.is_read_only ? exchange::Managed::read_only : 0;
    return Exported<exchange::Managed>::capsule(view, header);
  }
  return Exported<DLManagedTensor>::capsule(view, {});
}

nb::bytes download(const TensorObject& self) {
  std::string bytes(self.tensor.size() * size_of(self.tensor.dtype()), '\0');
  const Stream& stream = stream_of(self);
  {
    const WithoutGil unlocked;
    stream.download(self.tensor, std::as_writable_bytes(std::span(bytes)));
  }
  return nb::bytes(static_cast<const void*>(bytes.data()), bytes.size());
}

/// A method that gives a view.
template <class... Parameters> auto view(Tensor (Tensor::*method)(Parameters...) const) {
  return [method](const TensorObject& self, Parameters... arguments) {
    return self.viewing((self.tensor.*method)(arguments...));
  };
}

void bind_tensor(nb::module_& module) {
  using Self = const TensorObject&;
  nb::class_<TensorObject>(module, "Tensor", "A typed, strided view of a device's memory.",
                           nb::is_final())
      .def_prop_ro("dtype", [](Self self) { return self.tensor.dtype(); })
      .def_prop_ro("shape", [](Self self) { return to_tuple(self.tensor.shape()); })
      .def_prop_ro(
          "strides", [](Self self) { return to_tuple(self.tensor.strides()); }, "In elements.")
      .def_prop_ro("ndim", [](Self self) { return self.tensor.rank(); })
      .def_prop_ro("size", [](Self self) { return self.tensor.size(); })
      .def_prop_ro("vector_size", [](Self self) { return self.tensor.vector_size(); })
      .def_prop_ro("is_contiguous", [](Self self) { return self.tensor.is_contiguous(); })
      .def_prop_ro("stream", [](Self self) { return stream_of(self); })
      .def_prop_ro("device", [](Self self) { return stream_of(self).device(); })
      .def(
          "vectorized",
          [](Self self, std::optional<int> lanes) {
            return self.viewing(self.tensor.vectorized(lanes.value_or(widest_vector(self.tensor))));
          },
          "lanes"_a = nb::none(), "A view that kernels move in vectors, by default the widest.")
      .def("view", view(&Tensor::view), "shape"_a, "strides"_a, "offset"_a = 0,
           "Any view within the memory.")
      .def("reshape", view(&Tensor::reshape), "shape"_a)
      .def("slice", view(&Tensor::slice), "axis"_a, "start"_a, "stop"_a, "step"_a = 1)
      .def("select", view(&Tensor::select), "axis"_a, "position"_a)
      .def("unsqueeze", view(&Tensor::unsqueeze), "axis"_a)
      .def("permute", view(&Tensor::permute), "axes"_a)
      .def("flip", view(&Tensor::flip), "axis"_a)
      .def("broadcast_to", view(&Tensor::broadcast_to), "shape"_a)
      .def_prop_ro("T", view(&Tensor::transpose), "The axes in reverse order.")
      .def(
          "data_ptr", [](Self self) { return self.tensor.address(); },
          "The address of its first element.")
      .def("tobytes", download, "Waits for its stream, and gives the elements in row-major order.")
      .def(
          "numpy", [](nb::handle self) { return from_package("_libraries", "to_numpy")(self); },
          nb::sig("def numpy(self) -> typing.Any"), "A copy on the host. bf16 and fp8 become f32.")
      .def("__dlpack__", export_tensor, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__array__", [](nb::handle self, const nb::args& /*dtype*/,
                           const nb::kwargs& /*copy*/) { return self.attr("numpy")(); })
      .def("__dlpack_device__", place_of)
      .def("__repr__", [](Self self) {
        return fmt::format("<kiln.Tensor {} {} {}>", name_of(self.tensor.dtype()),
                           to_string(self.tensor.shape()),
                           self.stream ? "on " + self.stream->device().name() : "with no memory");
      });
}

} // namespace

void bind_tensors(nb::module_& module) {
  bind_tensor(module);
  const auto allocating = [](Tensor (Stream::*make)(StorageType, const Dims&) const) {
    return [make](const Dims& shape, AnyDType dtype, const std::optional<Stream>& given) {
      const Stream stream = given ? *given : default_stream();
      return TensorObject{(stream.*make)(dtype.value, shape), stream};
    };
  };
  module.def("empty", allocating(&Stream::empty), "shape"_a, "dtype"_a = StorageType::F32,
             "stream"_a = nb::none(), "A contiguous tensor whose elements are not set.");
  module.def("zeros", allocating(&Stream::zeros), "shape"_a, "dtype"_a = StorageType::F32,
             "stream"_a = nb::none(), "A contiguous tensor of zeros.");
  module.def(
      "placeholder",
      [](const Dims& shape, AnyDType dtype) {
        return TensorObject{Tensor::placeholder(dtype.value, shape)};
      },
      "shape"_a, "dtype"_a = StorageType::F32,
      "A contiguous tensor with no memory, for `compile` and `infer`.");
  module.def(
      "_strided_placeholder",
      [](const Dims& shape, const Dims& strides, StorageType dtype) {
        std::int64_t reach = 1;
        for (int axis = 0; axis < shape.size(); ++axis) {
          reach += std::max<std::int64_t>(shape[axis] - 1, 0) * strides[axis];
        }
        return TensorObject{Tensor::placeholder(dtype, {reach}).view(shape, strides)};
      },
      "shape"_a, "strides"_a, "dtype"_a);
  module.def(
      "_upload",
      [](const nb::bytes& bytes, const Dims& shape, StorageType dtype,
         const std::optional<Stream>& given) {
        const Stream stream = given ? *given : default_stream();
        const std::span all(static_cast<const std::byte*>(bytes.data()), bytes.size());
        return TensorObject{stream.upload(all, dtype, shape), stream};
      },
      "bytes"_a, "shape"_a, "dtype"_a, "stream"_a.none());
  module.def(
      "from_dlpack",
      [](nb::handle tensor) {
        Borrower borrower;
        borrower.note(tensor);
        return borrower.keep(tensor);
      },
      "tensor"_a, "A view of another library's tensor, with no copy.");
  module.def(
      "stream_of",
      [](const nb::args& tensors) {
        Borrower borrower;
        std::ranges::for_each(tensors, [&](nb::handle tensor) { borrower.note(tensor); });
        return borrower.stream();
      },
      "The stream on which a call with these tensors would run now.");
}

} // namespace kiln::python
