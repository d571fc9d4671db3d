// How the gangs of a cube wait for each other. They take turns on one thread, so a gang that has to
// wait pauses, and looks again on its next turn.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// Ends the gang's turn. Its next one goes on from here.
void pause_gang(Lowering& out);

/// A barrier of the plane or of the cube, or a named one.
void lower_barrier(Lowering& out, ValueId id);

/// Whether a plane has several gangs.
bool splits_planes(const Lowering& out);
/// The barriers that this gang's plane has completed, as an i32.
llvm::Value* plane_barrier_count(Lowering& out);
void sync_plane(Lowering& out);

/// Sets aside the counts. Call it before any of the above.
void reserve_counts(Lowering& out);
/// Code for the start of a cube, and for the end of a gang, in a kernel with pauses.
void reset_counts(Lowering& out);
void count_as_ended(Lowering& out);
/// Whether every gang of the cube has ended.
llvm::Value* have_all_ended(Lowering& out);

} // namespace kiln::detail::native
