// The state behind a Builder: a function under construction, and the blocks that are open.
#pragma once

#include "ir/src/function.hpp"

#include <memory>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

namespace kiln::detail {

/// How deep blocks can nest. Passes and back ends recurse into them.
inline constexpr std::size_t max_nesting = 256;

/// Appends what must come before control leaves a block.
class BlockWatcher {
public:
  /// Control is about to leave every open block that lies within `depth` others or more.
  virtual void before_exit(std::size_t depth) = 0;
  /// A `break`, a `continue` or a `return` is about to be appended.
  virtual void before_jump(Op jump) = 0;

protected:
  ~BlockWatcher() = default;
};

/// The units that run some code: `count` teams of `size` neighbours, from the unit `first`.
struct UnitGroups {
  int first = 0;
  int size = 0;
  int count = 1;

  friend auto operator<=>(const UnitGroups&, const UnitGroups&) = default;
};

/// Values share it, so that one which outlives its expansion gives an error and not a crash.
class Expansion : public std::enable_shared_from_this<Expansion> {
public:
  struct OpenBlock {
    ValueId owner;
    std::size_t block;
  };

  explicit Expansion(FunctionHeader header);

  static Expansion& of(const ir::Builder& builder) { return *builder.expansion_; }
  static ValueId id_of(const ir::Value& value) { return value.id_; }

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

  /// The id that the next instruction will get. Ids grow in the order of appending.
  ValueId next_id() const { return static_cast<ValueId>(function_.instructions.size()); }
  /// The outermost is first.
  std::span<const OpenBlock> open_blocks() const { return open_; }

  /// These three let a caller rearrange what has been appended. Only the verifier checks that.
  Function& function() { return function_; }
  Block& current_block();
  /// Adds an instruction that is in no block yet.
  ValueId add_detached(Instruction instruction);

  /// Null, or it outlives the expansion's last instruction.
  BlockWatcher* watcher = nullptr;

  /// The teams that run the current block.
  UnitGroups teams() const;

  void make_strict() { function_.header.strict = true; }
  /// Makes it the next result of a function that is no kernel.
  void add_result(const ir::Value& value, Location at);

  /// Hands over the function. Nothing can be appended afterwards.
  Function finish();
  /// Ends an expansion that failed.
  void abandon() {
    is_over_ = true;
    watcher = nullptr;
  }

private:
  friend class kiln::Attribution;
  friend class InlinedCode;
  friend class TeamScope;

  ValueId resolve(const ir::Value& value, Location at) const;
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
  /// With none, the whole cube is one team.
  std::optional<UnitGroups> teams_;
  bool is_in_named_call_ = false;
  bool is_over_ = false;
};

/// While it lives, these teams run what is appended.
class TeamScope {
public:
  TeamScope(const ir::Builder& builder, UnitGroups teams)
      : expansion_(Expansion::of(builder)), outer_(std::exchange(expansion_.teams_, teams)) {}
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;
  ~TeamScope() { expansion_.teams_ = outer_; }

private:
  Expansion& expansion_;
  std::optional<UnitGroups> outer_;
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
