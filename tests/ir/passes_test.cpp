// What each pass makes of a small kernel, and what it must leave alone.
#include "ir/src/function/compact.hpp"
#include "ir/src/function/signature.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cfenv>

namespace kiln::detail {
namespace {

/// A checked kernel with these statements, after %y, %f, %i, %x and %c.
Function checked_kernel(std::string_view body) {
  return parse(fmt::format(R"(kir 1
kernel "k" target=sm_90a cube=32x1x1 index=i32 checked {{
  %y = parameter rank=1 : out<i32>
  %f = parameter rank=1 : out<f32>
  %i = parameter rank=0 : i32
  %x = parameter rank=0 : f32
  %c = parameter rank=0 : bool
{}
}})",
                           body),
               "passes.kir");
}

Function after_passes(std::initializer_list<std::string_view> names, std::string_view body) {
  Function function = checked_kernel(body);
  for (const std::string_view name : names) {
    std::ranges::find(passes(), name, &Pass::name)->run(function);
    verify(function);
  }
  return function;
}

void check_becomes(std::initializer_list<std::string_view> names, std::string_view before,
                   std::string_view after) {
  CHECK(print(after_passes(names, before)) == print(checked_kernel(after)));
}

void check_stays(std::string_view name, std::string_view body) {
  check_becomes({name}, body, body);
}

/// `a op b` on constants, stored in the tensor of their dtype.
std::string on_constants(std::string_view op, std::string_view a, std::string_view b,
                         std::string_view dtype) {
  return fmt::format("%a = constant {1} : {3}\n%b = constant {2} : {3}\n%r = {0} %a, %b : {3}\n"
                     "store {4}, %i, %r",
                     op, a, b, dtype, dtype == "i32" ? "%y" : "%f");
}

TEST_CASE("constants fold by the IR's rules") {
  const auto check = [](std::string_view op, std::string_view a, std::string_view b,
                        std::string_view dtype, std::string_view result) {
    check_becomes({"fold", "dce"}, on_constants(op, a, b, dtype),
                  fmt::format("%r = constant {} : {}\nstore {}, %i, %r", result, dtype,
                              dtype == "i32" ? "%y" : "%f"));
  };
  check("divide", "-7", "2", "i32", "-3");
  check("remainder", "7", "-2", "i32", "1");
  check("shift_right", "-16", "33", "i32", "-1");
  check("wrapping_add", "2147483647", "2", "i32", "-2147483647");
  check("multiply", "0x00800000", "0.25", "f32", "0x00200000");
  check("divide", "1", "0x80000000", "f32", "0xff800000");
}

TEST_CASE("folding ignores the rounding mode of the host's thread") {
  const std::string body = on_constants("divide", "0x3f800000", "0x40400000", "f32");
  std::fesetround(FE_TOWARDZERO);
  const Function folded = after_passes({"fold"}, body);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(test::contains(print(folded), "constant 0x3eaaaaab"));
  CHECK(mode == FE_TOWARDZERO);
}

TEST_CASE("what would fault, or differs between devices, is not folded") {
  check_stays("fold", on_constants("divide", "1", "0", "i32"));
  check_stays("fold", on_constants("add", "2147483647", "1", "i32"));
  check_stays("fold", on_constants("pow", "2", "0.5", "f32"));
}

TEST_CASE("an identity applies only if it holds for every value") {
  check_becomes({"fold", "dce"}, R"(
    %one = constant 1 : i32
    %zero = constant 0 : i32
    %a = multiply %one, %i : i32
    %b = add %a, %zero : i32
    %d = cast %b : i32
    %e = join %one, %d : i32x2
    %g = extract %e lane=1 : i32
    store %y, %g, %g)",
                "store %y, %i, %i");
  const auto with = [](std::string_view op, std::string_view constant) {
    return fmt::format("%k = constant {} : f32\n%r = {} %x, %k : f32\nstore %f, %i, %r", constant,
                       op);
  };
  check_becomes({"fold", "dce"}, with("add", "0x80000000"), "store %f, %i, %x");
  check_stays("fold", with("add", "0"));
  check_stays("fold", with("multiply", "0"));
  check_stays("fold", "%k = constant 0 : i32\n%r = subtract %k, %i : i32");
  check_stays("fold", "%n = cast %x : e5m2\n%k = constant 1 : e5m2\n%r = multiply %n, %k : e5m2");
  check_stays("fold", "%k = constant 1 : i32\n%v = splat %k : i32x2\n%r = multiply %i, %v : i32x2");
}

TEST_CASE("a constant condition keeps one block") {
  check_becomes({"fold", "dce"}, R"(
    %yes = constant true : bool
    %no = not %yes : bool
    if %no {
      barrier
    } {
      %a = guard %yes, %i : i32 {
        %b = load %y, %i : i32
        yield %b
      }
      %d = guard %no, %i : i32 {
        yield %a
      }
      store %y, %a, %d
    })",
                "%b = load %y, %i : i32\nstore %y, %b, %i");
}

TEST_CASE("a repeated expression is merged with one that is in sight") {
  check_becomes({"cse"}, R"(
    %a = add %i, %i : i32
    if %c {
      %b = add %i, %i : i32
      %d = negate %b : i32
    } {
      %e = negate %a : i32
    })",
                R"(
    %a = add %i, %i : i32
    if %c {
      %d = negate %a : i32
    } {
      %e = negate %a : i32
    })");
  check_stays("cse",
              "%a = constant 0 : f32\n%b = constant 0x80000000 : f32\n%d = constant 0 : i32");
}

TEST_CASE("reads are merged only with no effect between them") {
  check_becomes({"cse"}, "%a = load %y, %i : i32\n%b = load %y, %i : i32\nstore %y, %a, %b",
                "%a = load %y, %i : i32\nstore %y, %a, %a");
  check_stays("cse", "%a = load %y, %i : i32\nbarrier\n%b = load %y, %i : i32");
  check_stays("cse", R"(
    %v = var %i : var<i32>
    %a = get %v : i32
    %n = for %i, %i, %i : i32 {
      %b = get %v : i32
      set %v, %n
    }
    %d = get %v : i32)");
}

TEST_CASE("dead code goes, and effects stay") {
  check_becomes({"dce"}, R"(
    %unused = shared len=64 : shared<f32>
    %v = var %i : var<i32>
    if %c {
      %a = negate %i : i32
      set %v, %a
    }
    %old = atomic_add %y, %i, %i : i32
    return
    store %y, %i, %i)",
                "%old = atomic_add %y, %i, %i : i32\nreturn");
}

TEST_CASE("shared arrays take the same room only across a barrier that every unit passes") {
  const auto bytes = [](std::string_view uses) {
    return make_signature(after_passes({"pack"}, fmt::format("%a = shared len=64 : shared<i32>\n"
                                                             "%b = shared len=32 : shared<i32>\n{}",
                                                             uses)))
        .shared_bytes;
  };
  constexpr std::size_t apart = 384;
  constexpr std::size_t together = 256;
  const std::string a = "\nstore %a, %i, %i\n";
  const std::string b = "\nstore %b, %i, %i\n";
  CHECK(bytes(a + "barrier" + b) == together);
  CHECK(bytes(b + "cluster_barrier" + a) == together);
  CHECK(bytes(a + "if %c {\nbarrier" + b + "}") == together);
  CHECK(bytes(a + "barrier\nif %c {\nbarrier" + b + "}" + b) == together);
  CHECK(bytes(a + b) == apart);
  CHECK(bytes(a + "plane_barrier" + b) == apart);
  CHECK(bytes(a + "barrier" + b + "barrier" + a) == apart);
  CHECK(bytes(a + "if %c {\nbarrier\n}" + b) == apart);
  CHECK(bytes(a + "if %c {\nbarrier" + b + "}" + b) == apart);
  CHECK(bytes("if %c {" + a + "} {" + b + "}") == apart);
  CHECK(bytes("%n = for %i, %i, %i : i32 {" + a + "barrier" + b + "barrier\n}") == apart);
  CHECK(bytes("%r = remote %a, %i : cluster<i32>\nstore %r, %i, %i\nbarrier" + b) == apart);
  check_stays("pack", "%a = shared len=4 offset=64 : shared<i32>\n%b = shared len=4 : shared<i32>");
}

TEST_CASE("compaction keeps the text, and only the instructions that are in it") {
  const Function function = after_passes({"dce"}, R"(
  %unused = add %i, %i : i32
  if %c {
    %also_unused = multiply %i, %i : i32
    %difference = subtract %i, %i : i32
    store %y, %i, %difference
  })");
  const Function compact = compacted(function);
  verify(compact);
  CHECK(print(compact) == print(function));
  CHECK(compact.instructions.size() == 8); // Five parameters, the `if`, and two in it.
}

} // namespace
} // namespace kiln::detail
