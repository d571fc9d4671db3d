// Products of a warpgroup, and the roles of a cube's warpgroups.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/warpgroup.hpp>

namespace kiln {
namespace {

std::vector<ir::Value> arrays_of(const std::vector<WgmmaSum>& sums) {
  std::vector<ir::Value> arrays;
  arrays.reserve(sums.size());
  for (const WgmmaSum& sum : sums) {
    arrays.push_back(sum.value);
  }
  return arrays;
}

void check_roles(const Scope& s, const std::vector<WarpgroupRole>& roles, Location at) {
  const std::int64_t start = detail::starting_registers({.cube_dim = s.cube_dim()});
  std::int64_t warpgroups = 0;
  std::int64_t registers = 0;
  for (const WarpgroupRole& role : roles) {
    if (role.warpgroups < 1 || !role.body) {
      fail(ErrorKind::InvalidKernel, at, "each role needs a body, and one warpgroup or more");
    }
    warpgroups += role.warpgroups;
    registers += role.warpgroups * (role.registers == 0 ? start : role.registers);
  }
  if (warpgroups * warpgroup_size != s.cube_dim().count()) {
    fail(ErrorKind::InvalidKernel, at,
         "these roles take {} units, and the cube has {}; make them agree",
         warpgroups * warpgroup_size, s.cube_dim().count());
  }
  if (registers > warpgroups * start) {
    fail(ErrorKind::InvalidKernel, at,
         "the budgets of these {} warpgroups add up to {} registers; keep them within {}",
         warpgroups, registers, warpgroups * start);
  }
}

/// The assembler keeps to a budget only if each role is one side of a chain of branches.
void expand_roles(const Scope& s, std::span<const WarpgroupRole> roles, const Int& warpgroup,
                  int first) {
  const WarpgroupRole& role = roles.front();
  const auto play = [&] {
    if (role.registers != 0) {
      s.builder().append(ir::Op::RegisterBudget, {}, {.attributes = {role.registers}});
    }
    const Int position = warpgroup - first;
    const detail::TeamScope team(s.builder(),
                                 {first * warpgroup_size, role.warpgroups * warpgroup_size});
    const Attribution users_own(s.builder(), {});
    role.body(position);
  };
  if (roles.size() == 1) {
    return play();
  }
  const int next = first + role.warpgroups;
  s.if_(warpgroup < next, play).else_([&] { expand_roles(s, roles.subspan(1), warpgroup, next); });
}

} // namespace

WgmmaFactor::WgmmaFactor(const detail::AnyPlace& first, const WgmmaLayout& layout)
    : value_(first.array().builder().append(
          ir::Op::Tile, {first.array(), first.index()},
          {.attributes = {layout.rows, static_cast<std::int64_t>(layout.order),
                          static_cast<std::int64_t>(layout.swizzle), layout.panel_stride_bytes}},
          first.location())) {}

void wgmma(const WgmmaSum& sum, const WgmmaFactor& a, const WgmmaFactor& b,
           Operand<Kind::Bool> adds, Location at) {
  const ir::Builder builder = sum.value.builder();
  builder.append(ir::Op::Wgmma, {sum.value, a.value(), b.value(), adds.expand(builder, boolean)},
                 at);
}

void wgmma_fence(const Scope& s, const std::vector<WgmmaSum>& sums, Location at) {
  s.builder().append(ir::Op::WgmmaFence, arrays_of(sums), at);
}

void wgmma_commit(const Scope& s, Location at) { s.builder().append(ir::Op::WgmmaCommit, {}, at); }

void wgmma_wait(const Scope& s, const std::vector<WgmmaSum>& sums, int pending, Location at) {
  s.builder().append(ir::Op::WgmmaWait, arrays_of(sums), {.attributes = {pending}}, at);
}

void split_roles(const Scope& s, const std::vector<WarpgroupRole>& roles, Location at) {
  check_roles(s, roles, at);
  const Attribution attribution(s.builder(), at);
  // After a shuffle the assembler knows that the plane agrees, and uses its uniform registers.
  expand_roles(s, roles, plane_broadcast(s.unit_pos() / warpgroup_size), 0);
}

} // namespace kiln
