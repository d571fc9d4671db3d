// Which element of the input an im2col load puts in each place of its box.
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"

#include <kiln/frontend/im2col_map.hpp>

namespace kiln::test {
namespace {

using Extents = std::vector<std::int64_t>;
using Window = std::vector<WindowAxis>;

struct BoxForm {
  Window window;
  std::int64_t pixels;
  std::int64_t channels;
  Swizzle swizzle = Swizzle::None;
};

/// A cube's row of `requests` has the first pixel of its box, and then the tap. In a cluster, the
/// first cube loads its box for all of them.
void load_boxes(Scope& s, In<Number> x, In<Int> requests, Out<Number> images, const BoxForm& box,
                int cluster) {
  const Im2colMap map(x, box.window, box.pixels, box.channels, box.swizzle);
  const Shared staged = s.shared(x.dtype(), box.pixels * box.channels);
  const Mbarriers full(s, 1, 1);
  Im2colMap::Corner first;
  Im2colMap::Corner tap;
  const int fields = (2 * x.rank()) - 2;
  for (int i = 0; i < fields; ++i) {
    (i < x.rank() ? first : tap).emplace_back(requests[s.cube_pos() / cluster * fields + i]);
  }
  cluster == 1 ? s.barrier() : s.cluster_barrier();
  s.if_(s.plane_elect(), [&] {
    full[0].arrive_expecting(map.box_bytes());
    if (cluster == 1) {
      map.load(staged[0], first, tap, full[0]);
    } else {
      s.if_(s.cube_pos_in_cluster() == 0, [&] {
        map.multicast(staged[0], first, tap, full[0], (1 << cluster) - 1, CacheHint::Keep);
      });
    }
  });
  full[0].wait(0);
  for (const Int i : s.range(s.unit_pos(), staged.len(), 32)) {
    images[s.cube_pos() * staged.len() + i] = staged[i];
  }
  if (cluster > 1) {
    s.cluster_barrier();
  }
}

/// Moves to the next index in row-major order. The first axis has no end.
void advance(Extents& index, const Extents& extents) {
  std::size_t axis = index.size() - 1;
  while (++index[axis] == extents[axis] && axis > 0) {
    index[axis--] = 0;
  }
}

struct Request {
  /// The image and the output positions.
  Extents pixel;
  std::int64_t channel;
  Extents tap;
};

struct Im2colCase {
  StorageType dtype;
  Dims shape;
  BoxForm box;
  /// Those of a contiguous tensor, unless given.
  Dims strides{};
  /// Where the boxes start, in turn.
  Extents channels{0};
  int cluster = 1;

  /// The images, and the places at which the filter fits along each spatial axis.
  [[nodiscard]] Extents outputs() const {
    Extents counts{shape[0]};
    for (const WindowAxis& axis : box.window) {
      const std::int64_t padded =
          axis.padding_before + shape[static_cast<int>(counts.size())] + axis.padding_after;
      counts.push_back(((padded - 1 - ((axis.filter - 1) * axis.dilation)) / axis.stride) + 1);
    }
    return counts;
  }

  /// Boxes that start every `step` pixels, up to the end of the image after the last. They take the
  /// taps in turn.
  [[nodiscard]] std::vector<Request> sweep(int step) const {
    const Extents counts = outputs();
    Extents filter;
    for (const WindowAxis& axis : box.window) {
      filter.push_back(axis.filter);
    }
    std::vector<Request> requests;
    Extents pixel(counts.size());
    Extents tap(filter.size());
    for (int i = 0; pixel[0] <= shape[0]; ++i, advance(pixel, counts)) {
      if (i % step == 0) {
        requests.push_back({pixel, channels[requests.size() % channels.size()], tap});
        advance(tap, filter);
        tap[0] %= filter[0];
      }
    }
    return requests;
  }
};

/// The element of `x` that a request sees, or nothing for one outside.
std::optional<std::int64_t> offset_of(const Tensor& x, const Window& window, const Request& seen) {
  Extents at = seen.pixel;
  at.push_back(seen.channel);
  for (std::size_t i = 0; i < window.size(); ++i) {
    at[i + 1] = (at[i + 1] * window[i].stride) + (seen.tap[i] * window[i].dilation) -
                window[i].padding_before;
  }
  std::int64_t offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (at[axis] < 0 || at[axis] >= x.shape()[axis]) {
      return std::nullopt;
    }
    offset += at[axis] * x.strides()[axis];
  }
  return offset;
}

/// Never 0, and exact in the dtype. The periods are primes, so that no shift goes unnoticed.
Real element_at(std::int64_t offset, StorageType dtype) {
  return static_cast<Real>(1 + (offset % (dtype == i8 ? 113 : 2039)));
}

Values expected_box(const Im2colCase& form, const Tensor& x, Request request) {
  const Extents outputs = form.outputs();
  Values elements;
  for (std::int64_t row = 0; row < form.box.pixels; ++row, advance(request.pixel, outputs)) {
    for (Request seen = request; seen.channel < request.channel + form.box.channels;
         ++seen.channel) {
      const std::optional<std::int64_t> offset = offset_of(x, form.box.window, seen);
      elements.push_back(offset ? element_at(*offset, form.dtype) : 0);
    }
  }
  const Matrix rows{static_cast<int>(form.box.pixels), static_cast<int>(form.box.channels),
                    elements};
  return form.box.swizzle == Swizzle::None ? elements : rows.panels(form.dtype, form.box.swizzle);
}

template <class Base> struct WithWindows : Base {
  [[nodiscard]] Tensor input_for(const Im2colCase& form) const {
    const Dims strides =
        form.strides.empty() ? this->stream.empty(form.dtype, form.shape).strides() : form.strides;
    std::int64_t length = 1;
    for (int axis = 0; axis < strides.size(); ++axis) {
      length += (form.shape[axis] - 1) * strides[axis];
    }
    const Values memory = tabulate(length, [&](auto i) { return element_at(i, form.dtype); });
    return this->upload(memory, form.dtype).view(form.shape, strides);
  }

  void check_loads(const Im2colCase& form, const std::vector<Request>& requests) const {
    INFO("a ", form.box.window.size(), "-D window over ", form.shape[-1], " channels of ",
         name(form.dtype));
    const Tensor x = input_for(form);
    Values fields;
    for (const Request& request : requests) {
      fields.insert(fields.end(), request.pixel.begin(), request.pixel.end());
      fields.push_back(static_cast<Real>(request.channel));
      fields.insert(fields.end(), request.tap.begin(), request.tap.end());
    }
    const std::int64_t cubes = std::ssize(requests) * form.cluster;
    const Tensor images =
        this->stream.empty(form.dtype, {cubes * form.box.pixels * form.box.channels});
    loader.launch(this->stream, Grid(cubes, 32, form.cluster), x, this->upload(fields, i32), images,
                  form.box, form.cluster);
    this->stream.synchronize();

    Values expected;
    for (std::int64_t cube = 0; cube < cubes; ++cube) {
      const Values box = expected_box(form, x, requests[cube / form.cluster]);
      expected.insert(expected.end(), box.begin(), box.end());
    }
    this->check(images, expected);
  }

  void check_sweep(const Im2colCase& form, int step) const { check_loads(form, form.sweep(step)); }

  const Kernel<decltype(load_boxes)> loader{"load_boxes", load_boxes};
};

using WindowsOnDevice = WithWindows<OnDevice>;
using WindowsOnSim = WithWindows<OnSim>;

// Each axis of a window is {filter, stride, dilation, padding before, padding after}.

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col box runs through the rows and images of the output") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_sweep({f32, {3, 7, 4}, {{{3, 1, 1, 2, 1}}, 11, 4}}, 1);
  check_sweep({f32, {2, 4, 6, 4}, {{{2, 1, 1, 0, 1}, {3, 1, 1, 2, 0}}, 29, 4}}, 1);
  check_sweep({f32, {2, 3, 4, 5, 4}, {{{2, 1, 1, 1, 0}, {1}, {3, 1, 1, 0, 2}}, 70, 4}}, 7);
  check_sweep({f32, {5, 1, 1, 4}, {{{1}, {1}}, 8, 4}}, 1);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col window has a stride and a dilation for each axis") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_sweep({f16, {2, 30, 8}, {{{3, 8, 2, 3, 1}}, 6, 8}}, 1);
  check_sweep({f16, {2, 10, 13, 8}, {{{2, 3, 3, 1, 2}, {3, 2, 2, 3, 0}}, 30, 8}}, 1);
  check_sweep({f16, {2, 5, 7, 9, 8}, {{{2, 2, 1, 0, 1}, {3, 1, 2, 2, 1}, {2, 3, 4, 1, 3}}, 40, 8}},
              7);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "im2col padding may exceed the filter, or crop the input") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_sweep({f32, {2, 2, 3, 4}, {{{1, 1, 1, 2, 3}, {5, 1, 1, 1, 1}}, 9, 4}}, 1);
  check_sweep({f32, {2, 7, 8, 4}, {{{2, 1, 1, -2, 0}, {2, 2, 1, 1, -3}}, 9, 4}}, 1);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col box lies in shared memory as its swizzle says") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Window window{{3, 1, 1, 1, 1}, {2, 2, 1, 0, 1}};
  check_sweep({i8, {2, 4, 5, 32}, {window, 19, 32, Swizzle::Bytes32}}, 5);
  check_sweep({f32, {2, 4, 5, 16}, {window, 19, 16, Swizzle::Bytes64}}, 5);
  check_sweep({f16, {2, 4, 5, 64}, {window, 19, 64, Swizzle::Bytes128}}, 5);
  check_sweep({f64, {2, 4, 5, 16}, {window, 19, 16, Swizzle::Bytes128}}, 5);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col load gives zeros for channels outside the tensor") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const Window window{{2, 1, 1, 1, 0}, {3, 1, 1, 1, 1}};
  check_sweep({f16, {2, 3, 4, 40}, {window, 16, 32, Swizzle::Bytes64}, {}, {0, 32, 8, 64, -8}}, 3);
  check_sweep({f16, {2, 3, 4, 8}, {window, 16, 64, Swizzle::Bytes128}}, 5);
  check_sweep({f16, {2, 3, 4, 3}, {window, 16, 16, Swizzle::Bytes32}, {96, 32, 8, 1}}, 5);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "the pixels of an im2col map may overlap, or have gaps") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const BoxForm box{{{3, 2, 1, 1, 1}, {1}}, 16, 32, Swizzle::Bytes64};
  check_sweep({f16, {2, 5, 6, 32}, box, {360, 72, 8, 1}}, 5);
  check_sweep({f16, {2, 5, 6, 32}, box, {40, 88, 480, 1}}, 5);
  check_sweep({f16, {2, 5, 6, 32}, box, {0, 192, 32, 1}}, 5);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col multicast reaches each cube that it names") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const BoxForm box{{{3, 1, 2, 2, 1}, {2, 2, 1, 0, 1}}, 16, 16, Swizzle::Bytes32};
  check_sweep({.dtype = f16, .shape = {2, 5, 6, 16}, .box = box, .cluster = 2}, 5);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "an im2col map works at the limits of its box and its window") {
  if (lacks(Feature::Tma)) {
    return;
  }
  check_loads({f32, {3, 60, 61, 4}, {{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 1024, 4}},
              {{{0, 55, 7}, 0, {2, 0}}, {{2, 50, 60}, 0, {0, 2}}, {{1000, 0, 0}, 0, {1, 1}}});
  check_sweep({i8, {2, 3, 272}, {{{2}}, 3, 256}}, 1);
  check_loads({f32, {1, 33000, 4}, {{{2, 1, 65535, 32768, 32767}}, 16, 4}}, {{{0, 1}, 0, {1}}});
  check_sweep({f32, {1, 140, 3, 4}, {{{2, 8, 255, 128, 127}, {2, 8, 1, 128, 128}}, 64, 4}}, 67);
  check_sweep({f32, {1, 2, 20, 3, 4}, {{{1, 8, 1, 16, 15}, {2, 1, 31, 16, 15}, {2}}, 64, 4}}, 23);
}

TEST_CASE_FIXTURE(WindowsOnDevice, "a tensor that an im2col map cannot take is refused") {
  if (lacks(Feature::Tma)) {
    return;
  }
  const BoxForm box{{{1}, {3, 1, 2, 1, 0}}, 8, 4};
  const std::vector<Request> origin{{{0, 0, 0}, 0, {0, 0}}};
  check_loads({f32, {2, 5, 4, 4}, box}, origin);
  check_error(ErrorKind::InvalidLaunch,
              "axis 2 has 4 elements with its padding, and the filter spans 5",
              [&] { check_loads({f32, {2, 5, 3, 4}, box}, origin); });
  check_error(ErrorKind::InvalidLaunch, "its outer strides must be multiples of 16 bytes",
              [&] { check_loads({f32, {2, 5, 4, 3}, box}, origin); });
}

TEST_CASE_FIXTURE(WindowsOnSim, "the simulator reports an im2col load that starts amiss") {
  const Im2colCase form{f32, {2, 5, 9, 8}, {{{3, 1, 1, 1, 1}, {2, 2, 2, 0, 0}}, 8, 4}};
  for (const auto& refused : std::vector<std::pair<Request, std::string>>{
           {{{-1, 0, 0}, 0, {0, 0}}, "at the image -1; that cannot be negative"},
           {{{0, -1, 0}, 0, {0, 0}}, "at the output position -1 along axis 1"},
           {{{0, 4, 4}, 0, {0, 0}},
            "position 4 along axis 2; TMA takes only those that the output has, from 0 to 3"},
           {{{0, 0, 0}, 2, {0, 0}}, "at 2 along the last axis; that must be a multiple of 16"},
           {{{0, 0, 0}, 0, {-1, 0}}, "loads the tap -1 along axis 1"},
           {{{0, 0, 0}, 0, {2, 2}}, "the tap 2 along axis 2; the filter's are from 0 to 1"}}) {
    check_error(ErrorKind::KernelFault, refused.second,
                [&] { check_loads(form, {refused.first}); });
  }
}

enum class Slip : std::uint8_t { EarlyRead, WrongBytes, Misplaced };

void load_carelessly(Scope& s, In<Float> x, Out<Float> y, Slip slip) {
  const Im2colMap map(x, {{.filter = 2}}, 8, 8, Swizzle::Bytes32);
  const Shared staged = s.shared(f32, 128);
  const Mbarriers full(s, 1, 1);
  full[0].arrive_expecting(map.box_bytes() * (slip == Slip::WrongBytes ? 2 : 1));
  map.load(staged[slip == Slip::Misplaced ? 32 : 0], {0, 0, 0}, {1}, full[0]);
  if (slip == Slip::EarlyRead) {
    y[0] = staged[0];
  }
  full[0].wait(0);
}

TEST_CASE_FIXTURE(OnSim, "the simulator checks an im2col load as it does a tiled one") {
  const Kernel kernel{"load_carelessly", load_carelessly};
  for (const auto& refused : std::vector<std::pair<Slip, std::string>>{
           {Slip::EarlyRead, "wait on the tma_load's mbarrier"},
           {Slip::WrongBytes, "expects 512 bytes, and copies bring 256"},
           {Slip::Misplaced, "puts a box 128 bytes into its array"}}) {
    check_error(ErrorKind::KernelFault, refused.second, [&] {
      kernel.launch(stream, Grid(1, 1), stream.zeros(f32, {1, 4, 8}), stream.empty(f32, {1}),
                    refused.first);
      stream.synchronize();
    });
  }
}

TEST_CASE("how far an im2col window may reach depends on its number of axes") {
  CHECK(!allows_im2col({}));
  CHECK(!allows_im2col(Window(4)));
  for (const auto& [axes, half] : {std::pair{1, 32768}, {2, 128}, {3, 16}}) {
    const auto allows = [count = axes](const WindowAxis& last) {
      Window window(count);
      window.back() = last;
      return allows_im2col(window);
    };
    CHECK(allows({.stride = 8}));
    CHECK(!allows({.stride = 9}));
    CHECK(!allows({.stride = 0}));
    CHECK(!allows({.filter = 0}));
    CHECK(!allows({.dilation = 0}));
    CHECK(allows({.padding_before = half, .padding_after = half - 1}));
    CHECK(!allows({.padding_before = half + 1}));
    CHECK(!allows({.padding_before = -half}));
    CHECK(!allows({.padding_after = half}));
    CHECK(allows({.filter = half + 1}));
    CHECK(!allows({.filter = half + 2}));
    CHECK(allows({.filter = 2, .dilation = (2 * half) - 1, .padding_after = half}));
    CHECK(!allows({.filter = 2, .dilation = half + half, .padding_after = half}));
    CHECK(!allows({.filter = INT64_MAX, .dilation = INT64_MAX}));
  }
}

} // namespace
} // namespace kiln::test
