// Times a gelu of 2^28 elements on the GPU, with and without bounds checks.
//
//   kiln_bench_checks DTYPE LANES
#include "sampling.hpp"

namespace {

using namespace kiln;
using namespace kiln::bench;

constexpr std::int64_t gelu_elements = std::int64_t{1} << 28;

void fill_normal(Scope& s, Out<Float> x) {
  const Int i = s.absolute_pos();
  x[i] = cast(random_normal(1, i), x.dtype());
}

void check_ends(const Stream& stream, const Tensor& x, const Tensor& y) {
  const double tolerance = size_of(x.dtype()) < 4 ? 0x1p-7 : 1e-6;
  for (const std::int64_t at : {std::int64_t{0}, gelu_elements - 1}) {
    const auto element = [&](const Tensor& tensor) {
      return stream.download_as<double>(tensor.slice(0, at, at + 1))[0];
    };
    require(std::abs(element(y) - exact_gelu(element(x))) < tolerance, "the check of gelu");
  }
}

void time_checks(StorageType dtype, int vector_size) {
  constexpr int rounds = 21;
  constexpr int calls = 8;
  const Stream stream = Device::open("cuda").stream();
  const Tensor x = stream.empty(dtype, {gelu_elements});
  Kernel("fill", fill_normal).launch(stream, Grid::covering(x.size() / 4), x.vectorized(4));

  const auto capture = [&](const KernelOptions& options) {
    const Kernel kernel{"gelu", gelu_kernel, options};
    const Tensor y = stream.zeros(dtype, {gelu_elements});
    Graph graph = stream.capture([&] {
      for (int call = 0; call < calls; ++call) {
        kernel.launch(stream, Grid::covering(x.size() / vector_size), x.vectorized(vector_size),
                      y.vectorized(vector_size));
      }
    });
    stream.replay(graph);
    check_ends(stream, x, y);
    return graph;
  };
  const std::array sides{std::pair{"checked", capture({.checked = true})},
                         std::pair{"unchecked", capture({.checked = false})}};
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, graph] : sides) {
      const Event start = stream.record();
      stream.replay(graph);
      const Event end = stream.record();
      end.synchronize();
      report(name, end.time_since(start).count() / calls);
    }
  }
}

} // namespace

int main(int count, char** words) try {
  require(count == 3, "reading the dtype and the lanes");
  time_checks(parse_dtype(words[1]), std::stoi(words[2]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
