// The library's operations and a user's own by name, for programs that choose one at run time.
#pragma once

#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/conv_layout.hpp>
#include <kiln/runtime/stream.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {
struct OperationEntry;
} // namespace kiln::detail

namespace kiln::ops {

/// The fields of `Choices` that only some operations take.
enum class Option : std::uint8_t {
  Axes,
  Keepdims,
  OutDType,
  Eps,
  Bias,
  Activation,
  Tf32,
  Stride,
  Padding,
  PaddingAfter,
  Dilation,
  Groups,
  Layout,
  Residual,
};

/// An operation's options, and overrides of what it would choose for itself.
struct Choices {
  /// One that `Operation::strategies` lists, or one of the same form. Empty for the default.
  std::string strategy{};
  /// The vector size of the kernel's loads.
  std::optional<int> vector_size{};
  /// A negative one counts from the end.
  std::optional<Dims> axes{};
  bool keepdims = false;
  std::optional<StorageType> out_dtype{};
  std::optional<double> eps{};
  std::optional<Tensor> bias{};
  std::optional<Activation> activation{};
  bool tf32 = false;
  /// These are the fields of `ConvOptions`.
  std::optional<Dims> stride{};
  std::optional<Dims> padding{};
  std::optional<Dims> padding_after{};
  std::optional<Dims> dilation{};
  std::optional<std::int64_t> groups{};
  std::optional<ConvLayout> layout{};
  std::optional<Tensor> residual{};
};

/// An operation behind one untyped interface.
class KILN_API Operation {
public:
  explicit Operation(detail::OperationEntry entry);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  [[nodiscard]] std::string_view name() const;
  /// What it computes, in one line.
  [[nodiscard]] std::string_view summary() const;
  [[nodiscard]] std::size_t operand_count() const;
  [[nodiscard]] bool takes(Option option) const;
  /// Examples of each strategy, as `Choices` takes them.
  [[nodiscard]] std::vector<std::string> strategies() const;

  /// How it would run without tuning first, in one line for people. Throws if the operands or the
  /// choices do not fit.
  [[nodiscard]] std::string plan(const Device& device, std::span<const Tensor> operands,
                                 const Choices& choices) const;
  /// Queues the operation, and gives its result.
  [[nodiscard]] Tensor run(const Stream& stream, std::span<const Tensor> operands,
                           const Choices& choices) const;
  /// The same for any number of results. `run` throws unless there is one.
  [[nodiscard]] std::vector<Tensor> run_all(const Stream& stream, std::span<const Tensor> operands,
                                            const Choices& choices) const;
  /// The same into given tensors, one for each result. The library's operations write there
  /// directly. A Registration's results are copied.
  void run_into(const Stream& stream, std::span<const Tensor> operands,
                std::span<const Tensor> outputs, const Choices& choices) const;

private:
  void check(std::span<const Tensor> operands, const Choices& choices) const;

  std::unique_ptr<const detail::OperationEntry> entry_;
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
