// What TMA moves, and where in shared memory it puts each element.
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"

#include <kiln/frontend/tensor_map.hpp>

#include <numeric>

namespace kiln::test {
namespace {

using Extents = std::vector<std::int64_t>;

std::int64_t volume_of(const Extents& box) {
  return std::accumulate(box.begin(), box.end(), std::int64_t{1}, std::multiplies{});
}

void load_box(Scope& s, In<Number> x, Out<Number> image, const Extents& box, const Extents& corner,
              Swizzle swizzle) {
  const TensorMap map(x, box, swizzle);
  const Shared staged = s.shared(x.dtype(), volume_of(box));
  const Mbarriers full(s, 1, 1);
  s.barrier();
  s.if_(s.plane_elect(), [&] {
    full[0].arrive_expecting(map.box_bytes());
    map.load(staged[0], {corner.begin(), corner.end()}, full[0], CacheHint::Streaming);
  });
  full[0].wait(0);
  for (const Int i : s.range(s.unit_pos(), staged.len(), 32)) {
    image[i] = staged[i];
  }
}

void store_box(Scope& s, In<Number> image, Out<Number> y, const Extents& box, const Extents& corner,
               Swizzle swizzle) {
  const TensorMap map(y, box, swizzle);
  const Shared staged = s.shared(y.dtype(), volume_of(box));
  for (const Int i : s.range(s.unit_pos(), staged.len(), 32)) {
    staged[i] = image[i];
  }
  proxy_fence(s);
  s.barrier();
  s.if_(s.plane_elect(), [&] {
    map.store(staged[0], {corner.begin(), corner.end()}, CacheHint::Keep);
    commit_stores(s);
    wait_for_stores(s, StoreProgress::Read);
  });
}

/// The offset in a view of each element of a box, or -1 for one outside.
Extents offsets_of(const Tensor& view, const Extents& box, const Extents& corner) {
  Extents offsets(volume_of(box));
  for (std::int64_t i = 0; i < std::ssize(offsets); ++i) {
    std::int64_t rest = i;
    for (int axis = view.rank() - 1; axis >= 0 && offsets[i] >= 0; rest /= box[axis--]) {
      const std::int64_t at = corner[axis] + (rest % box[axis]);
      offsets[i] =
          at < 0 || at >= view.shape()[axis] ? -1 : offsets[i] + (at * view.strides()[axis]);
    }
  }
  return offsets;
}

Values image_of(const Values& elements, const Extents& box, StorageType dtype, Swizzle swizzle) {
  const auto width = static_cast<int>(box.back());
  const Matrix rows{static_cast<int>(elements.size()) / width, width, elements};
  return swizzle == Swizzle::None ? elements : rows.panels(dtype, swizzle);
}

struct BoxCase {
  StorageType dtype;
  Dims shape;
  Dims strides;
  Extents box;
  Extents corner;
  Swizzle swizzle = Swizzle::None;
};

struct WithMaps : OnDevice {
  static Values memory_for(const BoxCase& form) {
    return tabulate(form.shape[0] * std::max<std::int64_t>(form.strides[0], 128),
                    [](auto i) { return 1 + (i % 113); });
  }

  void check_load(const BoxCase& form) const {
    const Values memory = memory_for(form);
    const Tensor x = upload(memory, form.dtype).view(form.shape, form.strides);
    const Tensor image = stream.empty(form.dtype, {volume_of(form.box)});
    loader.launch(stream, Grid(1, 32), x, image, form.box, form.corner, form.swizzle);
    const Extents offsets = offsets_of(x, form.box, form.corner);
    const Values elements =
        tabulate(image.size(), [&](auto i) { return offsets[i] < 0 ? 0 : memory[offsets[i]]; });
    check(image, image_of(elements, form.box, form.dtype, form.swizzle));
  }

  void check_store(const BoxCase& form) const {
    Values expected = memory_for(form);
    const Tensor memory = upload(expected, form.dtype);
    const Tensor y = memory.view(form.shape, form.strides);
    const Values elements = tabulate(volume_of(form.box), [](auto i) { return -1 - (i % 109); });
    storer.launch(stream, Grid(1, 32),
                  upload(image_of(elements, form.box, form.dtype, form.swizzle), form.dtype), y,
                  form.box, form.corner, form.swizzle);
    const Extents offsets = offsets_of(y, form.box, form.corner);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      if (offsets[i] >= 0) {
        expected[offsets[i]] = elements[i];
      }
    }
    check(memory, expected);
  }

  void check_both(const BoxCase& form) const {
    INFO("a box of ", form.box.size(), " axes, with rows of ", form.box.back(), " ",
         name(form.dtype));
    check_load(form);
    check_store(form);
  }

  const Kernel<decltype(load_box)> loader{"load_box", load_box};
  const Kernel<decltype(store_box)> storer{"store_box", store_box};
};

TEST_CASE_FIXTURE(WithMaps, "a box lies in shared memory as its swizzle says") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_both({f16, {40, 96}, {96, 1}, {19, 24}, {3, 8}});
  check_both({i8, {40, 96}, {96, 1}, {19, 32}, {3, 16}, Swizzle::Bytes32});
  check_both({f32, {40, 96}, {96, 1}, {19, 16}, {3, 4}, Swizzle::Bytes64});
  check_both({bf16, {40, 96}, {96, 1}, {19, 64}, {3, 8}, Swizzle::Bytes128});
  check_both({f64, {400, 96}, {96, 1}, {19, 16}, {303, 2}, Swizzle::Bytes128});
}

TEST_CASE_FIXTURE(WithMaps, "a box has 1 to 5 axes, and stops at the tensor's edges") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_both({f32, {12}, {1}, {16}, {4}});
  check_both({f16, {1, 8}, {8, 1}, {8, 64}, {0, 0}, Swizzle::Bytes128});
  check_both({f16, {3, 5, 24}, {200, 32, 1}, {2, 4, 32}, {2, 2, 8}, Swizzle::Bytes64});
  check_both({i32, {3, 2, 5, 8}, {128, 8, 16, 1}, {2, 2, 3, 4}, {1, 0, 3, 4}});
  check_both({i8, {2, 3, 2, 3, 32}, {576, 192, 96, 32, 1}, {2, 2, 3, 2, 16}, {0, 2, 0, 1, 16}});
}

TEST_CASE_FIXTURE(WithMaps, "a row that ends within 16 bytes can be loaded, but not stored") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const BoxCase ragged{f16, {5, 13}, {32, 1}, {8, 16}, {0, 0}, Swizzle::Bytes32};
  check_load(ragged);
  check_load({i8, {5, 17}, {48, 1}, {8, 32}, {1, 0}});
  check_error(ErrorKind::InvalidLaunch, "would write past their ends; ask allows_tma_store first",
              [&] { check_store(ragged); });
  CHECK(allows_tma_store(stream.empty(f16, {5, 16})));
  CHECK(!allows_tma_store(stream.empty(f16, {5, 16}).slice(1, 0, 13)));
}

TEST_CASE_FIXTURE(WithMaps, "a load may start outside the tensor, and may repeat a row") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_load({f16, {9, 32}, {32, 1}, {8, 32}, {-3, -8}, Swizzle::Bytes64});
  check_load({f16, {9, 32}, {32, 1}, {8, 32}, {100, 0}});
  check_load({f32, {9, 32}, {0, 1}, {8, 8}, {2, 4}});
}

TEST_CASE_FIXTURE(WithMaps, "a tensor that TMA cannot take is refused with the rule") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Tensor x = stream.zeros(f16, {8, 64});
  const Tensor image = stream.empty(f16, {64});
  CHECK(allows_tma_load(x));
  CHECK(!allows_tma_load(stream.empty(f16, {1, 1, 1, 1, 1, 8})));
  for (const auto& refused : std::vector<std::pair<Tensor, std::string>>{
           {x.slice(1, 1, 64), "its address must be a multiple of 16 bytes"},
           {x.transpose(), "its last axis must be contiguous"},
           {x.view({8, 8}, {12, 1}), "its outer strides must be multiples of 16 bytes"},
           {x.flip(0), "its outer strides must be multiples of 16 bytes, from 0"},
           {x.slice(0, 0, 0), "each axis needs 1 to 2^31 elements"}}) {
    CHECK(!allows_tma_load(refused.first));
    check_error(ErrorKind::InvalidLaunch, refused.second, [&] {
      loader.launch(stream, Grid(1, 32), refused.first, image, {8, 8}, {0, 0}, Swizzle::None);
    });
  }
}

TEST_CASE_FIXTURE(WithMaps, "a coordinate past 32 bits is a fault, and does not wrap") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_error(ErrorKind::KernelFault, "the coordinate 4294967296", [&] {
    loader.launch(stream, Grid(1, 32), stream.zeros(f16, {8, 64}), stream.empty(f16, {64}), {8, 8},
                  {std::int64_t{1} << 32, 0}, Swizzle::None);
    stream.synchronize();
  });
}

/// Every cube adds the same box, which hangs over two edges.
void add_box(Scope& s, In<Number> image, Out<Number> y) {
  const TensorMap map(y, {4, 16});
  const Shared staged = s.shared(y.dtype(), 64);
  staged[s.unit_pos()] = image[s.unit_pos()];
  proxy_fence(s);
  s.barrier();
  s.if_(s.unit_pos() == 0, [&] {
    map.add(staged[0], {1, 8});
    commit_stores(s);
    wait_for_stores(s, StoreProgress::Read);
  });
}

TEST_CASE_FIXTURE(OnDevice, "cubes add their boxes to one tensor with no race") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Kernel kernel{"add_box", add_box};
  for (const StorageType dtype : std::array<StorageType, 6>{f16, bf16, f32, i32, u32, u64}) {
    INFO(name(dtype));
    const Tensor y = upload(Values(48, 2), dtype).reshape({3, 16});
    kernel.launch(stream, Grid(5, 64), upload(tabulate(64, [](auto i) { return i; }), dtype), y);
    check(y, tabulate(48, [](auto i) { return i >= 16 && i % 16 >= 8 ? 2 + (5 * (i - 24)) : 2; }));
  }
  check_error(ErrorKind::InvalidKernel, "TMA adds f16, bf16, f32", [&] {
    kernel.launch(stream, Grid(1, 64), stream.zeros(f64, {64}), stream.zeros(f64, {3, 16}));
  });
}

/// Doubles three vectors on their way from `x[from]` to `y[to]`.
void double_run(Scope& s, In<Float> x, Int from, Out<Float> y, Int to) {
  const Shared staged = s.shared(x.dtype(), 4, {.vector_size = x.vector_size()});
  const Mbarriers full(s, 1, 1);
  s.barrier();
  s.if_(s.unit_pos() == 0, [&] {
    full[0].arrive_expecting(48);
    bulk_load(staged[1], x, from, 3, full[0], CacheHint::Streaming);
  });
  full[0].wait(0);
  s.if_(s.unit_pos() < 3, [&] { staged[s.unit_pos() + 1] *= 2; });
  proxy_fence(s);
  s.barrier();
  s.if_(s.unit_pos() == 0, [&] {
    bulk_store(y, to, staged[1], 3);
    commit_stores(s);
    wait_for_stores(s, StoreProgress::Read);
  });
}

TEST_CASE_FIXTURE(OnDevice, "a bulk copy moves a run of vectors, and one past the end is a fault") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Kernel kernel{"double_run", double_run};
  const Tensor x = upload(tabulate(20, [](auto i) { return i; }), f32);
  const Tensor y = stream.zeros(f32, {20});
  const auto run = [&](int from, int to, int lanes = 4) {
    kernel.launch(stream, Grid(1, 32), x.vectorized(lanes), from, y.vectorized(lanes), to);
    stream.synchronize();
  };
  run(2, 1);
  check(y, tabulate(20, [](auto i) { return i >= 4 && i < 16 ? 2 * (i + 4) : 0; }));
  check_error(ErrorKind::KernelFault, "index 3 of", [&] { run(3, 0); });
  check_error(ErrorKind::KernelFault, "index -1 of", [&] { run(0, -1); });
  check_error(ErrorKind::InvalidKernel, "vectors of 16 bytes", [&] { run(0, 0, 2); });
}

/// Each cube loads one row for itself and for the cube after it.
void share_rows(Scope& s, In<Int> x, Out<Int> y) {
  const TensorMap map(x, {1, 32});
  const Shared rows = s.shared(i32, 128);
  const Mbarriers full(s, 1, 1);
  const Int own = s.cube_pos_in_cluster();
  s.cluster_barrier();
  s.if_(s.plane_elect(), [&] {
    full[0].arrive_expecting(2 * map.box_bytes());
    map.multicast(rows[own * 32], {s.cube_pos(), 0}, full[0], (1 << own) | (1 << (own + 1) % 4));
  });
  full[0].wait(0);
  y[s.absolute_pos()] =
      rows[own * 32 + s.unit_pos()] + 1000 * rows[(own + 3) % 4 * 32 + s.unit_pos()];
  s.cluster_barrier();
}

TEST_CASE_FIXTURE(OnDevice, "a multicast reaches each cube that it names") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Tensor y = stream.empty(i32, {256});
  Kernel{"share_rows", share_rows}.launch(stream, Grid(8, 32, 4),
                                          upload(iota(256), i32).reshape({8, 32}), y);
  check(y, tabulate(256, [](auto i) { return i + (1000 * ((i / 128 * 128) + ((i + 96) % 128))); }));
}

} // namespace
} // namespace kiln::test
