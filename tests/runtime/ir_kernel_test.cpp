// Kernels that come as text: how a launch and the text's header settle a variant.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

/// y[i] = x[i] * factor, in pairs, with `fields` in its header.
IrKernel scale_text(const std::string& fields = "") {
  return IrKernel::parse("kir 1\nkernel \"scale\" cube=32 " + fields + R"( {
    %x = parameter "x" rank=1 : in<f32x2>
    %y = parameter "y" rank=1 : out<f32x2>
    %factor = parameter "factor" rank=0 : f32
    %i = absolute_pos axis=x : index
    %n = len %x : index
    %inside = less %i, %n : bool
    if %inside {
      %value = load %x, %i : f32x2
      %scaled = multiply %value, %factor : f32x2
      store %y, %i, %scaled
    }
  })",
                         "scale.kir");
}

TEST_CASE_FIXTURE(OnDevice, "text runs on a device of another target, and in place") {
  const IrKernel kernel = scale_text("target=sm_75");
  const Tensor x = upload({1, 2, 3, 4}, f32);
  const Tensor y = stream.empty(f32, {2, 2});
  kernel.launch(stream, 1, {x, y, 3});
  check(y, {3, 6, 9, 12});
  kernel.launch(stream, 1, {x, x, -0.5});
  check(x, {-0.5, -1, -1.5, -2});
  CHECK(contains(device.kernels().back().ir(), "target=" + device.target().name()));
}

TEST_CASE_FIXTURE(OnDevice, "a C++ kernel's IR runs as text, before and after the passes") {
  const Tensor x = upload({5, 6, 7}, i32);
  const auto reverse = [](Scope& s, In<Int> from, Out<Int> to) {
    const Shared<Int> tile = s.shared(i32, 3);
    tile[s.unit_pos()] = from[s.unit_pos()];
    s.barrier();
    to[s.unit_pos()] = tile[2 - s.unit_pos()];
  };
  const CompiledKernel compiled =
      Kernel{"reverse", reverse}.compile(device, Grid(1, 3), x, stream.empty_like(x));
  for (const std::string& text : {compiled.ir(), compiled.optimized_ir()}) {
    const Tensor y = stream.empty_like(x);
    IrKernel::parse(text).launch(stream, 1, {x, y});
    check(y, {7, 6, 5});
  }
  const auto source = device.target().is_cpu() ? &CompiledKernel::llvm : &CompiledKernel::cuda;
  CHECK((IrKernel::parse(compiled.ir()).compile(device).*source)() == (compiled.*source)());
}

TEST_CASE_FIXTURE(OnDry, "wide indices and overlap hold if the text or the launch needs them") {
  const Tensor x = stream.empty(f32, {4});
  const Tensor y = stream.empty_like(x);
  const auto header_after = [&](const IrKernel& kernel, const Tensor& from, const Tensor& to) {
    kernel.launch(stream, 1, {from, to, 1});
    const std::string ir = device.kernels().back().ir();
    return ir.substr(ir.find("index="), ir.find(" {") - ir.find("index="));
  };
  const IrKernel plain = scale_text();
  CHECK(header_after(plain, x, y) == "index=i32");
  CHECK(header_after(plain, x, x) == "index=i32 overlapping");
  CHECK(header_after(plain, stream.empty(f32, {std::int64_t{1} << 32}), y) == "index=i64");
  CHECK(header_after(scale_text("index=i64 overlapping"), x, y) == "index=i64 overlapping");
  plain.launch(stream, 2, {y, x, 2});
  CHECK(device.kernels().size() == 4);
}

TEST_CASE("a target that lacks a feature of the text refuses it at its line") {
  const IrKernel kernel = IrKernel::parse("kir 1\nkernel \"k\" {\n  cluster_barrier\n}", "k.kir");
  const Device older = Device::open("dry:sm_80");
  const Location at =
      check_error(ErrorKind::InvalidKernel, "sm_90", [&] { kernel.compile(older); });
  CHECK(to_string(at) == "k.kir:3");
  check_error(ErrorKind::InvalidKernel, "sm_90", [&] { scale_text("cluster=2").compile(older); });
}

TEST_CASE_FIXTURE(OnSim, "a fault names its line of the text") {
  const Tensor x = upload({1, 2, 3, 4}, f32);
  check_error(ErrorKind::KernelFault, "scale.kir:12: ", [&] {
    scale_text().launch(stream, 1, {x, stream.empty(f32, {2}), 1});
    stream.synchronize();
  });
}

TEST_CASE_FIXTURE(OnDry, "an argument that does not suit its parameter is named") {
  const Tensor x = stream.empty(f32, {4});
  const auto refuses = [&](const std::string& part, const std::vector<IrKernel::Argument>& given) {
    check_error(ErrorKind::InvalidLaunch, part, [&] { scale_text().launch(stream, 1, given); });
  };
  refuses("has 3 parameters, and got 2 arguments", {x, x});
  refuses(R"("y" of kernel "scale" is out<f32x2> at scale.kir:4: it got a scalar)", {x, 1, 1});
  refuses("it got the tensor f16 [4]", {stream.empty(f16, {4}), x, 1});
  refuses("is f32 at scale.kir:5: it got the tensor f32 [4]", {x, x, x});
  refuses("1e+300 is out of range for f32", {x, x, 1e300});
  refuses(R"(parameter "x")", {stream.empty(f32, {3}), x, 1});

  const IrKernel shaped = IrKernel::parse(R"(kir 1
    kernel "shaped" {
      %x = parameter rank=2 : in<f32>
      %columns = shape %x axis=1 : index
      print "{}" %columns
    })");
  check_error(ErrorKind::InvalidLaunch, "it has rank 2, and got f32 [4]",
              [&] { shaped.launch(stream, 1, {x}); });
}

TEST_CASE("a pass makes a new kernel, and an unknown one is refused") {
  const IrKernel kernel = scale_text();
  CHECK(kernel.parameters().at(2).name == "factor");
  CHECK(kernel.parameters().at(1).type == ir::Type{f32, 2, ir::Space::Out});
  for (const std::string& pass : IrKernel::pass_names()) {
    CHECK(contains(kernel.transformed(pass).text(), "multiply"));
  }
  CHECK(kernel.text() == scale_text().text());
  check_error(ErrorKind::InvalidArgument, IrKernel::pass_names().at(0),
              [&] { static_cast<void>(kernel.transformed("faster")); });
}

} // namespace
} // namespace kiln::test
