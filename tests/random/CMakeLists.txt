# Tests on random kernels.
