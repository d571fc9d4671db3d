// The state behind a Builder: a function under construction, and the blocks that are open.
#pragma once

#include "ir/src/function.hpp"

#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

namespace kiln::detail {

/// How deep blocks can nest. Passes and back ends recurse into them.
inline constexpr std::size_t max_nesting = 256;

/// Values share it, so that one which outlives its expansion gives an error and not a crash.
class Expansion : public std::enable_shared_from_this<Expansion> {
public:
  explicit Expansion(FunctionHeader header);

  ir::Builder builder();

  ir::Value append(Op op, const std::vector<ir::Value>& operands, ir::Details details, Location at);
  void enter(const ir::Value& owner, int block);
  void enter_else(const ir::Value& owner, const ir::Value& condition, Location at);
  void leave(const ir::Value& owner);
  std::size_t position();
  bool is_in_loop() const;
  ir::Value short_circuit(Op op, const ir::Value& left, std::size_t position,
                          const ir::Value& right, Location at);

  /// The instruction behind a value that may be used at `at`.
  const Instruction& definition(const ir::Value& value, Location at) const;
  const FunctionHeader& header() const { return function_.header; }
  /// What has been appended so far.
  const Function& function() const { return function_; }

  void make_strict() { function_.header.strict = true; }
  /// Makes it the next result of a function that is no kernel.
  void add_result(const ir::Value& value, Location at);

  /// Hands over the function. Nothing can be appended afterwards.
  Function finish();
  /// Ends an expansion that failed.
  void abandon() { is_over_ = true; }

private:
  friend class kiln::Attribution;
  friend class InlinedCode;

  struct OpenBlock {
    ValueId owner;
    std::size_t block;
  };

  ValueId resolve(const ir::Value& value, Location at) const;
  Block& current_block();
  void check_placement(const Instruction& instruction);
  [[noreturn]] void report_unfinished_block() const;

  Function function_;
  std::vector<OpenBlock> open_;
  /// By instruction: whether the current block may use its result.
  std::vector<bool> is_visible_;
  /// What an else-if took into its branch, for the advice when one is used after it.
  std::unordered_set<ValueId> moved_;
  /// If it has a file, the line that every new instruction gets.
  Location attributed_to_;
  /// The names that the kernel has taken as suffixes.
  std::vector<std::string> callees_;
  bool is_in_named_call_ = false;
  bool is_over_ = false;
};

/// While it lives, a user's function is appended to a kernel. The kernel takes on its strictness,
/// and its name as a suffix, unless it is called by another that has a name.
///
/// It behaves as in a checked kernel, even in an unchecked one. There, its subscripts and divisors
/// are marked `checked`. No pass widens such a kernel's indices, so if the function makes one, all
/// are lowered to 64 bits.
class InlinedCode {
public:
  InlinedCode(const ir::Builder& builder, const std::string& name, bool is_strict);
  InlinedCode(const InlinedCode&) = delete;
  InlinedCode& operator=(const InlinedCode&) = delete;
  ~InlinedCode();

private:
  std::shared_ptr<Expansion> expansion_;
  std::size_t first_;
  bool was_in_named_call_;
};

} // namespace kiln::detail
