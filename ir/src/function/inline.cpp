// A function of scalars takes vectors in one of two ways. Straight-line arithmetic is copied once,
// on whole vectors, which keeps packed instructions. Anything else is copied for each lane.
#include "ir/src/function/inline.hpp"

#include "ir/src/ops/op_table.hpp"

#include <optional>

namespace kiln::detail {
namespace {

ir::Value with_lanes(const ir::Value& value, int lanes) {
  return value.type().lanes == lanes
             ? value
             : value.builder().append(Op::Splat, {value}, {.type = {.lanes = lanes}},
                                      value.location());
}

/// Whether it has scalars only, and does the same to each lane if it is given vectors instead.
bool takes_vectors(const Function& function, ValueId id) {
  const Instruction& instruction = function[id];
  switch (instruction.op) {
  case Op::FastDivide: return false;
  case Op::Parameter:
  case Op::Constant:
  case Op::Var:
  case Op::Get:
  case Op::Set:
  case Op::Extract:
  case Op::Reinterpret: return instruction.type.lanes == 1;
  default: return is_elementwise(instruction.op) && instruction.type.lanes == 1;
  }
}

class Inliner {
public:
  /// Each scalar of the callee stands for `width` lanes.
  Inliner(const ir::Builder& builder, const Function& callee, int width)
      : builder_(builder), callee_(callee), width_(width), copies_(callee.instructions.size()) {}

  std::vector<ir::Value> call(std::span<const ir::Value> operands) && {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const ValueId parameter = callee_.body[i];
      copies_[index_of(parameter)] =
          width_ > 1 ? operands[i] : with_lanes(operands[i], callee_[parameter].type.lanes);
    }
    copy_block(std::span(callee_.body).subspan(operands.size()));
    std::vector<ir::Value> results = copies_of(callee_.results);
    for (ir::Value& result : results) {
      result = width_ > 1 ? with_lanes(result, width_) : result;
    }
    return results;
  }

private:
  [[nodiscard]] std::vector<ir::Value> copies_of(llvm::ArrayRef<ValueId> originals) const {
    std::vector<ir::Value> values;
    for (const ValueId id : originals) {
      values.push_back(*copies_[index_of(id)]); // NOLINT(bugprone-unchecked-optional-access)
    }
    return values;
  }

  void copy_block(std::span<const ValueId> block) {
    for (const ValueId id : block) {
      const Instruction& original = callee_[id];
      const ir::Value& value = copies_[index_of(id)].emplace(copy(original));
      for (int i = 0; i < std::ssize(original.blocks); ++i) {
        builder_.enter(value, i);
        copy_block(original.blocks[i]);
        builder_.leave(value);
      }
    }
  }

  [[nodiscard]] ir::Value copy(const Instruction& original) const {
    std::vector<ir::Value> operands = copies_of(original.operands);
    if (width_ > 1 && (original.op == Op::Extract || original.op == Op::Splat)) {
      return operands.front();
    }
    if (width_ > 1 && (original.op == Op::Var || original.op == Op::Set)) {
      operands.back() = with_lanes(operands.back(), width_);
    }
    return builder_.append(original.op, operands,
                           {.type = original.type,
                            .attributes = {original.attributes.begin(), original.attributes.end()},
                            .name = original.name},
                           original.location);
  }

  const ir::Builder& builder_;
  const Function& callee_;
  int width_;
  /// By `index_of`.
  std::vector<std::optional<ir::Value>> copies_;
};

} // namespace

std::vector<ir::Value> inline_function(const ir::Builder& builder, const Function& callee,
                                       std::span<const ir::Value> operands, int lanes) {
  if (callee[callee.results.front()].type.lanes == lanes) {
    return Inliner(builder, callee, 1).call(operands);
  }
  if (std::ranges::all_of(callee.body, [&](ValueId id) { return takes_vectors(callee, id); })) {
    return Inliner(builder, callee, lanes).call(operands);
  }
  std::vector<std::vector<ir::Value>> parts(callee.results.size());
  for (int lane = 0; lane < lanes; ++lane) {
    std::vector<ir::Value> scalars;
    for (const ir::Value& x : operands) {
      scalars.push_back(x.type().lanes == 1 ? x
                                            : builder.append(Op::Extract, {x},
                                                             {.attributes = {lane}}, x.location()));
    }
    for (std::size_t i = 0; const ir::Value& part : Inliner(builder, callee, 1).call(scalars)) {
      parts[i++].push_back(part);
    }
  }
  std::vector<ir::Value> results;
  results.reserve(parts.size());
  for (const std::vector<ir::Value>& each : parts) {
    results.push_back(builder.append(Op::Join, each, each.front().location()));
  }
  return results;
}

} // namespace kiln::detail
