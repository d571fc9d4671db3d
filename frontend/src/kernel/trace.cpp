// Traces a function, holds it to its operands, and appends it to kernels.
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/function/fingerprint.hpp"
#include "ir/src/function/inline.hpp"
#include "ir/src/function/lane_check.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/text/parse.hpp"
#include "ir/src/text/print.hpp"
#include "runtime/src/support/fork.hpp"

#include <kiln/frontend/trace.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/ADT/ScopeExit.h>

namespace kiln {

struct TracedFunction::State {
  explicit State(detail::Function traced)
      : function(std::move(traced)), fingerprint(detail::fingerprint_of(function)),
        lanes(function[function.results.front()].type.lanes),
        operand_dtypes(dtypes_of(function.parameters())),
        result_dtypes(dtypes_of(function.results)) {}

  [[nodiscard]] std::vector<StorageType> dtypes_of(std::span<const detail::ValueId> values) const {
    std::vector<StorageType> dtypes;
    dtypes.reserve(values.size());
    for (const detail::ValueId id : values) {
      const ir::Type type = function[id].type;
      if (type != ir::Type{.dtype = type.dtype, .lanes = lanes}) {
        fail(ErrorKind::InvalidKernel, function[id].location,
             "a function's parameters and results are values of one vector size, and this "
             "is {}",
             to_string(type));
      }
      dtypes.push_back(type.dtype);
    }
    return dtypes;
  }

  detail::Function function;
  Fingerprint fingerprint;
  int lanes;
  std::vector<StorageType> operand_dtypes;
  std::vector<StorageType> result_dtypes;
};

namespace detail {
namespace {

void check_operand_count(std::size_t wanted, std::size_t given, Location at) {
  if (wanted != given) {
    fail(ErrorKind::InvalidArgument, at, "the function takes {} operand{}, and is given {}", wanted,
         wanted == 1 ? "" : "s", given);
  }
}

void check_kinds(const std::vector<Kind>& kinds, const std::vector<Number>& operands) {
  check_operand_count(kinds.size(), operands.size(), {});
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] != Kind::Number && kinds[i] != kind_of(operands[i].dtype())) {
      constexpr std::array names{"a Bool", "an Int", "a Float"};
      fail(ErrorKind::InvalidArgument,
           "operand {} is {}, and the function takes {}; make that parameter a Number, and cast it",
           i + 1, name_of(operands[i].dtype()), names.at(static_cast<std::size_t>(kinds[i])));
    }
  }
}

void check_operand_types(const TracedFunction& function, std::span<const StorageType> dtypes,
                         int lanes, Location at) {
  const std::vector<StorageType>& wanted = function.operand_dtypes();
  check_operand_count(wanted.size(), dtypes.size(), at);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (dtypes[i] != wanted[i]) {
      fail(ErrorKind::InvalidArgument, at,
           "operand {} is {}, and the function was traced for {}; cast it, or trace the function "
           "for that dtype",
           i + 1, name_of(dtypes[i]), name_of(wanted[i]));
    }
  }
  if (function.vector_size() != 1 && function.vector_size() != lanes) {
    fail(ErrorKind::InvalidArgument, at,
         "the function takes vectors of {}, and is given {}; one of scalars takes any size",
         function.vector_size(), lanes);
  }
}

TracedFunction trace_on(const Elementwise& function, std::span<const StorageType> dtypes, int lanes,
                        const FunctionOptions& options, const Target& target) {
  const DefaultFloatEnvironment environment; // For the constants that the function computes.
  const auto expansion = std::make_shared<Expansion>(inlined_header("", target));
  const auto end = llvm::make_scope_exit([&] { expansion->abandon(); });
  Scope s(expansion->builder());
  std::vector<Number> operands;
  operands.reserve(dtypes.size());
  for (const StorageType dtype : dtypes) {
    operands.emplace_back(s.builder().append(
        Op::Parameter, {}, {.type = {.dtype = dtype, .lanes = lanes}, .attributes = {0}}, {}));
  }
  const InlinedCode call(s.builder(), options.name, options.strict);
  for (const Number& result : function.expand(s, operands)) {
    const Location at = result.value().location();
    if (result.vector_size() != lanes && result.vector_size() != 1) {
      fail(ErrorKind::InvalidKernel, at,
           "the function gives {} for vectors of {}; it must work lane by lane",
           to_string(result.value().type()), lanes);
    }
    expansion->add_result(
        (result.vector_size() == lanes ? result : splat(result, lanes, at)).value(), at);
  }
  return TracedFunction(std::make_shared<TracedFunction::State>(expansion->finish()));
}

} // namespace
} // namespace detail

TracedFunction TracedFunction::parse(std::string_view text, std::string_view file) {
  const detail::ForkDelay delay; // The parser locks a table of file names.
  return TracedFunction(
      std::make_shared<State>(detail::parse(text, file, detail::TextKind::Function)));
}

std::string TracedFunction::text() const { return detail::print(state_->function); }

const std::string& TracedFunction::name() const { return state_->function.header.name; }

bool TracedFunction::is_strict() const { return state_->function.header.strict; }

const std::vector<StorageType>& TracedFunction::operand_dtypes() const {
  return state_->operand_dtypes;
}

const std::vector<StorageType>& TracedFunction::result_dtypes() const {
  return state_->result_dtypes;
}

int TracedFunction::vector_size() const { return state_->lanes; }

const Fingerprint& TracedFunction::fingerprint() const { return state_->fingerprint; }

void Elementwise::add_to(CallKey& key) const {
  key.add_value(kept_.has_value());
  if (kept_) {
    return key.add_value(kept_->fingerprint());
  }
  if (options_.key.empty()) {
    return key.forbid_reuse();
  }
  key.add_value(options_.strict);
  for (const std::string* text : {&options_.name, &options_.key}) {
    key.add_value(text->size());
    key.add_values(std::span<const char>(*text));
  }
}

std::vector<Number> Elementwise::expand(Scope& s, const std::vector<Number>& operands) const {
  if (kept_) {
    return inline_call(s, *kept_, operands, {});
  }
  if (kinds_) {
    detail::check_kinds(*kinds_, operands);
  }
  const detail::InlinedCode call(s.builder(), options_.name, options_.strict);
  std::vector<Number> results = function_(s, operands);
  if (results.empty()) {
    fail(ErrorKind::InvalidArgument, "the function gives no result; return at least one");
  }
  return results;
}

TracedFunction Elementwise::trace_lanes(std::span<const StorageType> dtypes, int lanes,
                                        const Target& target) const {
  if (kept_) {
    detail::check_operand_types(*kept_, dtypes, lanes, {});
    const auto check = kept_->vector_size() == 1 ? detail::check_alone : detail::check_lane_by_lane;
    check(kept_->state().function);
    return *kept_;
  }
  TracedFunction traced = detail::trace_on(*this, dtypes, lanes, {}, target);
  // A function that has passed lately is spared the checks.
  thread_local std::array<Fingerprint, 64> passed{};
  Fingerprint& entry = passed.at(traced.fingerprint()[0] % passed.size());
  if (entry == traced.fingerprint()) {
    return traced;
  }
  const auto on_vectors = [&] {
    try {
      return lanes > 1 ? traced : detail::trace_on(*this, dtypes, 2, {}, target);
    } catch (const Error&) {
      return traced; // One that branches takes only single lanes.
    }
  };
  detail::verify(traced.state().function);
  detail::check_lane_by_lane(on_vectors().state().function);
  entry = traced.fingerprint();
  return traced;
}

TracedFunction trace(const Elementwise& function, const std::vector<StorageType>& dtypes,
                     const FunctionOptions& options, const Target& target) {
  TracedFunction traced = detail::trace_on(function, dtypes, 1, options, target);
  detail::verify(traced.state().function);
  return traced;
}

std::vector<Number> inline_call(Scope& s, const TracedFunction& function,
                                const std::vector<Number>& operands, Location at) {
  std::vector<ir::Value> values;
  std::vector<StorageType> dtypes;
  int lanes = 1;
  for (const Number& operand : operands) {
    if (operand.vector_size() != 1 && lanes != 1 && operand.vector_size() != lanes) {
      fail(ErrorKind::InvalidKernel, at,
           "a function's operands are scalars or vectors of one size, not of {} and {}", lanes,
           operand.vector_size());
    }
    lanes = std::max(lanes, operand.vector_size());
    values.push_back(operand.value());
    dtypes.push_back(operand.dtype());
  }
  lanes = lanes == 1 ? function.vector_size() : lanes;
  detail::check_operand_types(function, dtypes, lanes, at);
  const detail::InlinedCode call(s.builder(), function.name(), function.is_strict());
  std::vector<Number> results;
  for (const ir::Value& result :
       detail::inline_function(s.builder(), function.state().function, values, lanes)) {
    results.emplace_back(result);
  }
  return results;
}

} // namespace kiln
