// The parser: what it reads, and what it says about what it does not.
#include "ir/src/function/expansion.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// As the printer writes it, with every form that an instruction can take.
constexpr std::string_view printed = R"(kir 1
kernel "a \"b\"\x0a*/ größe" target=sm_90a cube=32x2x1 index=i64 cluster=2x1x1 strict checked overlapping {
  %0 = parameter "y" rank=2 : out<i32>
  %1 = parameter rank=0 : index
  %2 = shared "tile" len=8 offset=32 : shared<f16x4>
  %3 = remote %2, %1 : cluster<f16x4>
  %4 = constant -3 : i32
  %5 = constant 0x3fb999999999999a : f64 // 0.1
  %6 = join %1, %1, %1 : indexx3
  %7 = for %4, %4, %4 unroll=2 : i32 {
    %8 = equal %7, %4 : bool
    %9 = guard %8, %4 : i32 {
      %10 = load %0, %7 cache=streaming : i32
      yield %10
    }
    if %8 {
    } {
      %11 = atomic_add %0, %1, %9 order=acquire scope=cube : i32
      break
    }
  }
  ptx "nanosleep.u32 %0;" %4
  ptx "wgmma.fence.sync.aligned;" needs=90 portable=yes specific=yes {
    barrier
  }
  barrier
  %12 = constant true : bool
  print "{} // {}" %5, %12
}
)";

std::string reprint(std::string_view text) { return print(parse(text, "folder/k.kir")); }

std::string with_each_replaced(std::string_view text, std::string_view part, std::string_view by) {
  std::string result(text);
  for (auto at = result.find(part); at != std::string::npos;
       at = result.find(part, at + by.size())) {
    result.replace(at, part.size(), by);
  }
  return result;
}

/// A kernel whose body starts on line 5, after a tensor %y and an i32 %a.
std::string kernel_with(std::string_view body) {
  return fmt::format("kir 1\nkernel \"k\" {{\n%y = parameter rank=1 : out<i32>\n"
                     "%a = parameter rank=0 : i32\n{}\n}}\n",
                     body);
}

std::string complaint(std::string_view text) {
  try {
    parse(text, "folder/k.kir");
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void check_complaint(std::string_view text, std::string_view start) {
  CHECK(complaint(text).substr(0, start.size() + 13) == fmt::format("folder/k.kir:{}", start));
}

std::uint64_t constant_bits(std::string_view number, std::string_view dtype) {
  const Function function = parse(kernel_with(fmt::format("constant {} : {}", number, dtype)), "k");
  return constant_value(function[function.body.back()]).bits();
}

TEST_CASE("printed text parses to itself") { CHECK(reprint(printed) == printed); }

TEST_CASE("the way in which an editor saves the text changes nothing") {
  CHECK(reprint(with_each_replaced(printed, "\n", "\r\n")) == printed);
  CHECK(reprint(with_each_replaced(printed, "\n", "\r")) == printed);
  CHECK(reprint(with_each_replaced(printed, "  ", "\t")) == printed);
  CHECK(reprint(with_each_replaced(printed, "\n", " // { \"größe\n\n")) == printed);
  CHECK(reprint(with_each_replaced(printed, " {\n", "\n{\n")) == printed);
  CHECK(reprint(fmt::format("\xef\xbb\xbf{}", printed)) == printed);
  CHECK(reprint(printed.substr(0, printed.size() - 1)) == printed);
}

TEST_CASE("text by hand may name its values, and leave out the header's fields") {
  CHECK(reprint(R"(kir 1
    kernel "tab\there" {
      %flag = parameter rank = 0 : bool
      if %flag { %half = constant 0.5 : f32 } { %half = constant +5e-1 : f16 }
      fence scope=device
    })") == R"(kir 1
kernel "tab\x09here" target=sm_90a cube=256x1x1 index=i32 {
  %0 = parameter rank=0 : bool
  if %0 {
    %1 = constant 0x3f000000 : f32 // 0.5
  } {
    %2 = constant 0x3800 : f16 // 0.5
  }
  fence
}
)");
}

TEST_CASE("constants keep their exact bits") {
  CHECK(constant_bits("0.1", "f64") == 0x3fb999999999999a);
  CHECK(constant_bits("16777217", "f64") == 0x4170000010000000);
  CHECK(constant_bits("-0", "f32") == 0x80000000);
  CHECK(constant_bits("-inf", "bf16") == 0xff80);
  CHECK(constant_bits("448", "e4m3") == 0x7e);
  CHECK(constant_bits("0x7f800123", "f32") == 0x7f800123);
  CHECK(constant_bits("0xff", "i8") == ~std::uint64_t{0});
  CHECK(constant_bits("-9223372036854775808", "i64") == std::uint64_t{1} << 63);
  CHECK(constant_bits("18446744073709551615", "u64") == ~std::uint64_t{0});
}

TEST_CASE("an instruction's location is its line in the file") {
  const Function function =
      parse(with_each_replaced(kernel_with("\n\nbarrier"), "\n", "\r\n"), "k");
  CHECK(to_string(function[function.body.back()].location) == "k:7");
}

TEST_CASE("an error shows its line with a caret, after tabs and any characters") {
  CHECK(complaint(kernel_with("\tprint \"größe {}\" %nothing")) ==
        "folder/k.kir:5:19: %nothing is not defined before this line\n"
        "        print \"gr??e {}\" %nothing\n"
        "                         ^~~~~~~~");
  const Location at = test::check_error(ErrorKind::InvalidKernel, "no operation",
                                        [] { parse(kernel_with("wait"), "k.kir"); });
  CHECK(to_string(at) == "k.kir:5");
}

TEST_CASE("each mistake in an instruction is named at its place") {
  for (const auto& [body, start] : std::initializer_list<std::pair<const char*, const char*>>{
           {"%b = mul %a, %a : i32", "5:6: there is no operation 'mul'; did you mean 'multiply'?"},
           {"%b = add %a, %a", "5:16: expected ':' and the result's type"},
           {"add %a, %a", "5:1: this add gives i32, but its text says no type"},
           {"%b = add %a, %a : f32", "5:19: this add gives i32, but its text says f32"},
           {"%b = store %y, %a, %a : i32", "5:25: this store gives nothing"},
           {"%b = add %a : i32", "5:6: the operand count of add is 2, not 1"},
           {"%b = add %a %a : i32", "5:13: expected ',' between operands"},
           {"%b = add %a, 1 : i32", "5:14: expected an operand, such as %7; a number needs"},
           {"%b = add %a, %y : i32", "5:6: cannot add i32 and out<i32>"},
           {"%a = add %a, %a : i32", "5:1: %a is already defined on line 4"},
           {"%b = add %b, %b : i32", "5:10: %b is not defined"},
           {"%b = cast %a : float", "5:16: \"float\" is not a dtype"},
           {"%b = splat %a : i32x17", "5:17: a vector has 1 to 16 lanes, not 17"},
           {"%b = var %a : box<i32>", "5:15: a place is one of in, out, var"},
           {"%b = unit_pos : index", "5:6: unit_pos needs axis=x|y|z|all"},
           {"%b = unit_pos axis=w : index", "5:20: axis is one of x, y, z, all"},
           {"%b = unit_pos axis=x axis=y : index", "5:22: axis is given twice"},
           {"fence order=acquire", "5:7: fence has no attribute 'order'; it takes scope"},
           {"%b = constant 128 : i8", "5:15: 128 is out of range for i8"},
           {"%b = constant 1.5 : i32", "5:15: \"1.5\" is not a value of i32"},
           {"%b = constant 0x10000 : f16", "5:15: \"0x10000\" is not a value of f16"},
           {"%b = constant 1,5 : f32", "5:16: expected ':'"},
           {"%b = not %a : i32 barrier", "5:19: expected the end of the line"},
           {"barrier;", "5:8: unexpected ';'"},
           {"barrier\xc2\xa0", "5:8: unexpected character U+00A0"},
           {"print \"open", "5:7: this string has no closing quote"},
           {R"(print "\q")", "5:8: unknown escape"},
           {"barrier {}", "5:9: barrier takes no further block"},
           {"for %a, %a, %a : i32\nbarrier", "5:21: expected '{' and the block of this for"},
           {"%i = for %a, %a, %a : i32 {}\nstore %y, %i, %a", "6:11: %i of line 5 is used outside"},
           {"while {\n}", "6:1: this while needs bool from its block"},
           {"barrier\n  break", "6:3: this break has no loop to leave"},
           {"barrier\n%b = parameter rank=0 : i32", "6:6: parameters come first"},
           {"parameter rank=9 : in<i32>", "5:1: a rank is from 0 to 8, not 9"},
           {"parameter rank=-1 : in<i32>", "5:1: a rank is from 0 to 8, not -1"},
           {"}", "6:1: a file holds one kernel"},
       }) {
    check_complaint(kernel_with(body), start);
  }
}

TEST_CASE("each mistake in a header is named at its place") {
  check_complaint("", "1:1: expected 'kir 1', with which a .kir file starts, but the text ends");
  check_complaint("\n\nkernel \"k\" {}", "3:1: expected 'kir 1'");
  check_complaint("\xff\xfek", "1:1: this is not UTF-8 text");
  check_complaint("kir 2\n$", "1:5: this is version 2 of the format");
  for (const auto& [header, start] : std::initializer_list<std::pair<const char*, const char*>>{
           {"k {}", "2:8: expected the kernel's name"},
           {"\"k\" fast {}", "2:12: a kernel has no field 'fast'"},
           {"\"k\" cube=2 cube=2 {}", "2:19: cube is given twice"},
           {"\"k\" cube=0 {}", "2:17: expected one to three extents"},
           {"\"k\" cube=64x64 {}", "2:17: a cube of sm_90a has at most 1024 units"},
           {"\"k\" cluster=64 {}", "2:20: a cluster of sm_90a has at most"},
           {"\"k\" cluster=2 target=sm_80 {}", "2:20: sm_80"},
           {"\"k\" index=u8 {}", "2:18: an index is lowered to i32 or i64"},
           {"\"k\" target=sm_52 {}", "2:19: \"sm_52\" is not an architecture"},
           {"\"k\" {\nbarrier\n", "2:12: this block has no closing '}'"},
       }) {
    check_complaint(fmt::format("kir 1\nkernel {}", header), start);
  }
}

TEST_CASE("text is taken up to the limits of nesting and size, and refused past them") {
  const auto nested = [](std::size_t depth) {
    return kernel_with(
        with_each_replaced(std::string(depth, '.'), ".", "for %a, %a, %a : i32 {\n") +
        std::string(depth, '}'));
  };
  CHECK(complaint(nested(max_nesting)) == "no error");
  check_complaint(nested(100000), "261:22: branches and loops nest at most 256 deep");

  std::string padded = kernel_with("");
  padded.resize(max_text_bytes, ' ');
  CHECK(complaint(padded) == "no error");
  CHECK(test::contains(complaint(padded + ' '), "larger than 16 MiB"));
  CHECK(complaint(kernel_with(std::string(1000000, 'x'))).size() < 400);
}

} // namespace
} // namespace kiln::detail
