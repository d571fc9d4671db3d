// Parameters must come first, so every type gets an input and an output, and those that nothing
// used are dropped at the end.
#include "tests/random/writer.hpp"

#include "ir/src/ops/op_table.hpp"

namespace kiln::test {

using ir::Op;
using ir::Space;

Writer::Writer(Dice& dice, const detail::FunctionHeader& header, Dim3 cubes, Watch watch)
    : dice_(dice), watch_(watch), expansion_(std::make_shared<detail::Expansion>(header)),
      builder_(expansion_->builder()), kernel_{.function = {.header = header}, .cubes = cubes} {
  for (int number = 0; number < tensor_dtypes; ++number) {
    const auto dtype = static_cast<StorageType>(number);
    for (int lanes = 1; lanes <= max_lanes; ++lanes) {
      for (const Space space : {Space::In, Space::Out}) {
        tensor_of_[{dtype, lanes, space}] = declare({dtype, lanes, space}, {});
      }
    }
  }
}

std::size_t Writer::declare(ir::Type type, Bytes bytes) {
  parameters_.push_back(builder_.append(Op::Parameter, {}, {.type = type, .attributes = {1}}));
  kernel_.tensors.push_back({.type = type, .bytes = std::move(bytes)});
  return parameters_.size() - 1;
}

Term Writer::scalar_parameter(Scalar argument) {
  kernel_.scalars.push_back(argument);
  const ir::Details details{.type = {.dtype = argument.dtype()}, .attributes = {0}};
  return enter(builder_.append(Op::Parameter, {}, details), Op::Parameter, {});
}

Term Writer::tensor_parameter(ir::Type type, Bytes bytes) {
  const std::size_t tensor = declare(type, std::move(bytes));
  return enter(parameters_[tensor], Op::Parameter, {});
}

void Writer::begin() {
  for (const Term& term : scope_) {
    if (watch_ == Watch::Everything) {
      probe(*term);
    }
  }
}

Term Writer::enter(const ir::Value& value, Op op, const std::vector<Term>& operands) {
  Term term = std::make_shared<Entry>(Entry{.value = value, .op = op});
  for (const Term& operand : operands) {
    operand->is_used = true;
    if (const auto& probed = operand->probe) {
      term->operand_probes.push_back(*probed);
    }
  }
  if (value.type().space != Space::None && detail::info(op).blocks == 0) {
    scope_.push_back(term);
  }
  return term;
}

Term Writer::add(Op op, const std::vector<Term>& operands, ir::Details details) {
  std::vector<ir::Value> values;
  values.reserve(operands.size());
  for (const Term& operand : operands) {
    values.push_back(operand->value);
  }
  Term term = enter(builder_.append(op, values, std::move(details)), op, operands);
  if (watch_ == Watch::Everything && detail::info(op).blocks == 0 && !detail::is_atomic(op)) {
    probe(*term);
  }
  if (detail::is_atomic(op) && op != Op::AtomicStore) {
    scope_.pop_back(); // The old value depends on the schedule.
  }
  return term;
}

Term Writer::constant(Scalar value, StorageType dtype) {
  const auto bits = static_cast<std::int64_t>(value.cast(dtype).bits());
  return add(Op::Constant, {}, {.type = {.dtype = dtype}, .attributes = {bits}});
}

Term Writer::input(ir::Type type) {
  const std::size_t tensor = tensor_of_.at({type.dtype, type.lanes, Space::In});
  Bytes& bytes = kernel_.tensors[tensor].bytes;
  if (bytes.empty()) {
    bytes.resize(input_length * bytes_of(type));
    for (std::size_t at = 0; at < bytes.size(); at += size_of(type.dtype)) {
      dice_.scalar(type.dtype).write(&bytes[at]);
    }
  }
  return std::make_shared<Entry>(Entry{.value = parameters_[tensor], .op = Op::Parameter});
}

std::vector<Term> Writer::visible(const std::function<bool(ir::Type)>& test) const {
  std::vector<Term> found;
  std::ranges::copy_if(scope_, std::back_inserter(found),
                       [&](const Term& term) { return test(type_of(term)); });
  return found;
}

void Writer::block(const Term& owner, int position, const std::function<Term()>& body) {
  const std::size_t first = scope_.size();
  builder_.enter(owner->value, position);
  if (owner->op == Op::For) {
    scope_.push_back(owner);
  }
  const Term result = body();
  close_scope(first);
  if (result) {
    builder_.append(Op::Yield, {result->value});
  }
  builder_.leave(owner->value);
  if (owner->op == Op::Guard) {
    scope_.push_back(owner);
    if (watch_ == Watch::Everything) {
      probe(*owner);
    }
  }
}

void Writer::loop(const Term& owner, int position, const Term& lap,
                  const std::function<void()>& body) {
  loops_.emplace_back(lap->value, kernel_.probes.size());
  block(owner, position, [&] {
    body();
    return nullptr;
  });
  loops_.pop_back();
}

void Writer::probe(Entry& entry) {
  if (entry.probe || entry.value.type().space != Space::Value) {
    return;
  }
  const ir::Builder& b = builder_;
  const ir::Value value = entry.value.type().dtype == index_type
                              ? b.append(Op::Cast, {entry.value}, {.type = {.dtype = i64}})
                              : entry.value;
  const ir::Type type = value.type();
  Probe probe{.op = entry.op,
              .operands = entry.operand_probes,
              .tensor = tensor_of_.at({type.dtype, type.lanes, Space::Out})};
  Bytes& bytes = kernel_.tensors[probe.tensor].bytes;
  const auto row_bytes = static_cast<std::int64_t>(bytes_of(type)) * kernel_.units();
  probe.first_row = std::ssize(bytes) / row_bytes;

  const auto number = [&](std::int64_t n) { return b.constant(Scalar(n, index_type)); };
  const ir::Value unit = b.append(Op::AbsolutePos, {}, {.attributes = {std::int64_t(Axis::All)}});
  ir::Value subscript = b.append(Op::Add, {unit, number(probe.first_row * kernel_.units())});
  std::int64_t rows = 1;
  for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop, rows *= max_laps) {
    const ir::Value lap = b.append(Op::Get, {loop->first});
    subscript = b.append(
        Op::Add, {subscript, b.append(Op::Multiply, {lap, number(rows * kernel_.units())})});
    probe.loops.insert(probe.loops.begin(), loop->second);
  }
  b.append(Op::Store, {parameters_[probe.tensor], subscript, value});
  bytes.resize(bytes.size() + static_cast<std::size_t>(rows * row_bytes));
  entry.probe = kernel_.probes.size();
  kernel_.probes.push_back(std::move(probe));
}

void Writer::close_scope(std::size_t first) {
  for (std::size_t i = first; i < scope_.size(); ++i) {
    const bool is_exception = dice_.one_in(12);
    if (scope_[i]->is_used == is_exception) {
      probe(*scope_[i]);
    }
  }
  scope_.resize(first);
}

RandomKernel Writer::finish() && {
  close_scope(0);
  kernel_.function = expansion_->finish();
  std::vector<RandomTensor> all = std::exchange(kernel_.tensors, {});
  std::vector<std::size_t> new_place;
  detail::Block body;
  for (const detail::ValueId id : kernel_.function.body) {
    if (detail::is_tensor(kernel_.function[id].type)) {
      RandomTensor& tensor = all[new_place.size()];
      new_place.push_back(kernel_.tensors.size());
      if (tensor.bytes.empty()) {
        continue;
      }
      kernel_.tensors.push_back(std::move(tensor));
    }
    body.push_back(id);
  }
  kernel_.function.body = body;
  for (Probe& probe : kernel_.probes) {
    probe.tensor = new_place[probe.tensor];
  }
  return std::move(kernel_);
}

} // namespace kiln::test
