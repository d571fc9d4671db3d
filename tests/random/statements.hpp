// Random control flow, memory accesses and cooperation.
#pragma once

#include "tests/random/expressions.hpp"

namespace kiln::test {

class Statements {
public:
  /// Declares the parameters that it needs.
  Statements(Dice& dice, Writer& writer, Expressions& expressions);

  /// Appends the whole body.
  void write_kernel();

private:
  /// What a block may hold.
  struct Rules {
    int depth = 0;
    int loops = 0;
    /// Whether all the units of a cube come here or none, as barriers and shuffles need.
    bool is_uniform = true;
    /// Whether the innermost loop has that property, and so may be left only by all.
    bool is_loop_uniform = true;
    bool may_return = false;
  };

  /// An atomic that commutes with itself, and a tensor that only it touches.
  struct Accumulator {
    ir::Op op;
    Term array;
  };

  // In control.cpp.
  void write_block(const Rules& rules, int statements);
  void write_statement(const Rules& rules);
  void write_branch(Rules rules);
  void write_guard();
  void write_loop(Rules rules);
  void write_for(const Term& lap, const Term& laps, const std::function<void()>& body);
  void write_jump(const Rules& rules);
  void use_variable();
  /// From 0 to `count - 1`, and the same in a whole cube.
  Term uniform_number(int count);

  // In memory.cpp.
  void use_local_array();
  void fill_shared_array(const Rules& rules);
  void read_shared_array();
  void read_other_cube();
  void use_plane();
  /// A type, and an atomic that commutes for it.
  std::pair<ir::Type, ir::Op> choose_atomic();
  void accumulate(const Accumulator& accumulator);
  Term position(ir::Op op, Axis axis = Axis::All);
  [[nodiscard]] std::vector<Term> places(ir::Space space) const;

  static constexpr int local_length = 4;
  static constexpr int accumulator_length = 5;

  Dice& dice_;
  Writer& writer_;
  Expressions& expressions_;
  int units_;
  Term entropy_;
  std::vector<Accumulator> accumulators_;
  /// The counts of laps, which nothing else may assign.
  std::vector<Term> reserved_;
};

} // namespace kiln::test
