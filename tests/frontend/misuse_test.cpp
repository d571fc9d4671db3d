// One check for each way to misuse a block, a Scope, the Builder or a launch.
#include "tests/frontend/refusal.hpp"

namespace kiln::test {
namespace {

using ir::Op;

/// For longer bodies, which set `line` to the one that is to blame. Gives the message.
std::string check_blame(const std::string& line, const Body& body) {
  try {
    expand(body);
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::InvalidKernel);
    CHECK(to_string(error.location()) == line);
    return error.what();
  }
  return "nothing was thrown";
}

// The formatter would move each body off the line of its call.
// clang-format off
TEST_CASE("a value used outside its block is an error that names both lines") {
  std::string made;
  std::string used;
  const std::string message = check_blame(used, [&](K k) {
    std::optional<Float> escaped;
    k.s.if_(k.i == 0, [&] {
      made = next_line();
      escaped.emplace(k.real + 1);
    });
    used = next_line();
    k.y[0] = escaped.value_or(k.real);
  });
  CHECK(contains(message, "a value made at " + made + " is used outside its block"));
}

TEST_CASE("a value or a Scope kept from an earlier expansion is an error") {
  std::vector<Float> values;
  std::vector<Scope> scopes;
  std::string made;
  expand([&](K k) {
    made = next_line();
    values.push_back(k.real + 1);
    scopes.push_back(k.s);
  });
  refusal([&](K k) { k.y[0] = values[0]; })
      .says("a value made at " + made + " belongs to another expansion");
  refusal([&](K) { scopes[0].barrier(); }).says("this Scope's expansion is over");
}

TEST_CASE("a C++ break out of a device loop names the loop's line") {
  std::string loop;
  const auto leave_early = [&](K k) {
    loop = next_line();
    for (const Int trip : k.s.range(4)) {
      k.y[trip] = 0;
      break;
    }
  };
  CHECK(contains(check_blame(loop, leave_early), "was left by a C++ break or return"));
  const auto in_branch = [&](K k) { k.s.if_(k.i == 0, [&] { leave_early(k); }); };
  CHECK(contains(check_blame(loop, in_branch), "was left by a C++ break or return"));
}

TEST_CASE("an else must follow its branch at once") {
  std::string line;
  const std::string message = check_blame(line, [&](K k) {
    line = next_line();
    const Branch branch = k.s.if_(k.i == 0, [] {});
    k.s.barrier();
    branch.else_([] {});
  });
  CHECK(contains(message, "must be filled before anything else is appended"));
}

TEST_CASE("an else-if refuses a statement that it would take into its branch") {
  using V = Var<Float>&;
  const auto check_stray = [](const std::string& op, const std::function<void(K, V)>& statement) {
    INFO(op);
    std::string line;
    const std::string message = check_blame(line, [&](K k) {
      Var outer = k.real;
      for (const Int trip : k.s.range(2)) {
        const Branch branch = k.s.if_(trip == 0, [] {}).else_if(k.i == 1, [] {});
        statement(k, outer);
        line = next_line();
        branch.else_if(outer > k.y[0], [] {});
      }
    });
    CHECK(contains(message, "the " + op + " at misuse_test.cpp:"));
    CHECK(contains(message, "stands between a branch and this else_if"));
  };
  check_stray("store", [](K k, V) { k.y[0] += 10; });
  check_stray("set", [](K, V outer) { outer += 1; });
  check_stray("store", [](K k, V) { k.s.if_(k.i == 3, [&] { k.y[0] = 1; }); });
  check_stray("atomic_add", [](K k, V) { atomic_add(k.y[0], 1); });
  check_stray("barrier", [](K k, V) { k.s.barrier(); });
  check_stray("shuffle", [](K k, V) { plane_broadcast(k.real); });
  check_stray("break", [](K k, V) { k.s.break_(); });
  check_stray("return", [](K k, V) { k.s.return_(); });
}

TEST_CASE("a value that an else-if took into its branch cannot be used after it") {
  std::string line;
  const std::string message = check_blame(line, [&](K k) {
    const Branch branch = k.s.if_(k.i == 0, [] {});
    const Float late = k.y[1];
    branch.else_if(k.i == 1, [] {});
    line = next_line();
    k.y[0] = late;
  });
  CHECK(contains(message, "between a branch and its else_if, so only that side can use it"));
}

TEST_CASE("nothing can be added to a chain after its last side, or from inside it") {
  const auto ended = [](K k) {
    const Branch branch = k.s.if_(k.i == 0, [] {});
    branch.else_([] {});
    return branch;
  };
  refusal([&](K k) { ended(k).else_if(true, [] {}); }).says("this branch already has its else_");
  refusal([&](K k) { ended(k).else_([] {}); }).says("this branch already has its else_");
  const auto full = [](K k) {
    const Switch cases = k.s.switch_(k.i);
    cases.default_([] {});
    return cases;
  };
  refusal([&](K k) { full(k).case_(1, [] {}); }).says("this switch already has its default_");
  refusal([&](K k) { full(k).default_([] {}); }).says("this switch already has its default_");
  const auto begun = [](K k) { return k.s.if_(k.i == 0, [] {}); };
  refusal([&](K k) { auto b = begun(k); b.else_if(true, [&] { b.else_if(true, [] {}); }); })
      .says("an else must follow its if, in one block");
}

void nest_forever(K k) {
  k.s.if_(true, [&] { nest_forever(k); });
}

TEST_CASE("endless nesting is an error and not a stack overflow") {
  check_error(ErrorKind::InvalidKernel, "nest at most 256 deep", [] { expand(nest_forever); });
}

TEST_CASE("the Builder checks what handles rule out at compile time") {
  const auto append = [](K k, Op op, const std::vector<ir::Value>& operands,
                         const std::string& says, const ir::Details& details = {}) {
    const std::size_t before = k.builder.position();
    check_error(ErrorKind::InvalidKernel, says, [&] { k.builder.append(op, operands, details); });
    CHECK(k.builder.position() == before);
  };
  expand([&](K k) {
    const ir::Value& i = k.i.value();
    const ir::Value& x = k.x.value();
    append(k, Op::Add, {i}, "the operand count of add is 2, not 1");
    append(k, Op::UnitPos, {}, "the attribute count of unit_pos is 1, not 0");
    append(k, Op::UnitPos, {}, "4 is not a valid axis for unit_pos", {.attributes = {4}});
    append(k, Op::Negate, {x}, "in<f32x4> is not a value");
    append(k, Op::Select, {i, i, i}, "the condition must be bool");
    append(k, Op::Store, {x, i, k.f32x4.value()}, "an In cannot be written; make it an Out");
    append(k, Op::Load, {i, i}, "the first operand must be a tensor or an array");
    append(k, Op::Get, {i}, "the first operand must be a Var");
    append(k, Op::Len, {i}, "it is not a tensor");
    append(k, Op::For, {k.real.value(), i, i}, "each bound must be one integer");
    append(k, Op::Yield, {i}, "only a guard, the condition of a while and the body of a ptx");
    append(k, Op::Parameter, {}, "parameters come first", {.attributes = {0}});
  });
  refusal([](K k) { return k.builder.rank(k.i.value()); }).says("index has no rank");
  refusal([](K k) { k.builder.enter(k.builder.append(Op::While, {}), 2); })
      .says("while has no block 2");
  refusal([](K k) { k.builder.leave(k.builder.append(Op::While, {})); })
      .says("no block of this instruction is open");
  refusal([](K k) { return k.builder.short_circuit(Op::Xor, k.i.value(), 0, k.i.value()); })
      .says("a short circuit takes Op::And or Op::Or");
  refusal([](K k) { k.builder.append(Op::Guard, {(k.i < 1).value(), k.i.value()}); })
      .says("this guard needs index from its block");
  refusal([](K k) { k.builder.append(Op::While, {}); })
      .says("this while needs bool from its block");
}
// clang-format on

void copy(Scope& s, In<Float> x, Out<Float> y, Int offset) {
  y[s.unit_pos()] = x[cast(offset, index_type)];
}

TEST_CASE_FIXTURE(OnSim, "a kernel cannot append a parameter for itself") {
  const Kernel kernel{"extra", [](Scope& s, Out<Int>) {
                        s.builder().append(Op::Parameter, {}, {.attributes = {0}});
                      }};
  check_error(ErrorKind::InvalidKernel, "this parameter has no argument",
              [&] { kernel.launch(stream, Grid(1, 1), upload({1}, i32)); });
}

TEST_CASE_FIXTURE(OnSim, "a kernel that walks buffer_len takes gaps, and no reversed view") {
  const Kernel kernel{"last", [](Scope&, Out<Int> y) { y[y.buffer_len() - 1] = 9; }};
  const Tensor y = upload({1, 2, 3, 4}, i32);
  kernel.launch(stream, Grid(1, 1), y.slice(0, 0, 4, 2));
  check_error(ErrorKind::InvalidLaunch, "find offsets with stride()",
              [&] { kernel.launch(stream, Grid(1, 1), y.flip(0)); });
  check(y, {1, 2, 9, 4});
}

TEST_CASE_FIXTURE(OnSim, "a store between the elements of a view is a fault") {
  const Kernel rows{"rows", [](Scope& s, Out<Int> y, Int column) {
                      y[(s.unit_pos() * y.stride(0)) + (cast(column, index_type) * y.stride(1))] =
                          9;
                    }};
  const Tensor y = stream.zeros(i32, {2, 6});
  const Tensor pitched = y.slice(1, 0, 2);
  for (const Tensor& view : {pitched, pitched.flip(0), y.slice(1, 0, 4).vectorized(2)}) {
    rows.launch(stream, Grid(1, 1), view, 1);
  }
  check(y, {0, 9, 9, 9, 0, 0, 0, 9, 0, 0, 0, 0});
  for (const Tensor& view : {pitched, y.slice(1, 0, 4, 2), y.slice(1, 0, 4).vectorized(2)}) {
    check_error(ErrorKind::KernelFault, "in a gap",
                [&] { rows.launch(stream, Grid(1, 1), view, 2); });
  }
  const Kernel walk{"walk", [](Scope& s, Out<Int> all) {
                      s.if_(s.unit_pos() < all.buffer_len(), [&] { all[s.unit_pos()] = 1; });
                    }};
  check_error(ErrorKind::KernelFault, "in a gap",
              [&] { walk.launch(stream, Grid(1, 12), pitched); });
}

TEST_CASE_FIXTURE(OnSim, "a wrong argument blames the launch, and the kernel can still be used") {
  const Kernel kernel{"copy", copy, {.parameter_names = {"x", "y"}}};
  const Tensor x = upload({1, 2, 3, 4}, f32);
  const Tensor y = stream.empty(f32, {1});
  const auto refused = [&](const Tensor& from, Scalar offset, const std::string& message) {
    std::string line;
    const Location blamed = check_error(ErrorKind::InvalidLaunch, message, [&] {
      line = next_line();
      kernel.launch(stream, Grid(1, 1), from, y, offset);
    });
    CHECK(to_string(blamed) == line);
  };
  refused(upload({1}, i32), 0,
          R"(argument "x" of kernel "copy" is i32, and its parameter takes floats)");
  refused(x, 0.5, R"(argument 3 of kernel "copy" is f64, and its parameter takes integers)");
  refused(x.flip(0), 0,
          R"(its tensor "x" as if it were contiguous, but it is f32 [4] with strides [-1])");
  kernel.launch(stream, Grid(1, 1), x, y, 2);
  check(y, {3});
}

} // namespace
} // namespace kiln::test
