// The library's operations by name, for programs that choose one at run time.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {
class LibraryOperation;
} // namespace kiln::detail

namespace kiln::ops {

/// Overrides of what an operation would choose for itself.
struct Choices {
  /// One that `Operation::strategies` lists, or one of the same form. Empty for the default.
  std::string strategy{};
  /// The vector size of the kernel's loads.
  std::optional<int> vector_size{};
};

/// A library operation behind one untyped interface.
class KILN_API Operation {
public:
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  /// What it computes, in one line.
  [[nodiscard]] virtual std::string_view summary() const = 0;
  [[nodiscard]] virtual std::size_t operand_count() const = 0;
  /// Examples of each strategy, as `Choices` takes them.
  [[nodiscard]] virtual std::vector<std::string> strategies() const = 0;

  /// How it would run, in one line for people. Throws if the operands or the choices do not fit.
  [[nodiscard]] virtual std::string plan(const Target& target, std::span<const Tensor> operands,
                                         const Choices& choices) const = 0;
  /// Queues the operation, and gives its result.
  [[nodiscard]] virtual Tensor run(const Stream& stream, std::span<const Tensor> operands,
                                   const Choices& choices) const = 0;

private:
  friend class detail::LibraryOperation;
  Operation() = default;
};

/// All of them, in alphabetical order. They live as long as the process.
KILN_API std::vector<const Operation*> operations();

/// Throws if none has that name.
KILN_API const Operation& find_operation(std::string_view name);

} // namespace kiln::ops
