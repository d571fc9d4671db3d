// Reachability in a graph of the kernel's data and control dependences.
#include "runtime/src/backends/sim/observers.hpp"

#include "ir/src/ops/op_table.hpp"

#include <llvm/ADT/SmallVector.h>

#include <map>

namespace kiln::detail::sim {
namespace {

using DependenceNode = std::size_t;
/// For each node, its neighbours in one direction.
using DependenceEdges = std::vector<llvm::SmallVector<DependenceNode, 4>>;

/// The array of an access. Tensors that may overlap count as one, named by the first parameter.
ValueId memory_of(const Code& code, ValueId access) {
  const ValueId array = code.array_of(access);
  const bool may_overlap = code.function.header.overlapping && is_tensor(code[array].type);
  return may_overlap ? code.function.body.front() : array;
}

std::vector<bool> reach(const DependenceEdges& edges, std::vector<DependenceNode> pending) {
  std::vector<bool> is_reached(edges.size());
  while (!pending.empty()) {
    const DependenceNode node = pending.back();
    pending.pop_back();
    if (!is_reached[node]) {
      is_reached[node] = true;
      pending.insert(pending.end(), edges[node].begin(), edges[node].end());
    }
  }
  return is_reached;
}

/// A variable or an array is one node, which depends on all that is ever written to it.
class Dependences {
public:
  explicit Dependences(const Code& code)
      : code_(code), sources_(2 * code.slots.size()), users_(sources_.size()), exits_(add_node()) {
    add_block(code.function.body, add_node(), ValueId{});
  }

  /// Adds those atomics that steer any of the plain accesses, and the accesses that they steer.
  void match(std::span<const ValueId> atomics, std::span<const ValueId> plain,
             std::vector<ValueId>& found) const {
    std::vector<DependenceNode> results(atomics.size());
    std::ranges::transform(atomics, results.begin(), index_of);
    std::vector<DependenceNode> courses(plain.size());
    std::ranges::transform(plain, courses.begin(), [&](ValueId id) { return course_of(id); });
    const std::vector<bool> steers = reach(sources_, std::move(courses));
    const std::vector<bool> is_steered = reach(users_, std::move(results));
    std::ranges::copy_if(atomics, std::back_inserter(found),
                         [&](ValueId id) { return steers[index_of(id)]; });
    std::ranges::copy_if(plain, std::back_inserter(found),
                         [&](ValueId id) { return is_steered[course_of(id)]; });
  }

private:
  /// Whether an access is reached and where it points, or whether an instruction's blocks run.
  /// The node `index_of(id)` is the instruction's result.
  [[nodiscard]] DependenceNode course_of(ValueId id) const {
    return code_.slots.size() + index_of(id);
  }
  /// A declaration has no course, so its contents take that node.
  [[nodiscard]] DependenceNode contents_of(ValueId access) const {
    return course_of(memory_of(code_, access));
  }

  DependenceNode add_node() {
    sources_.emplace_back();
    users_.emplace_back();
    return sources_.size() - 1;
  }

  void depend(DependenceNode user, DependenceNode source) {
    sources_[user].push_back(source);
    users_[source].push_back(user);
  }

  void depend(DependenceNode user, std::span<const ValueId> values) {
    for (const ValueId value : values) {
      depend(user, index_of(value));
    }
  }

  /// All that follows in the text depends on the node that this gives.
  DependenceNode add_exit() {
    const DependenceNode exit = add_node();
    depend(exit, std::exchange(exits_, exit));
    return exit;
  }

  void add_block(const Block& block, DependenceNode control, ValueId owner) {
    for (const ValueId id : block) {
      const Instruction& instruction = code_.function[id];
      const bool has_course = is_access(instruction.op) || !instruction.blocks.empty();
      const DependenceNode node = has_course ? course_of(id) : index_of(id);
      depend(node, control);
      depend(node, exits_);
      if (is_access(instruction.op)) {
        add_access(id, instruction.operands);
        continue;
      }
      depend(node, instruction.operands);
      switch (instruction.op) {
      case Op::Set: depend(index_of(instruction.operands[0]), node); break;
      case Op::Continue: depend(course_of(loops_.back()), node); break;
      case Op::Break:
      case Op::Return: depend(add_exit(), node); break;
      case Op::Yield:
        depend(code_.function[owner].op == Op::While ? add_exit() : index_of(owner), node);
        break;
      default:
        if (has_course) {
          add_nested(id, instruction);
        }
      }
    }
  }

  void add_access(ValueId id, std::span<const ValueId> operands) {
    depend(course_of(id), operands.first(2));
    depend(index_of(id), course_of(id));
    depend(index_of(id), contents_of(id));
    if (is_write(touch_of(code_.function[id].op))) {
      depend(contents_of(id), course_of(id));
      depend(contents_of(id), operands.subspan(2));
    }
  }

  void add_nested(ValueId id, const Instruction& owner) {
    depend(index_of(id), course_of(id));
    const auto add_blocks = [&] {
      for (const Block& block : owner.blocks) {
        add_block(block, course_of(id), id);
      }
    };
    if (!is_loop(owner.op)) {
      return add_blocks();
    }
    const DependenceNode head = add_exit();
    loops_.push_back(id);
    add_blocks();
    loops_.pop_back();
    depend(head, exits_); // A lap follows the exits of the lap before.
  }

  const Code& code_;
  DependenceEdges sources_;
  DependenceEdges users_;
  /// What the loops so far have waited for, and what has decided their `break`s and any `return`.
  DependenceNode exits_;
  std::vector<ValueId> loops_;
};

} // namespace

std::vector<ValueId> find_observers(const Code& code) {
  struct Accesses {
    std::vector<ValueId> atomics;
    std::vector<ValueId> plain;
  };
  std::map<ValueId, Accesses> by_memory;
  for (const Step& step : code.steps) {
    if (step.action == Action::Access) {
      Accesses& accesses = by_memory[memory_of(code, step.id)];
      if (!is_atomic(code.function[step.id].op)) {
        accesses.plain.push_back(step.id);
      } else if (code[step.id].is_used) {
        accesses.atomics.push_back(step.id);
      }
    }
  }
  std::erase_if(by_memory, [](const auto& entry) {
    return entry.second.atomics.empty() || entry.second.plain.empty();
  });
  std::vector<ValueId> observers;
  if (!by_memory.empty()) {
    const Dependences dependences(code);
    for (const auto& [memory, accesses] : by_memory) {
      dependences.match(accesses.atomics, accesses.plain, observers);
    }
  }
  return observers;
}

} // namespace kiln::detail::sim
