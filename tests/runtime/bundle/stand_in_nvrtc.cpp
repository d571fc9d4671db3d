// Its programs wrap the real NVRTC's, which it loads only for a compile that is not hollow.
#include "tests/runtime/bundle/stand_in_nvrtc.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <string>

kiln::test::StandInNvrtc& kiln::test::stand_in_nvrtc() {
  static StandInNvrtc instance;
  return instance;
}

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): NVRTC's name.
struct _nvrtcProgram {
  std::string source;
  /// Null if it is hollow.
  nvrtcProgram real = nullptr;
};

namespace {

using kiln::test::stand_in_nvrtc;

constexpr nvrtcResult injected = NVRTC_ERROR_OUT_OF_MEMORY;
constexpr std::array known_architectures{75, 80, 86, 89, 90};

void* real_symbol(const char* name) {
  static void* const library = [] {
    const std::filesystem::path path = std::filesystem::canonical(KILN_NVRTC_LIBRARY);
    for (const auto& beside : std::filesystem::directory_iterator(path.parent_path())) {
      if (beside.path().filename().string().starts_with("libnvrtc-builtins.so")) {
        dlopen(beside.path().c_str(), RTLD_NOW);
      }
    }
    return dlopen(path.c_str(), RTLD_NOW);
  }();
  return dlsym(library, name);
}

#define REAL(name) reinterpret_cast<decltype(&(name))>(real_symbol(#name))

bool fails(std::string_view function, std::string_view source = "") {
  return stand_in_nvrtc().fails && stand_in_nvrtc().fails(function, source);
}

template <class Real>
nvrtcResult give_size(const char* name, nvrtcProgram program, std::size_t* size, Real real) {
  *size = program->source.size();
  if (fails(name, program->source)) {
    return injected;
  }
  return program->real != nullptr ? real()(program->real, size) : NVRTC_SUCCESS;
}

template <class Real>
nvrtcResult give_bytes(const char* name, nvrtcProgram program, char* bytes, Real real) {
  if (fails(name, program->source)) {
    return injected;
  }
  if (program->real != nullptr) {
    return real()(program->real, bytes);
  }
  std::ranges::copy(program->source, bytes);
  return NVRTC_SUCCESS;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == injected ? "NVRTC_ERROR_OUT_OF_MEMORY" : REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return fails(__func__) ? injected : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = known_architectures.size();
  return fails(__func__) ? injected : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(known_architectures, architectures);
  return fails(__func__) ? injected : NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers, const char* const* names) {
  if (fails(__func__, source)) {
    return injected;
  }
  *program = new _nvrtcProgram{.source = source};
  ++stand_in_nvrtc().live_programs;
  return stand_in_nvrtc().is_hollow
             ? NVRTC_SUCCESS
             : REAL(nvrtcCreateProgram)(&(*program)->real, source, name, count, headers, names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  const std::unique_ptr<_nvrtcProgram> owned(*program);
  --stand_in_nvrtc().live_programs;
  return owned->real != nullptr ? REAL(nvrtcDestroyProgram)(&owned->real) : NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  ++stand_in_nvrtc().compiles;
  if (fails(__func__, program->source)) {
    return injected;
  }
  return program->real != nullptr ? REAL(nvrtcCompileProgram)(program->real, count, options)
                                  : NVRTC_SUCCESS;
}

#define GETTERS(what)                                                                              \
  nvrtcResult nvrtcGet##what##Size(nvrtcProgram program, std::size_t* size) {                      \
    return give_size(__func__, program, size, [] { return REAL(nvrtcGet##what##Size); });          \
  }                                                                                                \
  nvrtcResult nvrtcGet##what(nvrtcProgram program, char* bytes) {                                  \
    return give_bytes(__func__, program, bytes, [] { return REAL(nvrtcGet##what); });              \
  }
GETTERS(ProgramLog)
GETTERS(PTX)
GETTERS(CUBIN)
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
