// Compiles as it stands. The tests name other types for the parameter, and read the complaint.
#include <kiln/frontend/kernel.hpp>

namespace kiln::test {

struct HoldsFloat {
  int count;
  float scale;
};

struct HoldsPointer {
  Const<float> scale;
  const int* data;
};

/// Its elements are not all that it holds.
class SecretRange : public std::vector<int> {
public:
  explicit SecretRange(int given) : secret(given) {}
  int secret;
};

#ifdef KILN_TEST_PARAMETER
using Tried = KILN_TEST_PARAMETER;
#else
using Tried = int;
#endif

void launch_with(const Stream& stream, const Tried& argument) {
  Kernel{"tried", [](Scope&, Tried) {}}.launch(stream, Grid(1, 1), argument);
}

} // namespace kiln::test
