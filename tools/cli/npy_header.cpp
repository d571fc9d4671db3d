// Reads and writes {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
#include "npy_header.hpp"

#include "fail.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>
#include <set>

namespace kiln::cli {
namespace {

struct TypeCode {
  std::string_view code;
  StorageType dtype;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"b1", boolean},
    {"i1", i8},
    {"i2", i16},
    {"i4", i32},
    {"i8", i64},
    {"u1", u8},
    {"u2", u16},
    {"u4", u32},
    {"u8", u64},
    {"f2", f16},
    {"f4", f32},
    {"f8", f64},
});

std::string_view refusal_for(char kind) {
  switch (kind) {
  case 'O': return "pickled Python objects; save an array of numbers";
  case 'c': return "complex numbers; save the real and imaginary parts separately";
  case 'S':
  case 'U': return "strings; save an array of numbers";
  case 'M':
  case 'm': return "datetimes or time spans; save them with astype('int64')";
  case 'V': return "raw bytes; if they are bf16, save them as float32 and pass --dtype bf16";
  default: return "values that Kiln lacks; save bools, integers or floats of up to 64 bits";
  }
}

void take_descr(llvm::StringRef descr, NpyHeader& header) {
  const std::string_view code = descr.ltrim("<>|=");
  const auto* known = std::ranges::find(type_codes, code, &TypeCode::code);
  if (known == type_codes.end()) {
    fail("its dtype {} holds {}", std::string_view(descr),
         refusal_for(code.empty() ? ' ' : code[0]));
  }
  header.dtype = known->dtype;
  header.is_big_endian = descr.starts_with(">");
}

class Parser {
public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<llvm::StringRef> missing{"descr", "fortran_order", "shape"};
    sequence("{", "}", [&] {
      const llvm::StringRef key = string();
      require(missing.erase(key) == 1, "descr, fortran_order or shape, once each");
      expect(":");
      value(key, header);
    });
    if (!missing.empty()) {
      fail("its header lacks {}; save it again with numpy.save", missing.begin()->str());
    }
    require(rest_.ltrim().empty(), "the end");
    return header;
  }

private:
  void value(llvm::StringRef key, NpyHeader& header) {
    if (key == "shape") {
      sequence("(", ")", [&] { header.shape.push_back(extent()); });
    } else if (key == "fortran_order") {
      header.is_column_major = accept("True");
      require(header.is_column_major || accept("False"), "True or False");
    } else if (accept("[")) {
      fail("it holds records; save one field, as in numpy.save(path, array['name'])");
    } else {
      take_descr(string(), header);
    }
  }

  /// Python allows a comma after the last item.
  void sequence(llvm::StringRef open, llvm::StringRef close, llvm::function_ref<void()> item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) {
        return expect(close);
      }
    }
  }

  std::int64_t extent() {
    rest_ = rest_.ltrim();
    std::int64_t number = 0;
    require(!rest_.starts_with("-") && !rest_.consumeInteger(10, number),
            "an extent from 0 to 2^63 - 1");
    accept("L"); // Python 2's long integers.
    return number;
  }

  llvm::StringRef string() {
    accept("u"); // Python 2's Unicode strings.
    const bool is_single = accept("'");
    require(is_single || accept("\""), "a string");
    const char quote = is_single ? '\'' : '"';
    const llvm::StringRef text =
        rest_.take_while([&](char c) { return c != quote && llvm::isPrint(c); });
    rest_ = rest_.drop_front(text.size());
    require(rest_.consume_front({&quote, 1}), "a closing quote");
    return text;
  }

  bool accept(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  void expect(llvm::StringRef token) { require(accept(token), "'" + token.str() + "'"); }

  void require(bool condition, std::string_view wanted) const {
    if (!condition) {
      fail("its header is malformed: expected {} at character {}; save it again with numpy.save",
           wanted, text_.size() - rest_.size());
    }
  }

  llvm::StringRef text_;
  llvm::StringRef rest_;
};

} // namespace

NpyHeader parse_npy_header(std::string_view text) { return Parser(text).parse(); }

std::string format_npy_header(StorageType dtype, const Dims& shape) {
  const auto* known = std::ranges::find(type_codes, dtype, &TypeCode::dtype);
  if (known == type_codes.end()) {
    fail("a .npy file cannot hold {}; convert it to f32", name_of(dtype));
  }
  const std::string bracketed = to_string(shape);
  return fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                     size_of(dtype) == 1 ? '|' : '<', known->code,
                     bracketed.substr(1, bracketed.size() - 2), shape.size() == 1 ? "," : "");
}

} // namespace kiln::cli
