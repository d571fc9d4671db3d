// Finds NVRTC, loads it, and runs one compile.
#include "runtime/src/backends/cuda/nvrtc.hpp"

#include "codegen/src/cuda/emit.hpp"
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/environment.hpp"
#include "runtime/src/support/exit_guard.hpp"

#include <kiln/ir/quote.hpp>

#include <dlfcn.h>
#include <link.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <nvrtc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <set>

namespace kiln::detail::nvrtc {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void unavailable(std::string_view cause) {
  fail(ErrorKind::Unavailable,
       "cannot load NVRTC ({}); install CUDA 13's NVRTC, or set KILN_NVRTC to the path of "
       "libnvrtc.so.13",
       cause);
}

void* open_library(const fs::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    unavailable(dlerror());
  }
  return library;
}

/// `KILN_NVRTC`, else the one that Kiln was built with, else the system's.
fs::path locate() {
  std::error_code error;
  fs::path path = with_home(environment("KILN_NVRTC"));
  if (path.empty() && fs::exists(KILN_NVRTC_LIBRARY, error)) {
    path = KILN_NVRTC_LIBRARY;
  } else if (path.empty()) {
    link_map* loaded = nullptr;
    dlinfo(open_library("libnvrtc.so.13"), RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
    path = loaded->l_name;
  }
  if (!fs::is_regular_file(path, error)) {
    unavailable(fmt::format("{} is not a file", path.string()));
  }
  return fs::canonical(path);
}

const fs::path& library_path() {
  static const auto& path = *new fs::path(locate());
  return path;
}

/// A compile can take seconds, so a fork does not wait for it. But NVRTC's own locks may then stay
/// taken in the child.
std::atomic<int> running_compiles = 0;
bool was_forked_in_compile = false;

[[gnu::constructor]] void watch_for_forks_in_compiles() {
  pthread_atfork(nullptr, nullptr, [] { was_forked_in_compile |= running_compiles > 0; });
}

class Library {
  void* handle_ = open_library(library_path());

  template <class Function> Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) {
      unavailable(fmt::format("{} has no {}", library_path().string(), name));
    }
    return reinterpret_cast<Function*>(symbol);
  }

public:
#define KILN_SYMBOL(name) decltype(::name)* const name = find<decltype(::name)>(#name)
  KILN_SYMBOL(nvrtcVersion);
  KILN_SYMBOL(nvrtcGetErrorString);
  KILN_SYMBOL(nvrtcGetNumSupportedArchs);
  KILN_SYMBOL(nvrtcGetSupportedArchs);
  KILN_SYMBOL(nvrtcCreateProgram);
  KILN_SYMBOL(nvrtcDestroyProgram);
  KILN_SYMBOL(nvrtcCompileProgram);
  KILN_SYMBOL(nvrtcGetProgramLogSize);
  KILN_SYMBOL(nvrtcGetProgramLog);
  KILN_SYMBOL(nvrtcGetPTXSize);
  KILN_SYMBOL(nvrtcGetPTX);
  KILN_SYMBOL(nvrtcGetCUBINSize);
  KILN_SYMBOL(nvrtcGetCUBIN);
#undef KILN_SYMBOL

  Library() {
    // NVRTC asks for its builtins by bare name, and the build in NVIDIA's wheel has no search
    // path that finds them. If they are not beside it, its own search and its own error follow.
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    dlopen((library_path().parent_path() / builtins).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) {
      fail(ErrorKind::Compilation, "NVRTC failed with {}", nvrtcGetErrorString(result));
    }
  }
};

std::string architecture_option(const Library& api, const Target& target) {
  int count = 0;
  api.check(api.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(static_cast<std::size_t>(count));
  api.check(api.nvrtcGetSupportedArchs(known.data()));
  const auto later = std::ranges::upper_bound(known, target.architecture);
  if (later == known.begin()) {
    fail(ErrorKind::Unavailable, "this NVRTC no longer supports {}", target.name());
  }
  return later[-1] == target.architecture ? "--gpu-architecture=" + target.name()
                                          : fmt::format("--gpu-architecture=compute_{}", later[-1]);
}

/// The number in front of `words` in ptxas's report, or 0. Its notes have such words too.
int reported(llvm::StringRef log, llvm::StringRef words) {
  for (const llvm::StringRef before :
       llvm::split(log.take_front(log.contains(words) ? log.rfind(words) : 0), words)) {
    if (int number = 0; !before.rsplit(' ').second.getAsInteger(10, number)) {
      return number;
    }
  }
  return 0;
}

/// What ptxas says, under the codes from C7500, when it makes slower code than it was asked for.
std::string notes_in(llvm::StringRef log) {
  std::vector<llvm::StringRef> notes;
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    if (const std::size_t start = line.find("(C75"); start != llvm::StringRef::npos) {
      notes.push_back(line.substr(start));
    }
  }
  return llvm::join(notes, "\n");
}

/// All the options but the architecture.
std::vector<std::string> options_for(const CompileJob& job) {
  std::vector<std::string> options{
      "-minimal",                   // Skips the declarations of textures and the device runtime.
      "--no-cache",                 // A hit in NVRTC's own cache would give no report.
      "--modify-stack-limit=false", // The process is the host's.
      "--ptxas-options=-v",
  };
  if (job.function.header.strict) {
    options.emplace_back("--fmad=false");
  }
  if (job.tables == LineTables::On) {
    options.emplace_back("--generate-line-info");
  }
  return options;
}

Binary run_nvrtc(const std::string& source, const Target& target,
                 std::vector<std::string> options) {
  const ExitGuard guard;
  if (was_forked_in_compile) {
    fail(
        ErrorKind::Unavailable,
        "cannot use NVRTC in a process that was forked while another thread was compiling with it; "
        "fork before that or after it, or start a new process with exec");
  }
  ++running_compiles;
  const auto end = llvm::make_scope_exit([] { --running_compiles; });
  const DefaultFloatEnvironment environment;
  static const Library api;
  options.push_back(architecture_option(api, target));
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const auto destroy = llvm::make_scope_exit([&] { api.nvrtcDestroyProgram(&program); });
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    api.check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) {
      api.check(get(program, bytes.data()));
    }
    return bytes;
  };
  const auto text_of = [](const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); };

  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  const std::string log = text_of(fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result != NVRTC_SUCCESS) {
    fail(ErrorKind::Compilation, "NVRTC failed with {}:\n{}", api.nvrtcGetErrorString(result), log);
  }
  return {.ptx = text_of(fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX)),
          .code = fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
          .registers = reported(log, " registers"),
          .spill_bytes = reported(log, " bytes spill stores"),
          .local_bytes = reported(log, " bytes stack frame"),
          .notes = notes_in(log)};
}

/// The assembler's errors name lines of a PTX file that nobody sees, so this names the user's.
std::string inline_ptx_note(const Function& function) {
  std::set<std::string> seen;
  std::string lines;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& instruction = function[id];
    if (is_ptx(instruction.op)) {
      const std::string line =
          fmt::format("\n  {}: {}", to_string(instruction.location), quote(instruction.name));
      lines += seen.insert(line).second ? line : "";
    }
  });
  return lines.empty() ? ""
                       : fmt::format("\nthe cause may be in the inline PTX of kernel {}:{}",
                                     quote(function.header.name), lines);
}

class NvrtcToolchain final : public Toolchain {
public:
  [[nodiscard]] ToolchainInfo info() const override {
    return {.source_extension = "cu", .binary_extension = "cubin", .has_ptx = true};
  }

  [[nodiscard]] bool is_installed() const override {
    static const bool is_found = [] {
      try {
        return !library_path().empty();
      } catch (const Error&) {
        return false;
      }
    }();
    return is_found;
  }

  [[nodiscard]] GeneratedSource generate(const Function& function,
                                         const Signature& signature) const override {
    return emit_cuda(function, signature);
  }

  [[nodiscard]] std::string bundle_key(const CompileJob& job) const override {
    return digest(
        {job.source, llvm::join(options_for(job), " "), job.function.header.target.name()});
  }

  [[nodiscard]] std::string cache_key(const CompileJob& job) const override {
    return digest({bundle_key(job), identity()});
  }

  [[nodiscard]] Binary compile(const CompileJob& job) const override {
    try {
      return run_nvrtc(job.source, job.function.header.target, options_for(job));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Compilation) {
        throw;
      }
      fail(ErrorKind::Compilation, "{}{}", llvm::StringRef(error.what()).rtrim().str(),
           inline_ptx_note(job.function));
    }
  }
};

} // namespace

const Toolchain& toolchain() {
  static constexpr NvrtcToolchain instance;
  return instance;
}

const std::string& identity() {
  // NVRTC tells only its major and minor version, and loading it takes longer than a cache hit.
  static const auto& text = *new std::string(
      fmt::format("{} {}", library_path().filename().string(), fs::file_size(library_path())));
  return text;
}

} // namespace kiln::detail::nvrtc
