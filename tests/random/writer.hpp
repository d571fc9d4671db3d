// A random kernel under construction: its arguments, the values in scope, and its probes.
#pragma once

#include "ir/src/function/expansion.hpp"
#include "tests/random/dice.hpp"
#include "tests/random/random_kernel.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

namespace kiln::test {

/// Every dtype but `index`, which is the last.
inline constexpr int tensor_dtypes = static_cast<int>(StorageType::Index);

/// The vectors of each input.
inline constexpr int input_length = 64;

class Writer {
public:
  /// A value, and what the writer knows of it.
  struct Entry {
    ir::Value value;
    ir::Op op;
    std::vector<std::size_t> operand_probes{};
    std::optional<std::size_t> probe{};
    bool is_used = false;
  };
  using Term = std::shared_ptr<Entry>;

  Writer(Dice& dice, const detail::FunctionHeader& header, Dim3 cubes, Watch watch);

  [[nodiscard]] const ir::Builder& builder() const { return builder_; }

  /// These add parameters, so they come before `begin`.
  Term scalar_parameter(Scalar argument);
  Term tensor_parameter(ir::Type type, Bytes bytes);
  void begin();

  /// Appends an instruction. If it gives a value or a place, that is in scope to the block's end.
  Term add(ir::Op op, const std::vector<Term>& operands, ir::Details details = {});
  Term constant(Scalar value, StorageType dtype);
  /// The input of this type, which holds random values.
  Term input(ir::Type type);
  /// What is in scope and passes the test, from the oldest.
  [[nodiscard]] std::vector<Term> visible(const std::function<bool(ir::Type)>& test) const;

  /// Fills a block. What `body` gives, if anything, is yielded.
  void block(const Term& owner, int position, const std::function<Term()>& body);
  /// Fills a loop's body, which first makes the variable `lap` the number of its lap, from 0.
  void loop(const Term& owner, int position, const Term& lap, const std::function<void()>& body);

  RandomKernel finish() &&;

private:
  std::size_t declare(ir::Type type, Bytes bytes);
  Term enter(const ir::Value& value, ir::Op op, const std::vector<Term>& operands);
  void probe(Entry& entry);
  /// Probes most of the values from this position on that nothing has used, and forgets them all.
  void close_scope(std::size_t first);

  Dice& dice_;
  Watch watch_;
  std::shared_ptr<detail::Expansion> expansion_;
  ir::Builder builder_;
  RandomKernel kernel_;
  /// By tensor.
  std::vector<ir::Value> parameters_;
  /// The input and the output of each type.
  std::map<std::tuple<StorageType, int, ir::Space>, std::size_t> tensor_of_;
  std::vector<Term> scope_;
  /// For each open loop, its count of laps and how many probes come before it.
  std::vector<std::pair<ir::Value, std::size_t>> loops_;
};

using Term = Writer::Term;

inline ir::Type type_of(const Term& term) { return term->value.type(); }

inline std::size_t bytes_of(ir::Type type) { return size_of(type.dtype) * type.lanes; }

} // namespace kiln::test
