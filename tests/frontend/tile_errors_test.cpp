// One check for each refusal of the tile library, with the line that it blames.
#include "tests/support/fixtures.hpp"

#include <kiln/tiles.hpp>

namespace kiln::test {
namespace {

struct TileKit {
  Scope& s;
  In<Float> x;  ///< f16, of rank 2
  Out<Float> y; ///< f32, of rank 2

  [[nodiscard]] Tile loaded(int rows, int columns, Location at = Location::current()) const {
    return load(x, {{0, 0}, {rows, columns}}, {0, at});
  }
  [[nodiscard]] Pipeline pipeline() const { return {s, {}, Feed{x, {16, 16}}}; }
};
using T = const TileKit&;

void expand_tiles(const std::function<void(T)>& body, const Grid& grid = Grid(1)) {
  const Kernel kernel{"faulty", [&](Scope& s, In<Float> x, Out<Float> y) { body({s, x, y}); }};
  const Stream stream = Device::open("dry:sm_90a").stream();
  kernel.launch(stream, grid, stream.empty(f16, {64, 64}), stream.empty(f32, {64, 64}));
}

/// For a body of one line. If that is a line of its own, compilers differ in the line of the call.
struct Refused {
  explicit Refused(std::function<void(T)> given, Grid own = Grid(1),
                   Location line = Location::current())
      : body(std::move(given)), grid(own), at(line) {}

  void says(const std::string& message) const {
    const Location blamed =
        check_error(ErrorKind::InvalidKernel, message, [&] { expand_tiles(body, grid); }, at);
    INFO("it blames ", to_string(blamed), " for the check at ", to_string(at));
    CHECK((blamed.file == std::string_view(at.file) && std::abs(blamed.line - at.line) <= 1));
  }

  std::function<void(T)> body;
  Grid grid;
  Location at;
};

Corners at_origin(const Int& /*counter*/) { return {{0, 0}}; }
void ignore(const SharedTile& /*tile*/) {}

TEST_CASE("tiles whose shapes, dtypes or layouts do not agree are refused") {
  Refused([](T t) { t.loaded(4, 8) + t.loaded(4, 16); }).says("do not broadcast; give each axis");
  Refused([](T t) { t.loaded(4, 8) + widen(t.loaded(4, 8)); }).says("convert one side with cast");
  Refused([](T t) {
    t.loaded(4, 8) + t.s.constant(1, f16, 8);
  }).says("tiles and scalars, not with");
  Refused([](T t) { !t.loaded(4, 8); }).says("!, && and || take bools, not f16");
  Refused([](T t) {
    reinterpret(t.loaded(4, 8), u8);
  }).says("each element of a tile is one number");
  Refused([](T t) { std::ignore = t.loaded(4, 8).sum(2); }).says("a tile of 4x8 has no axis 2");
  Refused([](T t) { std::ignore = t.loaded(4, 8).item(); }).says("reduce it first");
  Refused([](T t) { TileVar(t.loaded(4, 1)).set(t.loaded(4, 8)); }).says("to this variable of 4x1");
  Refused([](T t) { TileVar(t.loaded(4, 8)).set(widen(t.loaded(4, 8))); }).says("cannot hold f32");
  Refused([](T) { TileShape({1, 2, 3}); }).says("a tile has 1 or 2 axes, not 3");
  Refused([](T) { TileShape({0, 2}); }).says("has 1 to 65536 elements, not 0");

  std::string first;
  std::string second;
  const auto mismatch = [&](T t) {
    first = next_line();
    const Tile product = dot(t.loaded(64, 64), t.loaded(64, 64));
    second = next_line();
    const Tile residual = load(t.y, {{0, 0}, {64, 64}});
    store(t.y, {0, 0}, product + residual);
  };
  check_error(ErrorKind::InvalidKernel, "convert(x, like)", [&] { expand_tiles(mismatch); });
  check_error(ErrorKind::InvalidKernel,
              "made at " + second +
                  " is spread over the units in another way than the one made at " + first,
              [&] { expand_tiles(mismatch); });
}

TEST_CASE("boxes that do not suit their memory are refused") {
  Refused([](T t) {
    std::ignore = load(t.x, {{0}, {8}});
  }).says("1 coordinates, for memory of rank 2");
  Refused([](T t) { std::ignore = load(t.x, {{0, 0}, {8}, {1, 1}}); }).says("has 2 ends");
  Refused([](T t) {
    std::ignore = load_row(t.loaded(4, 8), share(t.loaded(4, 8)), 4);
  }).says("4x8 has no row 4");
  Refused([](T t) { store(t.y, {0, 0}, t.loaded(4, 8)); }).says("convert it with cast(x, f32)");
  Refused([](T t) { store(t.x, {0, 0}, t.loaded(4, 8)); }).says("an In cannot be written");
  Refused([](T t) { store(t.y, Box{{0, 0}, {8}}, widen(t.loaded(4, 8))); }).says("this box of 8");
  Refused([](T t) {
    std::ignore = gather(t.x, {{0, 0}, {4, 8}}, t.loaded(4, 1));
  }).says("integers");
}

TEST_CASE("a tile that is too large for the registers or for shared memory is refused") {
  Refused([](T t) {
    std::ignore = t.loaded(512, 512);
  }).says("takes 1024 registers in each of 256");
  Refused([](T t) { std::ignore = t.loaded(64, 128); }, Grid(1, 32))
      .says("give the team more units");
  Refused([](T t) { Accumulator(t.s, f32, {256, 256}); }).says("loop over smaller tiles");
  Refused([](T t) { std::ignore = t.loaded(65536, 65536); }).says("loop over smaller tiles");
  Refused([](T t) { std::ignore = t.loaded(4, 8); }, Grid(1, 48)).says("tiles need whole planes");

  std::string line;
  const auto huge = [&](T t) {
    line = next_line();
    const Feed first(t.x, {256, 256});
    const Feed second(t.x, {256, 256});
    Pipeline(t.s, {}, first, second).fetch({{0, 0}, {0, 0}}, [](auto&, auto&) {});
  };
  CHECK_THROWS(expand_tiles(huge));
  check_error(ErrorKind::InvalidLaunch, line + ": with this array, kernel \"faulty\" needs 263",
              [&] { expand_tiles(huge); });
}

TEST_CASE("factors that make no product are refused") {
  Refused([](T t) {
    std::ignore = dot(t.loaded(16, 32), t.loaded(32, 16));
  }).says("b.transposed()");
  Refused([](T t) {
    std::ignore = dot(t.loaded(8, 8), widen(t.loaded(8, 8)));
  }).says("f16 and f32");
  Refused([](T t) { Accumulator(t.s, f16, {16, 16}); }).says("is of f32, f64 or i32, not f16");
  const auto square = [](T t) { return t.loaded(8, 8); };
  Refused([&](T t) { Accumulator(t.s, i32, {8, 8}).add_dot(square(t), square(t)); }).says("in f32");
}

TEST_CASE("a collective under a branch that not all of its team takes is refused") {
  std::string branch;
  const auto under = [&](const std::function<Bool(T)>& condition) {
    expand_tiles([&](T t) {
      const Tile x = t.loaded(4, 1024);
      branch = next_line();
      t.s.if_(condition(t), [&] { std::ignore = x.sum(1); });
    });
  };
  under([](T t) { return t.s.unit_pos() < 1024; });
  const std::string message = "must reach a reduction, but the branch at " + branch;
  check_error(ErrorKind::InvalidKernel, message,
              [&] { under([](T t) { return t.s.plane_pos() == 0; }); });
  check_error(ErrorKind::InvalidKernel, message,
              [&] { under([](T t) { return t.s.absolute_pos() < t.x.len(); }); });
  check_error(ErrorKind::InvalidKernel, "but the loop at", [&] {
    expand_tiles([](T t) {
      for (const Int row : t.s.range(t.s.unit_pos(), 64, 8)) {
        std::ignore = load(t.x, {{row, 0}, {8}});
      }
    });
  });
  check_error(ErrorKind::InvalidKernel, "is held by another team, of 256 units", [&] {
    expand_tiles([](T t) {
      const Tile x = t.loaded(4, 8);
      with_team(Team(t.s, 32), [&] { x + x; });
    });
  });
  Refused([](T t) {
    with_team(Team(t.s, 8), [] {});
  }).says("a team that holds tiles is whole planes");
}

TEST_CASE("a team that some units have left, or whose units name different boxes, is refused") {
  const auto refuses = [](const std::string& part, const std::function<void(T)>& body) {
    check_error(ErrorKind::InvalidKernel, part, [&] { expand_tiles(body, Grid(1, 128)); });
  };
  const auto load_one = [](T t) { std::ignore = t.loaded(4, 8); };
  const std::string parted = "must reach a load of a tile, but the branch at";
  refuses(parted, [&](T t) {
    t.s.if_(t.s.unit_pos() >= 64, [&] { t.s.return_(); });
    load_one(t);
  });
  refuses(parted, [&](T t) {
    for ([[maybe_unused]] const Int lap : t.s.range(2)) {
      t.s.if_(t.s.unit_pos() >= 64, [&] { t.s.continue_(); });
      load_one(t);
    }
  });
  refuses(parted, [&](T t) {
    const Var unit = t.s.unit_pos();
    t.s.if_(unit < 64, [&] { load_one(t); });
  });
  refuses(parted, [&](T t) {
    t.s.if_(t.s.unit_pos() < 16, [&] { with_team(Team(t.s, 32), [&] { load_one(t); }); });
  });
  refuses("teams of 128 units do not divide the team of 64",
          [](T t) { with_team(Team(t.s, 64), [&] { with_team(Team(t.s, 128), [] {}); }); });
  refuses("corner or end depends on the unit",
          [](T t) { std::ignore = load(t.x, {{t.s.unit_pos(), 0}, {8}}); });
  refuses("corner or end depends on the unit",
          [](T t) { t.pipeline().fetch({{t.s.unit_pos(), 0}}, ignore); });
  refuses("has no box; use a shared array",
          [](T t) { std::ignore = load(View(t.s.local(f32, 8)), {{0}, {8}}); });
}

TEST_CASE("a team that stays together is accepted, whatever the cube's other units do") {
  const auto body = [](T t) {
    for (const Int i : t.s.range(8)) {
      t.s.if_(i == t.s.unit_pos(), [&] { t.s.break_(); });
    }
    const Int row = t.s.absolute_pos() / 32;
    t.s.if_(row >= t.x.shape(0), [&] { t.s.return_(); });
    with_team(Team(t.s, 32), [&] { std::ignore = load(t.x, {{row, 0}, {8}}); });
  };
  CHECK_NOTHROW(expand_tiles(body, Grid(1, 128)));
}

TEST_CASE("a feed that cannot fit is refused at once, and so is a tile that outlives its step") {
  check_error(ErrorKind::InvalidLaunch, "fetch smaller boxes",
              [] { expand_tiles([](T t) { Pipeline(t.s, {}, Feed{t.x, {65536, 65536}}); }); });
  check_error(ErrorKind::InvalidKernel, "from a pipeline's step that is over", [] {
    expand_tiles([](T t) {
      std::optional<SharedTile> kept;
      t.pipeline().fetch({{0, 0}}, [&](const SharedTile& tile) { kept.emplace(tile); });
      std::ignore = dot(t.loaded(16, 16), kept.value().transposed());
    });
  });
}

TEST_CASE("a pipeline that cannot run ahead is refused") {
  std::string read;
  std::string write;
  const auto dependent = [&](T t) {
    Var row = t.s.constant(0, index_type);
    read = next_line();
    const auto fetch = [&](const Int&) { return Corners{{row, 0}}; };
    write = next_line();
    t.pipeline().for_each(t.s.range(4), fetch, [&](const SharedTile&) { row += 16; });
  };
  check_error(ErrorKind::InvalidKernel, "use pipeline.fetch", [&] { expand_tiles(dependent); });
  check_error(
      ErrorKind::InvalidKernel,
      read + ": a fetch runs ahead of its loop, so it cannot read what the loop writes at " + write,
      [&] { expand_tiles(dependent); });
  check_error(ErrorKind::InvalidKernel, "it can have no effect, such as this set", [] {
    expand_tiles([](T t) {
      Var row = t.s.constant(0, index_type);
      const auto fetch = [&](const Int&) { return row += 16, Corners{{row, 0}}; };
      t.pipeline().for_each(t.s.range(4), fetch, ignore);
    });
  });
  check_error(ErrorKind::InvalidKernel, "a break cannot leave a pipeline's step", [] {
    expand_tiles([](T t) {
      t.pipeline().for_each(t.s.range(4), at_origin, [&](const SharedTile&) { t.s.break_(); });
    });
  });
  check_error(ErrorKind::InvalidKernel, "gives one tile at a time", [] {
    expand_tiles([](T t) {
      const Pipeline pipeline = t.pipeline();
      pipeline.fetch({{0, 0}}, [&](const SharedTile&) { pipeline.fetch({{0, 0}}, ignore); });
    });
  });
  Refused([](T t) { t.pipeline().fetch({{0, 0}, {0, 0}}, ignore); }).says("a corner for each of");
  Refused([](T t) { t.pipeline().fetch({{0, 0}}, [] {}); }).says("a SharedTile for each");
  Refused([](T t) { Pipeline(t.s, {.stages = 0}, Feed{t.x, {16, 16}}); }).says("1 stage or more");
}

} // namespace
} // namespace kiln::test
