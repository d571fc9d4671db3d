# Regression tests of generated kernels, through lit and FileCheck.
