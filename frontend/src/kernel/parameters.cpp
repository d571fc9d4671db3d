// Declares a kernel's parameters, and holds each argument against its parameter's kind.
#include "ir/src/fail.hpp"

#include <kiln/frontend/parameters.hpp>
#include <kiln/ir/quote.hpp>

#include <array>

namespace kiln {

void KernelArguments::replace_last_outputs(std::span<Tensor> outputs) {
  if (std::ranges::count(spaces.span(), ir::Space::Out) < std::ssize(outputs)) {
    fail(ErrorKind::InvalidLaunch, "cannot replace {} outputs, since the arguments have fewer",
         outputs.size());
  }
  auto output = outputs.rbegin();
  for (std::size_t i = tensors.size(); output != outputs.rend();) {
    if (spaces.span()[--i] == ir::Space::Out) {
      *output = output->vectorized(tensors.span()[i]->vector_size());
      tensors.data()[i] = &*output++;
    }
  }
}

ir::Value Declarer::tensor(const Tensor& argument, Kind kind, ir::Space space) {
  return append({.dtype = argument.dtype(), .lanes = argument.vector_size(), .space = space},
                argument.rank(), kind);
}

ir::Value Declarer::scalar(Scalar argument, Kind kind) {
  return append({.dtype = argument.dtype()}, 0, kind);
}

ir::Value Declarer::append(ir::Type type, int rank, Kind kind) {
  const std::size_t position = path_.front();
  std::string part;
  for (const std::size_t inner : std::span(path_).subspan(1)) {
    part += fmt::format(".{}", inner);
  }
  const bool is_named = position < names_.size() && !names_[position].empty();
  const std::string name = is_named ? names_[position] + part : "";
  skip();
  if (kind != Kind::Number && kind != kind_of(type.dtype)) {
    constexpr std::array kinds{"bools", "integers", "floats"};
    fail(ErrorKind::InvalidLaunch, at_,
         "argument {} of kernel {} is {}, and its parameter takes {}; pass one of those, or make "
         "the parameter a Number",
         is_named ? quote(name) : std::to_string(position + 1) + part, quote(kernel_),
         name_of(type.dtype), kinds.at(static_cast<std::size_t>(kind)));
  }
  return builder_.append(ir::Op::Parameter, {}, {.type = type, .attributes = {rank}, .name = name},
                         at_);
}

} // namespace kiln
