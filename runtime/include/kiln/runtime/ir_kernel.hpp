// A kernel that comes as `.kir` text, and not as a C++ function.
#pragma once

#include <kiln/ir/op.hpp>
#include <kiln/ir/scalar.hpp>
#include <kiln/runtime/stream.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kiln {

/// The text fixes the parameters' types and the sizes of a cube and a cluster. The rest follows
/// each launch: the device's target replaces the text's, and indices are 64 bits wide, and
/// arguments may overlap, if either the text or the launch says so.
///
/// An IrKernel never changes, and its copies share its compiled variants. It is thread-safe.
class KILN_API IrKernel {
public:
  struct Parameter {
    /// The parameter's label, which may be empty.
    std::string name;
    /// The space is `In` or `Out` for a tensor, and `Value` for a scalar.
    ir::Type type;
  };
  /// A tensor gets its parameter's vector size. A scalar gets its dtype, as a literal would.
  using Argument = std::variant<Tensor, Scalar>;

  /// The longest text that `parse` takes.
  static constexpr std::size_t max_text_bytes = std::size_t{16} << 20;

  /// Checks all that the Builder checks. Errors and faults name `file` and a line of the text.
  static IrKernel parse(std::string_view text, std::string_view file = "kernel.kir");
  /// The passes that `transformed` takes.
  static std::vector<std::string> pass_names();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// The one that the text names.
  [[nodiscard]] const Target& target() const;
  /// The units of each cube.
  [[nodiscard]] Dim3 cube_dim() const;
  /// The cubes of each cluster.
  [[nodiscard]] Dim3 cluster_dim() const;
  /// As Kiln prints it: with numbered values, and no comments of the author's.
  [[nodiscard]] std::string text() const;

  /// The kernel after one pass. A launch runs the passes that it needs by itself.
  [[nodiscard]] IrKernel transformed(std::string_view pass) const;

  /// Queues the kernel, with one argument for each parameter.
  void launch(const Stream& stream, Dim3 cubes, const std::vector<Argument>& arguments,
              Location at = Location::current()) const;
  /// Makes ready the variant that the text describes, and launches nothing.
  CompiledKernel compile(const Device& device) const;

private:
  class State;
  explicit IrKernel(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

} // namespace kiln
