// DLTensors in and out. The simulator's memory is the host's, so plain arrays show the layout.
#include "tests/support/fixtures.hpp"

#include <kiln/dlpack.hpp>

#include <cstring>
#include <numeric>

namespace kiln::test {
namespace {

/// A DLTensor of the numbers 0 to 11, as 3 rows of 4.
struct Foreign : OnSim {
  Foreign() { std::iota(memory.begin(), memory.end(), 0.0F); }

  [[nodiscard]] Tensor imported() const { return from_dlpack(stream, given); }
  void refuses(const std::string& part, Location at = Location::current()) const {
    check_error(ErrorKind::InvalidArgument, part, [&] { static_cast<void>(imported()); }, at);
  }

  std::array<float, 12> memory{};
  std::array<std::int64_t, 2> shape{3, 4};
  std::array<std::int64_t, 2> strides{};
  DLTensor given{memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
};

TEST_CASE_FIXTURE(Foreign, "a DLTensor with null strides is row-major, and is not copied") {
  ops::copy(stream, ops::cumsum(stream, imported(), {.axis = 1}), imported());
  CHECK(memory == std::array<float, 12>{0, 1, 3, 6, 4, 9, 15, 22, 8, 17, 27, 38});
}

TEST_CASE_FIXTURE(Foreign,
                  "a DLTensor starts at its byte offset, and its strides may be negative") {
  shape = {2, 3};
  strides = {-4, -1};
  given.strides = strides.data();
  given.byte_offset = 10 * sizeof(float);
  check(ops::copy(stream, imported()), {10, 9, 8, 6, 5, 4});
}

TEST_CASE_FIXTURE(Foreign, "a DLTensor may have no axes and no shape, or no elements and no data") {
  shape = {3, 0};
  given.data = nullptr;
  check(ops::sum(stream, imported(), {.axes = {1}}), {0, 0, 0});
  given = {&memory[7], given.device, 0, given.dtype, nullptr, nullptr, 0};
  CHECK(imported().rank() == 0);
  check(imported(), {7});
}

TEST_CASE_FIXTURE(Foreign, "a DLTensor's lanes become an axis, and its strides count vectors") {
  given.ndim = 1;
  given.dtype.lanes = 2;
  CHECK(imported().shape() == Dims{3, 2});
  check(imported(), {0, 1, 2, 3, 4, 5});
  strides = {2};
  given.strides = strides.data();
  check(imported(), {0, 1, 4, 5, 8, 9});
  strides = {INT64_MAX};
  refuses("reaches past any memory");
}

TEST_CASE_FIXTURE(Foreign, "a DLTensor's owner lives as long as its views") {
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watch = owner;
  std::optional<Tensor> view = from_dlpack(stream, given, std::move(owner)).transpose();
  CHECK(!watch.expired());
  view.reset();
  stream.synchronize();
  CHECK(watch.expired());
}

TEST_CASE_FIXTURE(Foreign, "a DLTensor that cannot serve is refused with the cause") {
  const DLTensor good = given;
  const auto with = [&](auto& field, auto value, const std::string& part) {
    field = value;
    refuses(part);
    given = good;
  };
  with(given.device, DLDevice{kDLCUDA, 1}, "on cuda:1 cannot be used on sim");
  with(given.dtype, DLDataType{kDLComplex, 64, 1}, "code 5, 64 bits");
  with(given.dtype, DLDataType{kDLInt, 4, 2}, "code 0, 4 bits");
  with(given.dtype, DLDataType{kDLFloat, 32, 0}, "0 lanes");
  with(given.ndim, -1, "has -1 axes");
  with(given.ndim, 9, "has 9 axes");
  with(given.shape, nullptr, "null shape");
  with(given.data, nullptr, "null");
  with(given.byte_offset, 2U, "multiple of");
  with(given.byte_offset, UINT64_MAX - 3, "past any memory");
  shape = {3, -4};
  refuses("negative extent");

  const std::int32_t later_device = 17;
  std::memcpy(&given.device.device_type, &later_device, sizeof later_device);
  refuses("on a device of type 17");
}

TEST_CASE("each dtype has DLPack's code") {
  const std::vector<std::pair<StorageType, int>> codes{
      {i8, 0},  {i16, 0}, {i32, 0}, {i64, 0},  {u8, 1},      {u16, 1},   {u32, 1},  {u64, 1},
      {f16, 2}, {f32, 2}, {f64, 2}, {bf16, 4}, {boolean, 6}, {e4m3, 10}, {e5m2, 12}};
  for (const auto& [dtype, code] : codes) {
    const DLDataType encoded = to_dlpack(dtype);
    CHECK(std::tuple(encoded.code, encoded.bits, encoded.lanes) ==
          std::tuple(code, 8 * size_of(dtype), 1));
    CHECK(from_dlpack(encoded) == dtype);
  }
  check_error(ErrorKind::InvalidArgument, "no index", [] { to_dlpack(index_type); });
}

TEST_CASE_FIXTURE(OnSim, "an export describes a view, and holds its tensor and its stream") {
  std::shared_ptr<DLTensor> view = [&] {
    const Stream brief = device.new_stream();
    return to_dlpack(brief, brief.upload<int>({0, 1, 2, 3, 4, 5}, {2, 3}).flip(1).transpose());
  }();
  CHECK(view->device.device_type == kDLCPU);
  CHECK(std::vector(view->shape, view->shape + view->ndim) == std::vector<std::int64_t>{3, 2});
  CHECK(std::vector(view->strides, view->strides + 2) == std::vector<std::int64_t>{-1, 3});
  CHECK(*static_cast<int*>(view->data) == 2);
  CHECK(view->byte_offset == 0);
  check(from_dlpack(stream, *view), {2, 5, 1, 4, 0, 3});
  CHECK(device.bytes_in_use() == 24);
  view.reset();
  CHECK(device.bytes_in_use() == 0);
}

TEST_CASE_FIXTURE(OnSim, "an empty export has null data, and one with no axes has strides") {
  CHECK(to_dlpack(stream, stream.zeros(f32, {4}).slice(0, 2, 2))->data == nullptr);
  CHECK(to_dlpack(stream, stream.zeros(f32, {}))->strides != nullptr);
}

TEST_CASE_FIXTURE(OnDry, "a dry device takes a DLTensor from anywhere, and exports none") {
  float unread = 0;
  const Tensor x = from_dlpack(stream, {&unread, {kDLCUDA, 3}, 0, to_dlpack(f32), {}, {}, 0});
  check_error(ErrorKind::InvalidArgument, "has no memory", [&] { to_dlpack(stream, x); });
}

} // namespace
} // namespace kiln::test
