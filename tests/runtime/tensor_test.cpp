// Views of tensors, and the ones that are refused.
#include "tests/support/fixtures.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::test {
namespace {

struct Views : OnDry {
  Tensor x = stream.empty(f32, {4, 8});

  /// "[2, 8] [8, 1] at 16": the shape, the strides, and the offset from `x`.
  [[nodiscard]] std::string layout(const Tensor& view) const {
    return to_string(view.shape()) + " " + to_string(view.strides()) + " at " +
           std::to_string((view.address() - x.address()) / sizeof(float));
  }
};

void refused(const std::string& message, const std::function<void()>& action,
             Location at = Location::current()) {
  check_error(ErrorKind::InvalidArgument, message, action, at);
}

TEST_CASE("coalescing merges the axes that every tensor is contiguous across") {
  const auto merged = [](const Dims& shape, const std::vector<Dims>& strides) {
    const SharedAxes axes = coalesce(shared_axes(shape, strides));
    return to_string(shape_of(axes)) + to_string(strides_of(axes, 0)) +
           to_string(strides_of(axes, 1));
  };
  CHECK(merged({2, 3, 4}, {{12, 4, 1}, {-24, -8, -2}}) == "[24][1][-2]");
  CHECK(merged({2, 3, 4}, {{12, 4, 1}, {0, 0, 1}}) == "[6, 4][4, 1][0, 1]");
  CHECK(merged({2, 1, 4}, {{4, 99, 1}, {4, 0, 1}}) == "[8][1][1]");
  CHECK(merged({2, 4}, {{4, 1}, {1, 2}}) == "[2, 4][4, 1][1, 2]");
  CHECK(merged({1, 1}, {{4, 1}, {1, 2}}) == "[][][]");
  refused("must have the same length", [&] { merged({2, 4}, {{4, 1}, {1}}); });
  CHECK(ceil_div(0, 4) == 0);
  CHECK(ceil_div(9, 4) == 3);
  CHECK(ceil_div(INT64_MAX, 2) == std::int64_t{1} << 62);
}

TEST_CASE_FIXTURE(Views, "views change the shape, the strides and the start as NumPy's do") {
  CHECK(layout(x) == "[4, 8] [8, 1] at 0");
  CHECK(layout(x.reshape({2, 2, 8})) == "[2, 2, 8] [16, 8, 1] at 0");
  CHECK(layout(x.slice(0, 2, 4)) == "[2, 8] [8, 1] at 16");
  CHECK(layout(x.slice(-1, 1, 8, 3)) == "[4, 3] [8, 3] at 1");
  CHECK(layout(x.transpose()) == "[8, 4] [1, 8] at 0");
  CHECK(layout(x.reshape({2, 4, 4}).permute({-1, 0, 1})) == "[4, 2, 4] [1, 16, 4] at 0");
  CHECK(layout(x.flip(0)) == "[4, 8] [-8, 1] at 24");
  CHECK(layout(x.flip(0).flip(0)) == layout(x));
  CHECK(layout(x.slice(1, 2, 3).broadcast_to({5, 4, 6})) == "[5, 4, 6] [0, 8, 0] at 2");
  CHECK(layout(x.slice(0, 1, 2).view({3}, {2}, -1)) == "[3] [2] at 7");
}

TEST_CASE_FIXTURE(Views, "select, squeeze and unsqueeze drop and add one axis") {
  CHECK(x.shape(1) == 8);
  CHECK(x.stride(-2) == 8);
  CHECK(layout(x.select(0, 2)) == "[8] [1] at 16");
  CHECK(layout(x.select(-1, -3)) == "[4] [8] at 5");
  CHECK(layout(x.select(1, 1).select(0, 3)) == "[] [] at 25");
  CHECK(layout(x.flip(0).slice(1, 2, 3).squeeze(1)) == "[4] [-8] at 26");
  CHECK(layout(x.transpose().unsqueeze(1).unsqueeze(-1).squeeze()) == "[8, 4] [1, 8] at 0");
  CHECK(x.unsqueeze(-1).shape() == Dims{4, 8, 1});
  CHECK(x.unsqueeze(0).shape() == Dims{1, 4, 8});
  refused("has no position 4", [&] { return x.select(0, 4); });
  refused("whose extent is not 1", [&] { return x.squeeze(0); });
  refused("from -3 to 2, not 3", [&] { return x.unsqueeze(3); });
}

TEST_CASE_FIXTURE(Views,
                  "any view reshapes if the axes that merge are contiguous with each other") {
  CHECK(layout(x.slice(1, 0, 6).reshape({2, 2, 3, 2})) == "[2, 2, 3, 2] [16, 8, 2, 1] at 0");
  CHECK(layout(x.slice(1, 0, 8, 2).reshape({16})) == "[16] [2] at 0");
  CHECK(layout(x.transpose().reshape({2, 4, 4})) == "[2, 4, 4] [4, 1, 8] at 0");
  CHECK(layout(x.flip(0).flip(1).reshape({16, 2})) == "[16, 2] [-2, -1] at 31");
  CHECK(layout(x.select(0, 1).broadcast_to({2, 3, 8}).reshape({6, 8})) == "[6, 8] [0, 1] at 8");
  refused("reshape a copy", [&] { return x.slice(1, 0, 6).reshape({6, 4}); });
}

TEST_CASE_FIXTURE(OnSim, "upload_to takes values of the tensor's own type") {
  const Tensor x = stream.zeros(f32, {2, 2});
  stream.upload_to(x.select(0, 1), std::vector{1.5F, 2.5F});
  check(x, {0, 0, 1.5, 2.5});
  const Tensor flags = stream.zeros(boolean, {2});
  stream.upload_to<bool>(flags, {false, true});
  check(flags, {0, 1});
  refused("cannot upload i32 to f32 [2, 2]", [&] { stream.upload_to<int>(x, {1, 2, 3, 4}); });
}

TEST_CASE_FIXTURE(Views, "a view is contiguous when it is row-major without gaps") {
  CHECK(x.slice(0, 1, 3).is_contiguous());
  CHECK(x.view({1, 8}, {100, 1}).is_contiguous());
  CHECK(x.slice(1, 3, 3).is_contiguous());
  CHECK_FALSE(x.slice(1, 0, 4).is_contiguous());
  CHECK_FALSE(x.transpose().is_contiguous());
  CHECK_FALSE(x.flip(1).is_contiguous());
}

TEST_CASE_FIXTURE(Views, "the widest vector follows from the dtype, address, extent and strides") {
  CHECK(widest_vector(x) == 4);
  CHECK(widest_vector(stream.empty(u8, {32})) == 16);
  CHECK(widest_vector(stream.empty(f64, {32})) == 2);
  CHECK(widest_vector(x.slice(1, 2, 6)) == 2);
  CHECK(widest_vector(x.slice(1, 0, 6)) == 2);
  CHECK(widest_vector(x.view({2, 4}, {5, 1})) == 1);
  CHECK(widest_vector(x.transpose()) == 1);
  CHECK(widest_vector(x.view({}, {})) == 1);
  CHECK(widest_vector(x, stream.empty(u8, {32}), x.slice(1, 0, 6)) == 2);
  CHECK(x.vectorized(8).vector_size() == 8);
  CHECK(x.vectorized(4).slice(0, 0, 1).vector_size() == 1);
}

TEST_CASE_FIXTURE(Views, "a vector size that a view does not allow is refused") {
  refused("1 to 16 lanes, not 0", [&] { return x.vectorized(0); });
  refused("1 to 16 lanes, not 32", [&] { return x.reshape({32}).vectorized(32); });
  refused("f32 [4, 8] cannot be moved in vectors of 3", [&] { return x.vectorized(3); });
  refused("widest_vector gives 1", [&] { return x.slice(1, 1, 5).vectorized(4); });
  refused("vectors of 2", [&] { return x.flip(1).vectorized(2); });
}

TEST_CASE_FIXTURE(Views, "no view can leave its memory") {
  refused("leaves its memory of 32 elements", [&] { return x.view({33}, {1}); });
  refused("leaves its memory", [&] { return x.view({32}, {1}, 1); });
  refused("leaves its memory", [&] { return x.view({2}, {-1}); });
  refused("leaves its memory", [&] { return x.view({1}, {1}, -1); });
  refused("leaves its memory", [&] { return x.view({5}, {std::int64_t{1} << 62}); });
  refused("leaves its memory", [&] { return x.view({2, 2}, {INT64_MAX, INT64_MAX}); });
  refused("leaves the memory", [&] { return x.view({1}, {1}, std::int64_t{1} << 62); });
}

TEST_CASE_FIXTURE(Views, "a view that makes no sense names the tensor and the request") {
  refused("must have the same length", [&] { return x.view({2, 2}, {1}); });
  refused("cannot reshape f32 [4, 8] to [5]", [&] { return x.reshape({5}); });
  refused("with strides [1, 8] to [32]", [&] { return x.transpose().reshape({32}); });
  refused("f32 [4, 8] has no axis -3", [&] { return x.flip(-3); });
  refused("cannot slice [2, 9) in steps of 1", [&] { return x.slice(1, 2, 9); });
  refused("cannot slice [0, 4) in steps of 0", [&] { return x.slice(1, 0, 4, 0); });
  refused("[1, -1] must name each axis", [&] { return x.permute({1, -1}); });
  refused("does not broadcast to [4, 16]", [&] { return x.broadcast_to({4, 16}); });
  refused("does not broadcast to [8]", [&] { return x.broadcast_to({8}); });
}

TEST_CASE_FIXTURE(OnSim, "a tensor that cannot exist is refused") {
  refused("[2, -1] has a negative extent", [&] { return stream.empty(f32, {2, -1}); });
  refused("is too large", [&] { return stream.empty(f32, {1LL << 32, 1LL << 32}); });
  refused("at most 8 axes", [&] { return stream.empty(f32, std::vector<std::int64_t>(9, 1)); });
  refused("cannot hold index", [&] { return stream.empty(index_type, {1}); });
}

TEST_CASE_FIXTURE(OnSim, "a transfer must match the tensor's size and dtype") {
  refused("i32 [3] takes 12 bytes, and the host's data has 8",
          [&] { return stream.upload(std::vector{1, 2}, {3}); });
  const Tensor x = upload({1, 2}, i32);
  refused("cannot download i32 [2] as f32", [&] { return stream.download<float>(x); });
  refused("takes 8 bytes, and the host's data has 0", [&] { stream.download(x, {}); });
}

TEST_CASE("a shape's axes count from either end, and a missing one is refused") {
  const Dims shape{2, 3};
  CHECK(shape[-1] == 3);
  CHECK(shape[-2] == shape[0]);
  check_error(ErrorKind::InvalidArgument, "[2, 3] has no axis 2", [&] { return shape[2]; });
  check_error(ErrorKind::InvalidArgument, "[2, 3] has no axis -3", [&] { return shape[-3]; });
}

} // namespace
} // namespace kiln::test
