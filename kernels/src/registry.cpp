// The list of named operations.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/operations.hpp"

namespace kiln {

const Tensor& detail::only_operand(const ops::Operation& operation,
                                   std::span<const Tensor> operands) {
  if (operands.size() != 1) {
    fail(ErrorKind::InvalidArgument, "{} takes 1 operand, not {}", operation.name(),
         operands.size());
  }
  return operands.front();
}

namespace ops {

std::vector<const Operation*> operations() {
  return {&detail::gelu_operation(), &detail::sum_operation()};
}

const Operation& find_operation(std::string_view name) {
  std::string names;
  for (const Operation* operation : operations()) {
    if (operation->name() == name) {
      return *operation;
    }
    names += fmt::format("{}{}", names.empty() ? "" : ", ", operation->name());
  }
  detail::fail(ErrorKind::InvalidArgument, "there is no operation {}; name one of {}",
               detail::quote(name), names);
}

} // namespace ops
} // namespace kiln
