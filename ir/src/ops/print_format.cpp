// Finds the places of a format's values.
#include "ir/src/ops/print_format.hpp"

#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>

namespace kiln::detail {

std::vector<std::string> split_print_format(const Instruction& print) {
  std::vector<std::string> texts(1);
  for (std::string_view rest = print.name; !rest.empty();) {
    const bool is_brace = rest.starts_with('{') || rest.starts_with('}');
    if (rest.starts_with("{}")) {
      texts.emplace_back();
    } else if (rest.front() != '\0' && (!is_brace || rest.substr(1).starts_with(rest.front()))) {
      texts.back() += rest.front();
    } else {
      fail(
          ErrorKind::InvalidKernel, print.location,
          "the format {} has a lone brace or a zero byte; write {{}} for a value, and {{{{ or }}}} "
          "for a brace",
          quote(print.name));
    }
    rest.remove_prefix(is_brace ? 2 : 1);
  }
  return texts;
}

} // namespace kiln::detail
