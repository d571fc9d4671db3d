// Tiles, their products and pipelines, on top of <kiln/kiln.hpp>.
#pragma once

#include <kiln/frontend/accumulator.hpp>
#include <kiln/frontend/pipeline.hpp>
#include <kiln/kiln.hpp>
#include <kiln/runtime/layout.hpp>
