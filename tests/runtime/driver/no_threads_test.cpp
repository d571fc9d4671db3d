// A host that has reached its limit on threads.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/support/fixtures.hpp"

#include <kiln/kernels/reduce_sum.hpp>
#include <kiln/runtime/background.hpp>
#include <kiln/runtime/bundle.hpp>

#include <pthread.h>

namespace kiln::test {
namespace {

/// For good: no stack of this size can be mapped.
void forbid_threads() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{1} << 60);
  REQUIRE(pthread_setattr_default_np(&attributes) == 0);
}

TEST_CASE("where none can be started, work goes on without helpers or is refused" *
          doctest::test_suite("no_helpers") * doctest::skip()) {
  const Device device = Device::open("cuda");
  Host host(0);
  const ReduceSum started(device);
  forbid_threads();

  check_error(ErrorKind::OutOfMemory, "cannot start a thread", [&] { return ReduceSum(device); });
  check_error(ErrorKind::OutOfMemory, "cannot start a thread",
              [&] { return compile_in_background(device, [](const Stream&) {}); });
  constexpr std::size_t two_pieces = (1 << 24) + 1;
  CHECK(started.execute({std::vector<float>(two_pieces)}).get().count == two_pieces);
  for (const Scene& scene : scenes()) {
    if (scene.name != std::string_view("ReduceSum")) {
      CHECK_NOTHROW(scene.play(device, host));
    }
  }

  const BundleBuilder builder;
  const Stream dry = builder.device("sm_90a").stream();
  static_cast<void>(ops::gelu(dry, dry.empty(f32, {4})));
  CHECK(contains(builder.bytes(), "gelu"));
}

} // namespace
} // namespace kiln::test
