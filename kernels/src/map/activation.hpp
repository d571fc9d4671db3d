// The activations, for a caller that knows how their result will be rounded.
#pragma once

#include <kiln/kernels/activation.hpp>

namespace kiln::detail {

/// `ops::activate`, whose result will be cast to `stored`. A narrow float gets quicker formulas.
Number activate_for(StorageType stored, const Number& x, ops::Activation activation);

} // namespace kiln::detail
