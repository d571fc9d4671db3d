// Any text is either refused, or is a kernel that the printer, the passes and the code generator
// all take. Any other exception leaves the target, which is a crash.
#include "codegen/src/cuda/emit.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "tests/fuzz/target.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Nothing if `make` throws an Error of that kind.
template <class Make>
auto unless(ErrorKind kind, const Make& make) -> std::optional<decltype(make())> {
  try {
    return make();
  } catch (const Error& error) {
    test::require(error.kind() == kind, error.what());
    return std::nullopt;
  }
}

void check_text(const Function& function) {
  const std::string text = print(function);
  test::require(print(parse(text, "printed.kir")) == text, "parsing changed the printed text");
}

/// Gives the CUDA source. Throws InvalidLaunch if the kernel needs more than its target has.
GeneratedSource lower(Function function) {
  for (const Pass& pass : passes()) {
    Function alone = function;
    pass.run(alone);
    verify(alone);
  }
  canonicalize(function);
  run_passes(function);
  check_text(function);
  return emit_cuda(function, make_signature(function));
}

void fuzz(std::string_view text) {
  const auto function = unless(ErrorKind::InvalidKernel, [&] { return parse(text, "fuzz.kir"); });
  if (!function) {
    return;
  }
  check_text(*function);
  if (const auto source = unless(ErrorKind::InvalidLaunch, [&] { return lower(*function); })) {
    test::require(std::ranges::count(source->text, '\n') == std::ssize(source->origins),
                  "a user's text broke a line of the source");
  }
}

} // namespace
} // namespace kiln::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kiln::detail::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
