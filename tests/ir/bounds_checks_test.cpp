// Which subscripts the bounds pass proves to be in range.
#include "ir/src/passes/bounds_checks.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// Whether a store among these statements is checked, with `length` elements in the array %a.
bool checks_store(std::string_view body, int length = 1) {
  Function function = parse(fmt::format(R"(kir 1
kernel "k" target=sm_90a cube=32x1x1 index=i32 checked {{
  %y = parameter rank=1 : out<i32>
  %z = parameter rank=1 : out<i32>
  %i = parameter rank=0 : i32
  %any = parameter rank=0 : index
  %a = shared len={} : shared<i32>
  %u = unit_pos axis=x : index
  %p = absolute_pos axis=x : index
  %n = len %y : index
  %minus = constant -1 : index
  %0 = constant 0 : index
  %1 = constant 1 : index
  %3 = constant 3 : index
  %8 = constant 8 : index
  {}
}})",
                                        length, body),
                            "bounds.kir");
  add_bounds_checks(function);
  const std::string text = print(function);
  return test::contains(std::string_view(text).substr(text.rfind("store")), "checked=yes");
}

/// The shortest array in which the store needs no check, or 0 if it needs one in any.
int shortest_safe(const std::string& body) {
  for (int length = 1; length <= 300; ++length) {
    if (!checks_store(body, length)) {
      return length;
    }
  }
  return 0;
}

std::string at(std::string_view expression) {
  return fmt::format("%s = {} : index\nstore %a, %s, %i\n", expression);
}

TEST_CASE("arithmetic on positions and constants is proved in range") {
  CHECK(shortest_safe("store %a, %8, %i") == 9);
  CHECK(shortest_safe("store %a, %u, %i") == 32);
  CHECK(shortest_safe(at("add %u, %8")) == 40);
  CHECK(shortest_safe(at("subtract %8, %3")) == 6);
  CHECK(shortest_safe(at("multiply %u, %3")) == 94);
  CHECK(shortest_safe(at("divide %u, %8")) == 4);
  CHECK(shortest_safe(at("remainder %p, %8")) == 8);
  CHECK(shortest_safe(at("and %any, %3")) == 4);
  CHECK(shortest_safe(at("xor %u, %3")) == 32);
  CHECK(shortest_safe(at("shift_left %u, %3")) == 249);
  CHECK(shortest_safe(at("shift_right %u, %3")) == 4);
  CHECK(shortest_safe("%m = max %any, %0 : index\n" + at("min %m, %8")) == 9);
  CHECK(shortest_safe("%b = cast %i : u8\nstore %a, %b, %i") == 256);
  CHECK(shortest_safe(at("bounded %u, %3, %8")) == 32);
}

TEST_CASE("what may be negative, wrap round or fail its own check stays checked") {
  CHECK(shortest_safe("store %a, %minus, %i") == 0);
  CHECK(shortest_safe("store %a, %i, %i") == 0);
  CHECK(shortest_safe(at("subtract %u, %1")) == 0);
  CHECK(shortest_safe(at("remainder %any, %8")) == 0);
  CHECK(shortest_safe(at("divide %8, %u")) == 0);
  CHECK(shortest_safe(at("min %any, %8")) == 0);
  CHECK(shortest_safe(at("bounded %u, %any, %8")) == 0);
  CHECK(shortest_safe("%m = multiply %p, %8 : index\n" + at("remainder %m, %8")) == 0);
  CHECK(shortest_safe("%m = multiply %u, %8 : index\n%b = cast %m : i8\nstore %a, %b, %i") == 0);
}

TEST_CASE("a loop's counter stays within its bounds") {
  const auto loop = [](std::string_view bounds) {
    return shortest_safe(fmt::format("%k = for {} : index {{\nstore %a, %k, %i\n}}", bounds));
  };
  CHECK(loop("%0, %8, %1") == 8);
  CHECK(loop("%u, %8, %3") == 8);
  CHECK(loop("%8, %minus, %minus") == 9);
  CHECK(loop("%0, %8, %any") == 8); // A step that is not positive makes no lap.
  CHECK(loop("%0, %any, %any") == 0);
  CHECK(loop("%0, %any, %1") == 0);
}

TEST_CASE("a condition holds in its block, and its opposite after a jump") {
  const std::string store = "\nstore %a, %u, %i\n";
  const std::string less = "%c = less %u, %8 : bool\n";
  CHECK(shortest_safe(less + "if %c {" + store + "}") == 8);
  CHECK(shortest_safe(less + "if %c {\n} {" + store + "}") == 32);
  CHECK(shortest_safe(less + "if %c {\nbarrier\n}" + store) == 32);
  CHECK(shortest_safe("%c = greater %u, %8 : bool\nif %c {\nreturn\n}" + store) == 9);
  CHECK(shortest_safe("%c = greater %u, %8 : bool\n%d = less %any, %0 : bool\n"
                      "if %d {\nif %c {\nreturn\n}\n}" +
                      store) == 32);
  const auto joined = [](std::string_view op) {
    return shortest_safe(
        fmt::format("%c = greater_equal %any, %0 : bool\n%d = less %any, %8 : bool\n"
                    "%e = {} %c, %d : bool\nif %e {{\nstore %a, %any, %i\n}}",
                    op));
  };
  CHECK(joined("and") == 8);
  CHECK(joined("or") == 0);
}

TEST_CASE("a branch on a dense tensor's length spares the check of that tensor") {
  const auto under = [](std::string_view condition, std::string_view store) {
    return checks_store(fmt::format("%c = {} : bool\nif %c {{\n{}\n}}", condition, store));
  };
  CHECK_FALSE(under("less %p, %n", "store %y, %p, %i"));
  CHECK(under("less %p, %n", "store %z, %p, %i"));
  CHECK(under("less_equal %p, %n", "store %y, %p, %i"));
  CHECK(under("less %any, %n", "store %y, %any, %i"));
  CHECK(under("less %p, %n", "%s = stride %y axis=0 : index\nstore %y, %p, %i"));
  CHECK_FALSE(checks_store("%k = for %p, %n, %8 : index {\nstore %y, %k, %i\n}"));
}

} // namespace
} // namespace kiln::detail
