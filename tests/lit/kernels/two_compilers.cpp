// g++ and clang++ evaluate operands in opposite orders, and must still give the same text.
//
// REQUIRES: gcc, clang
// RUN: %gcc %s -o %t.gcc.so
// RUN: %clang %s -o %t.clang.so
// DEFINE: %{dump} = dump mixed f32:4096 f32:4096 --emit
// DEFINE: %{gcc} = %kiln --load %t.gcc.so %{dump}
// DEFINE: %{clang} = %kiln --load %t.clang.so %{dump}
// RUN: diff <(%{gcc} ir) <(%{clang} ir)
// RUN: diff <(%{gcc} opt) <(%{clang} opt)
// RUN: diff <(%{gcc} cuda) <(%{clang} cuda)
// RUN: %{gcc} ir | FileCheck %s
// RUN: %{clang} ir | FileCheck %s
#include <kiln/kiln.hpp>

using namespace kiln;

namespace {

Float blend(Float a, Float b, Float weight) { return (a * weight) + (b * (1 - weight)); }

// CHECK: kernel "mixed"
void mixed(Scope& s, In<Float> a, In<Float> b, Out<Float> y) {
  const Shared<Float> tile = s.shared(f32, 64);
  const Int i = s.absolute_pos();
  // CHECK: barrier
  tile[s.unit_pos()] = blend(a[i] * 2, sqrt(b[i + 1]), exp(a[i + 2]) / log(b[i + 3]));
  s.barrier();

  Var low = a[0];
  Var high = b[0];
  // CHECK: = for
  for (const Int k : s.range(i % 3, a.len() / 2, s.cube_count() + 1)) {
    low = min(low * a[k], tile[k % 64] - high);
    high += select(a[k] < b[k], sin(low), cos(high)) * (tile[0] + tile[1]);
  }
  // CHECK: = guard
  s.if_(i < y.len() && (i == 0 || a[i - 1] != b[i]),
        [&] { y[(i * 2) % y.len()] += pow(low + high, ops::gelu(a[i]) - ops::gelu(b[i])); });
  // CHECK: shuffle
  y[i] = plane_sum(a[i]) - plane_sum(b[i]);
}

std::vector<Tensor> launch(const Stream& stream, std::span<const Tensor> operands, int /*lanes*/) {
  const Tensor y = stream.empty_like(operands[0]);
  Kernel{"mixed", mixed}.launch(stream, Grid(1, 64), operands[0], operands[1], y);
  return {y};
}

const ops::Registration registration{"mixed", "", 2, launch};

} // namespace
