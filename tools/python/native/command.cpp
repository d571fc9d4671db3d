// Runs the kiln command within Python, so that it can call a Python function as an operation.
#include "borrower.hpp"

#include <command.hpp>

namespace kiln::python {

void bind_command(nb::module_& module) {
  module.def(
      "_run_command",
      [](std::vector<std::string> words, const std::string& name, std::size_t operands,
         nb::handle function) {
        const auto launch = [function](const Stream& stream, std::span<const Tensor> tensors,
                                       int /*vector_size*/) {
          const WithGil locked;
          std::vector<TensorObject> given;
          std::ranges::transform(tensors, std::back_inserter(given), [&](const Tensor& tensor) {
            return TensorObject{tensor, stream};
          });
          try {
            std::vector<Tensor> results;
            std::ranges::transform(nb::cast<std::vector<TensorObject>>(function(stream, given)),
                                   std::back_inserter(results), &TensorObject::tensor);
            return results;
          } catch (nb::python_error& error) {
            rethrow_in_cpp(error);
          }
        };
        std::optional<ops::Registration> registration;
        if (!function.is_none()) {
          registration.emplace(name, "a Python function", operands, launch);
        }
        std::vector<char*> pointers;
        std::ranges::transform(words, std::back_inserter(pointers),
                               [](std::string& word) { return word.data(); });
        const WithoutGil unlocked;
        return cli::run_command(pointers);
      },
      "words"_a, "name"_a, "operands"_a, "function"_a.none());
}

} // namespace kiln::python
