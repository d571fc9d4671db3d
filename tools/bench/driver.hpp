// The bare CUDA driver, which is the peer of the host's times.
#pragma once

#include "sampling.hpp"

#include <cudaTypedefs.h>
#include <dlfcn.h>

namespace kiln::bench {

/// A function of the driver, which Kiln has loaded, by its exported name.
template <class Pointer> Pointer driver(const char* name) {
  void* symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  require(symbol != nullptr, name);
  return reinterpret_cast<Pointer>(symbol);
}

/// Makes the first GPU's primary context current, and gives it.
inline CUcontext use_primary_context() {
  CUcontext context = nullptr;
  driver<PFN_cuDevicePrimaryCtxRetain_v7000>("cuDevicePrimaryCtxRetain")(&context, 0);
  driver<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent")(context);
  return context;
}

} // namespace kiln::bench
