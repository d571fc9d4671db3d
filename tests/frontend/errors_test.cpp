// One check for each way in which a kernel can break the language's rules: the message, and the
// line that it blames.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

using ir::Op;

/// What the kernels under test have to work with.
struct Kit {
  Scope& s;
  const ir::Builder& builder;
  In<Float> x;  ///< f32x4, of rank 2
  Out<Float> y; ///< f32
  Out<Int> counts;
  Float f32x4;
  Float f16x4;
  Float real; ///< f32
  Int byte;   ///< u8
  Int i;
};
using K = const Kit&;
using Body = std::function<void(K)>;

void expand(const Body& body) {
  const Kernel kernel{"faulty", [&](Scope& s, In<Float> x, Out<Float> y, Out<Int> counts) {
                        body({s, s.builder(), x, y, counts, x[0], s.constant(1, f16, 4),
                              s.constant(1, f32), s.constant(1, u8), s.unit_pos()});
                      }};
  const Stream stream = Device::open("dry").stream();
  kernel.launch(stream, Grid(1, 32), stream.empty(f32, {2, 4}).vectorized(4),
                stream.empty(f32, {8}), stream.empty(i32, {8}));
}

struct Refusal {
  Body body;
  Location at;

  void says(const std::string& message) const {
    check_error(
        ErrorKind::InvalidKernel, to_string(at) + ": " + message, [&] { expand(body); }, at);
  }
};

/// `refusal(body).says(message)`, for a body that fits on the line of the call.
Refusal refusal(Body body, Location at = Location::current()) { return {std::move(body), at}; }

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
TEST_CASE("operands of different types are refused, with a way to mend them") {
  refusal([](K k) { k.f16x4 + k.f32x4; })
      .says("cannot add f16x4 and f32x4; convert one side with cast(x, f32)");
  refusal([](K k) { return k.byte < k.i; })
      .says("cannot compare u8 and index; convert one side with cast(x, index_type)");
  refusal([](K k) { max(k.f32x4, splat(k.real, 2)); })
      .says("cannot apply max to f32x4 and f32x2; vectors must have the same number of lanes");
  refusal([](K k) { select(k.i == 0, k.real, k.f16x4); })
      .says("cannot select with bool, f32 and f16x4; convert one side");
}

TEST_CASE("an operation that a dtype lacks is refused") {
  refusal([](K k) { -(k.i == 0); }).says("cannot negate bool; make a number of a bool with cast");
  refusal([](K k) { k.real % k.real; }).says("cannot apply % to f32 and f32; it takes integers");
  refusal([](K k) { ~k.real; })
      .says("cannot invert f32; reach the bits of a float with reinterpret");
  refusal([](K k) { sqrt(k.i); }).says("cannot apply sqrt to index; it takes floats");
  refusal([](K k) { reinterpret(k.real, u8); }).says("cannot reinterpret f32; u8 has another size");
  refusal([](K k) { reinterpret(k.i, i64); })
      .says("cannot reinterpret index; index has no fixed bits");
  refusal([](K k) { return Number(k.i).as<Float>(); }).says("a Float cannot hold index");
}

TEST_CASE("a literal must fit the dtype that it takes") {
  refusal([](K k) { k.byte + 256; }).says("256 is out of range for u8; use a wider dtype");
  refusal([](K k) { return k.byte > -1; }).says("-1 is out of range for u8");
  refusal([](K k) { k.f16x4 * 70000; }).says("70000 is out of range for f16");
  refusal([](K k) { Number(k.i) + 0.5; }).says("the floating-point number 0.5 cannot be index");
  refusal([](K k) { return k.s.constant(128, i8); }).says("128 is out of range for i8");
}

TEST_CASE("lanes that a vector cannot have are refused") {
  refusal([](K k) { splat(k.real, 17); }).says("a vector has 1 to 16 lanes, not 17");
  refusal([](K k) { splat(k.f32x4, 8); }).says("cannot splat f32x4; it is a vector already");
  refusal([](K k) { lane(k.f32x4, 4); }).says("cannot take a lane of f32x4; it has no lane 4");
  refusal([](K k) { plane_shuffle(k.real, splat(k.i, 2)); })
      .says("cannot shuffle with f32 and indexx2; the unit must be one integer");
}

TEST_CASE("a place takes only values of its own type") {
  refusal([](K k) { k.counts[0] = k.i; })
      .says("cannot store with out<i32>, index and index; the value must be i32, so convert it");
  refusal([](K k) { k.y[0] = k.f32x4; })
      .says("cannot store with out<f32>, index and f32x4; the value must be f32, so give both");
  refusal([](K k) { vars(1, k.i)[0] = k.byte; })
      .says("cannot assign with var<index> and u8; the value must be index");
  refusal([](K k) { k.y[0] += k.f16x4; }).says("cannot add f32 and f16x4");
}

TEST_CASE("bad subscripts, axes and lengths are refused") {
  refusal([](K k) { k.x[splat(k.i, 2)]; })
      .says("cannot load with in<f32x4> and indexx2; the index must be one integer");
  refusal([](K k) { return k.x.shape(-3); })
      .says("cannot take the shape of in<f32x4>; its rank is 2, so it has no axis -3");
  refusal([](K k) { return k.s.shared(f32, 0); })
      .says("cannot declare f32; shared memory cannot have length 0");
}

TEST_CASE("atomics refuse the dtypes and orders that the hardware lacks") {
  refusal([](K k) { atomic_add(k.s.shared(u8, 1)[0], 1); })
      .says("cannot use an atomic on shared<u8>, index and u8; atomics take scalars of 32 or 64");
  refusal([](K k) { atomic_max(k.y[0], 1); })
      .says("cannot use an atomic on out<f32>, index and f32; atomic min, max and");
  refusal([](K k) { atomic_load(k.y[0], MemoryOrder::Release); })
      .says("cannot use an atomic on out<f32> and index; an atomic load is Relaxed or Acquire");
  refusal([](K k) { atomic_store(k.y[0], 1, MemoryOrder::Acquire); })
      .says("cannot use an atomic on out<f32>, index and f32; an atomic store is Relaxed or");
}

TEST_CASE("bad conditions and bounds are refused") {
  refusal([](K k) { k.s.if_(k.f32x4 > 0, [] {}); })
      .says("cannot branch on boolx4; a condition is one bool");
  refusal([](K k) { return k.s.range(k.byte, k.i).begin(); })
      .says("cannot loop over u8, index and index; give the start, the end and the step one dtype");
  refusal([](K k) { return k.s.range(0, k.i, 0).begin(); })
      .says("cannot loop over index, index and index; a step of 0 never ends");
  refusal([](K k) { return k.s.guard(true, k.real, [&] { return k.f32x4; }); })
      .says("this guard needs f32 from its block, and gets f32x4");
  refusal([](K k) { k.s.while_([&] { return k.f32x4 > 0; }, [] {}); })
      .says("this while needs bool from its block, and gets boolx4");
}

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
    Branch branch = k.s.if_(k.i == 0, [] {});
    k.s.barrier();
    std::move(branch).else_([] {});
  });
  CHECK(contains(message, "must be filled before anything else is appended"));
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
    append(k, Op::Load, {i, i}, "the first operand must be a tensor or shared memory");
    append(k, Op::Get, {i}, "the first operand must be a Var");
    append(k, Op::Len, {i}, "it is not a tensor");
    append(k, Op::For, {k.real.value(), i, i}, "each bound must be one integer");
    append(k, Op::Yield, {i}, "only a guard and the condition of a while can yield");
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
