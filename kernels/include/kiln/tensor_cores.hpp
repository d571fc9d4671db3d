// All that a tensor-core kernel is built from, on top of <kiln/kiln.hpp>.
#pragma once

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/im2col_map.hpp>
#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>
#include <kiln/kernels/bias_tiling_layout.hpp>
