// The library's operations and a user's own by name, for programs that choose one at run time.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <functional>
#include <memory>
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

/// An operation behind one untyped interface.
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
  /// The same for any number of results. `run` throws unless there is one.
  [[nodiscard]] virtual std::vector<Tensor>
  run_all(const Stream& stream, std::span<const Tensor> operands, const Choices& choices) const {
    return {run(stream, operands, choices)};
  }

private:
  friend class detail::LibraryOperation;
  Operation() = default;
};

/// Keeps a user's own operation in the registry for as long as it lives, in front of any earlier
/// one of that name. As a global of a shared library, it serves `kiln --load`.
class KILN_API Registration {
public:
  /// Launches the kernels, and gives their results. The vector size is the one that was asked for,
  /// else the widest that all the operands allow.
  using Launcher = std::function<std::vector<Tensor>(
      const Stream& stream, std::span<const Tensor> operands, int vector_size)>;

  Registration(std::string name, std::string summary, std::size_t operand_count, Launcher launcher);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

private:
  std::unique_ptr<Operation> operation_;
};

/// All of them, in alphabetical order. The library's own live as long as the process.
KILN_API std::vector<const Operation*> operations();

/// Throws if none has that name.
KILN_API const Operation& find_operation(std::string_view name);

} // namespace kiln::ops
