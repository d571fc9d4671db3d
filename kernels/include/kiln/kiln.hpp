// The language, the runtime and the library. What few programs need has a header of its own.
#pragma once

#include <kiln/frontend/config_tuner.hpp>
#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/kernels/attention.hpp>
#include <kiln/kernels/conv.hpp>
#include <kiln/kernels/cumsum.hpp>
#include <kiln/kernels/fused_args.hpp>
#include <kiln/kernels/gelu.hpp>
#include <kiln/kernels/index.hpp>
#include <kiln/kernels/map.hpp>
#include <kiln/kernels/matmul.hpp>
#include <kiln/kernels/normalize.hpp>
#include <kiln/kernels/registry.hpp>
#include <kiln/kernels/select.hpp>
#include <kiln/kernels/strategy.hpp>
#include <kiln/kernels/sum.hpp>
#include <kiln/kernels/tensor_args.hpp>
#include <kiln/runtime/autotuner.hpp>
#include <kiln/runtime/ir_kernel.hpp>
#include <kiln/runtime/scalar_state.hpp>

#include <numbers>
