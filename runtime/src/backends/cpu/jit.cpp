// Finds the cpu module beside the library, and loads it.
#include "runtime/src/backends/cpu/jit.hpp"

#include "runtime/src/backends/cpu/jit_call.hpp"
#include "runtime/src/support/environment.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace kiln::detail::cpu {
namespace {

const std::filesystem::path& module_path() {
  static const auto& path = *new std::filesystem::path([] {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&module_path), &library);
    std::error_code ignored;
    return std::filesystem::canonical(library.dli_fname, ignored).parent_path() / KILN_CPU_MODULE;
  }());
  return path;
}

/// The library's own path may be relative, and the program may change its working folder.
[[gnu::constructor]] void find_module() { module_path(); }

Jit& load_module() {
  const JitCall call;
  void* const module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const make = module == nullptr ? nullptr : dlsym(module, "kiln_cpu_make_jit");
  if (make == nullptr) {
    const std::string cause = dlerror();
    fail(ErrorKind::Unavailable, "cannot load the cpu module ({}); {}, or use the device sim",
         cause,
         Jit::is_installed() ? "install it again, with the libraries that it needs"
                             : "build and install Kiln with KILN_BUILD_CPU on");
  }
  return *reinterpret_cast<decltype(&kiln_cpu_make_jit)>(make)(
      environment("KILN_CPU_WITHOUT").c_str());
}

} // namespace

Jit& Jit::get() {
  static Jit& jit = load_module();
  return jit;
}

bool Jit::is_installed() {
  std::error_code ignored;
  return std::filesystem::exists(module_path(), ignored);
}

} // namespace kiln::detail::cpu
