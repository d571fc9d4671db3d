// A libcuda.so.1 that counts what its caller holds, and fails the call that a test names. It
// forwards to the driver at `KILN_TEST_REAL_DRIVER`. Without that, it models two GPUs.
//
// `KILN_TEST_MODEL` changes the model: with `old_gpu` the first is a V100, and with `old_gpus` both
// are; `old_driver` is for CUDA 12; with `no_pools` the first has no memory pools; and `slice` is a
// part of a GPU.
#pragma once

#include <cudaTypedefs.h>

#include <cstdint>
#include <map>
#include <string>

#pragma GCC visibility push(default)
namespace kiln::test::stand_in {

/// If not, kernels do nothing but fault as tests/runtime/poking.hpp asks, and any misuse of the
/// driver aborts with its cause.
bool forwards();

struct Failure {
  /// Counted from 1.
  std::int64_t call = 0;
  CUresult result = CUDA_ERROR_UNKNOWN;
  /// Whether every later call fails too, as in a ruined context.
  bool is_sticky = false;
};

/// Starts counting calls afresh.
void arm(Failure failure);
/// Gives the function that failed, or "" if there were too few calls.
std::string disarm();

/// How many of each thing have been made and not destroyed: "stream", "event" and so on.
std::map<std::string, std::int64_t> held();

/// How many calls of the model have named the legacy stream.
std::int64_t legacy_stream_uses();

/// Has the model act as if the stream were destroyed, and a new one got its handle.
void replace_stream(CUstream stream);

/// A function for the test's own use, as a host program's. It is neither counted nor failed.
void* unwatched(const char* name);

} // namespace kiln::test::stand_in
#pragma GCC visibility pop

#define KILN_HOST_CALL(name, version)                                                              \
  reinterpret_cast<PFN_##name##_v##version>(kiln::test::stand_in::unwatched(#name))
