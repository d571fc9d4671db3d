// The library's operations and a user's own by name, for programs that choose one at run time.
#pragma once

#include <kiln/kernels/operation.hpp>

namespace kiln::ops {

/// Keeps a user's own operation in the registry for as long as it lives, in front of any earlier
/// one of that name. As a global of a shared library, it serves `kiln --load`.
class KILN_API Registration {
public:
  explicit Registration(Operation operation);

  /// Launches the kernels, and gives their results. The vector size is the one that was asked for,
  /// else the widest that all the operands allow.
  using Launcher = std::function<std::vector<Tensor>(
      const Stream& stream, std::span<const Tensor> operands, int vector_size)>;
  /// A bare function, which runs at each call. It has no options, no `infer` and no plan, and its
  /// results are copied to any given outputs.
  Registration(std::string name, std::string summary, std::size_t operand_count, Launcher launcher);

  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

private:
  Operation operation_;
};

/// All of them, in alphabetical order. The library's own live as long as the process.
KILN_API std::vector<const Operation*> operations();

/// Throws if none has that name.
KILN_API const Operation& find_operation(std::string_view name);

} // namespace kiln::ops
