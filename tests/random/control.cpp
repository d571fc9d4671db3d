// The control flow of a random kernel. Units part only where no barrier or shuffle can follow.
#include "tests/random/statements.hpp"

namespace kiln::test {
namespace {

using ir::Op;
using ir::Space;

constexpr int max_depth = 3;
constexpr int max_loops = 2;

} // namespace

void Statements::write_kernel() {
  writer_.begin();
  write_block({}, 14);
  write_block({.is_uniform = false, .may_return = true}, 4);
}

void Statements::write_block(const Rules& rules, int statements) {
  for (int i = 0; i < statements; ++i) {
    write_statement(rules);
  }
}

void Statements::write_statement(const Rules& rules) {
  const bool may_nest = rules.depth < max_depth;
  switch (dice_.below(24)) {
  case 0:
  case 1: return may_nest ? write_branch(rules) : use_variable();
  case 2:
  case 3: return may_nest && rules.loops < max_loops ? write_loop(rules) : write_jump(rules);
  case 4: return write_guard();
  case 5: return write_jump(rules);
  case 6:
  case 7:
  case 8: return use_variable();
  case 9: return use_local_array();
  case 10:
  case 11: return rules.is_uniform ? fill_shared_array(rules) : read_shared_array();
  case 12: return rules.is_uniform && rules.depth == 0 ? read_other_cube() : read_shared_array();
  case 13: return rules.is_uniform ? use_plane() : use_local_array();
  case 14: return accumulate(dice_.pick(accumulators_));
  default: expressions_.operation(); expressions_.operation();
  }
}

void Statements::write_branch(Rules rules) {
  ++rules.depth;
  rules.is_uniform = rules.is_uniform && dice_.one_in(2);
  const Term condition =
      rules.is_uniform ? expressions_.cast(uniform_number(3), boolean) : expressions_.condition();
  const Term branch = writer_.add(Op::If, {condition});
  for (const int block : {0, 1}) {
    writer_.block(branch, block, [&] {
      write_block(rules, dice_.below(3) + 1 - block);
      return nullptr;
    });
  }
}

void Statements::write_guard() {
  const ir::Type type = expressions_.some_type();
  const Term guard = writer_.add(Op::Guard, {expressions_.condition(), expressions_.value(type)});
  writer_.block(guard, 0, [&] {
    expressions_.operation();
    return expressions_.value(type);
  });
}

void Statements::write_loop(Rules rules) {
  ++rules.depth;
  ++rules.loops;
  rules.is_uniform = rules.is_loop_uniform = rules.is_uniform && dice_.one_in(2);
  const Term laps = expressions_.cast(rules.is_uniform ? uniform_number(max_laps + 1)
                                                       : expressions_.subscript(max_laps + 1),
                                      index_type);
  const Term lap = writer_.add(Op::Var, {writer_.constant(-1, index_type)});
  reserved_.push_back(lap);
  const ir::Builder& b = writer_.builder();
  const auto next_lap = [&] {
    return b.append(Op::Add, {b.append(Op::Get, {lap->value}), b.constant(Scalar(1, index_type))});
  };
  const auto body = [&] {
    b.append(Op::Set, {lap->value, next_lap()});
    write_block(rules, 1 + dice_.below(3));
    use_variable();
    if (dice_.one_in(2)) {
      write_jump(rules);
      write_block(rules, 1);
    }
  };

  if (!dice_.one_in(3)) {
    return write_for(lap, laps, body);
  }
  const Term loop = writer_.add(Op::While, {});
  b.enter(loop->value, 0);
  b.append(Op::Yield, {b.append(Op::Less, {next_lap(), laps->value})});
  b.leave(loop->value);
  writer_.loop(loop, 1, lap, body);
}

void Statements::write_for(const Term& lap, const Term& laps, const std::function<void()>& body) {
  const auto dtype = dice_.pick<StorageType>({index_type, index_type, i32, u32, i8, u16, i64});
  const Term step = writer_.constant(dice_.pick({1, 1, 2, has_sign(dtype) ? -3 : 3}), dtype);
  const Term start = writer_.constant(dice_.below(10), dtype);
  const Term span = writer_.add(Op::Multiply, {expressions_.cast(laps, dtype), step});
  const Term stop = writer_.add(Op::Add, {start, span});
  const Term loop =
      writer_.add(Op::For, {start, stop, step}, {.attributes = {dice_.pick({0, 0, 1, 2})}});
  writer_.loop(loop, 0, lap, body);
}

void Statements::write_jump(const Rules& rules) {
  const bool may_leave_loop = rules.loops > 0 && (rules.is_uniform || !rules.is_loop_uniform);
  if (!may_leave_loop && !rules.may_return) {
    return use_variable();
  }
  const bool returns = !may_leave_loop || (rules.may_return && dice_.one_in(3));
  const Term condition = rules.is_uniform
                             ? writer_.add(Op::Not, {expressions_.cast(uniform_number(3), boolean)})
                             : expressions_.condition();
  const ir::Value branch = writer_.add(Op::If, {condition})->value;
  const ir::Builder& b = writer_.builder();
  b.enter(branch);
  b.append(returns ? Op::Return : dice_.pick({Op::Break, Op::Continue}), {});
  b.leave(branch);
}

void Statements::use_variable() {
  std::vector<Term> variables = places(Space::Var);
  std::erase_if(variables,
                [&](const Term& term) { return std::ranges::count(reserved_, term) > 0; });
  if (variables.empty() || dice_.one_in(4)) {
    writer_.add(Op::Var, {expressions_.value(expressions_.some_type())});
    return;
  }
  const Term variable = dice_.pick(variables);
  writer_.add(Op::Get, {variable});
  if (!dice_.one_in(3)) {
    expressions_.operation();
    writer_.add(Op::Set, {variable, expressions_.value(type_of(variable).element())});
  }
}

Term Statements::uniform_number(int count) {
  Term number = writer_.constant(dice_.below(100), index_type);
  if (!dice_.one_in(4)) {
    number = writer_.add(Op::Add, {number, dice_.one_in(2) ? entropy_ : position(Op::CubePos)});
  }
  return writer_.add(Op::Remainder, {number, writer_.constant(count, index_type)});
}

} // namespace kiln::test
