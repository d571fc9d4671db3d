// Loading a library runs its static constructors, and so its ops::Registrations.
#include "libraries.hpp"

#include "fail.hpp"

#include <kiln/kernels/registry.hpp>

#include <dlfcn.h>

#include <filesystem>

namespace kiln::cli {

void load_library(const std::string& path) {
  // With a bare name, dlopen would search the system's folders and not the current one.
  const std::string file = std::filesystem::path(".") / path;
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) {
    return; // It was named twice.
  }
  const std::vector<const ops::Operation*> before = ops::operations();
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    fail("cannot load {}; give --load a shared library that is linked with this Kiln", dlerror());
  }
  if (ops::operations() == before) {
    fail("{} registers no operation; define a kiln::ops::Registration in it, outside any function",
         path);
  }
}

} // namespace kiln::cli
