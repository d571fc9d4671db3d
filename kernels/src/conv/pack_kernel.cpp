// Each unit loads several vectors' elements before it stores any, to keep memory busy.
#include "kernels/src/conv/kernels.hpp"

namespace kiln::detail::conv {
namespace {

/// The elements of a packed vector, which lies inside the packing.
std::vector<Number> load_elements(Scope& s, const In<Number>& from, const PackWalk& walk,
                                  const Int& pixel, const Int& column, int lanes) {
  const std::vector<Int> place = unravel(pixel, walk.inner_pixels);
  std::vector<Int> starts{s.constant(0, index_type)};
  for (int axis = 0; axis < from.rank() - 1; ++axis) {
    starts.push_back(starts.back() + (place[axis] * from.stride(axis)));
  }
  const Int group = column / walk.packed_channels;
  const Int first = column - (group * walk.packed_channels.get());
  const Number zero = s.constant(0, from.dtype());
  std::vector<Number> elements;
  elements.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    elements.push_back(s.guard(first + lane < walk.channels, zero, [&] {
      return from[starts.back() + (((group * walk.channels) + first + lane) * from.stride(-1))];
    }));
  }
  return elements;
}

} // namespace

void pack_kernel(Scope& s, In<Number> from, Out<Number> to, const PackWalk& walk,
                 const PackBlock& block) {
  const int lanes = to.vector_size();
  const std::int64_t units = s.cube_dim().count();
  const Int vectors = to.shape(1) / lanes;
  await_previous_launch(s);
  allow_next_launch(s);
  for (const Int first : s.range((s.cube_pos() * (pack_rounds * units)) + s.unit_pos(), walk.count,
                                 s.cube_count() * (pack_rounds * units))
                             .unroll(1)) {
    std::vector<DeferredCopy> stores;
    for (int round = 0; round < pack_rounds; ++round) {
      const Int i = first + (round * units);
      const Int number = i / (block.pixels * block.vectors);
      const Int down = number / walk.across;
      const Int pixel = (down * block.pixels) + (i / block.vectors % block.pixels);
      const Int vector =
          ((number - (down * walk.across.get())) * block.vectors) + (i % block.vectors);
      const std::vector<Number> elements = load_elements(s, from, walk, min(pixel, to.shape(0) - 1),
                                                         min(vector, vectors - 1) * lanes, lanes);
      stores.emplace_back([=, &s] {
        s.if_((pixel < to.shape(0)) & (vector < vectors),
              [&] { to[(pixel * vectors) + vector] = join(elements); });
      });
    }
    run_deferred(stores);
  }
}

} // namespace kiln::detail::conv
