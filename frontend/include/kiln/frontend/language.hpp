// All that the body of a kernel can use.
#pragma once

#include <kiln/frontend/approx.hpp>
#include <kiln/frontend/atomics.hpp>
#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/cube.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/integers.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/random.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/team.hpp>
#include <kiln/frontend/trace.hpp>
#include <kiln/frontend/transcendental.hpp>
#include <kiln/frontend/vectors.hpp>
