// The C API on the simulator, whose tensors are host memory: an operation, then a kernel of text.
#include <kiln/kiln.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char* const scale_text = "kir 1\n"
                                      "kernel \"scale\" cube=2 checked {\n"
                                      "  %factor = parameter rank=0 : f32\n"
                                      "  %y = parameter rank=1 : out<f32>\n"
                                      "  %i = absolute_pos axis=x : index\n"
                                      "  %value = load %y, %i : f32\n"
                                      "  %scaled = multiply %value, %factor : f32\n"
                                      "  store %y, %i, %scaled\n"
                                      "}\n";

static void check(KilnStatus status) {
  if (status != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_last_error());
    exit(EXIT_FAILURE);
  }
}

static DLTensor floats(void* data, int rank, void* shape) {
  DLTensor tensor = {.data = data, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 32, 1}};
  tensor.ndim = rank;
  tensor.shape = shape;
  return tensor;
}

int main(void) {
  KilnDevice* device = NULL;
  KilnStream* stream = NULL;
  check(kiln_device_open("sim", NULL, &device));
  check(kiln_stream_wrap(device, NULL, &stream));

  float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float sums[2];
  int64_t shape[] = {2, 3};
  const DLTensor x = floats(matrix, 2, shape);
  const DLTensor y = floats(sums, 1, shape);

  const int64_t axis = -1;
  const KilnRunOptions options = {.size = sizeof options, .axes = &axis, .axis_count = 1};
  check(kiln_run(stream, "sum", &x, 1, &y, 1, &options));

  KilnKernel* scale = NULL;
  check(kiln_kernel_compile(device, scale_text, strlen(scale_text), "scale.kir", &scale));
  float factor = 0.5F;
  const DLTensor arguments[] = {floats(&factor, 0, NULL), y};
  const int64_t cubes[] = {1, 1, 1};
  check(kiln_kernel_launch(scale, stream, cubes, arguments, 2));

  check(kiln_stream_synchronize(stream));
  printf("halved row sums: %g %g\n", sums[0], sums[1]);

  kiln_kernel_release(scale);
  kiln_stream_release(stream);
  kiln_device_release(device);
  return sums[0] == 3 && sums[1] == 7.5F ? EXIT_SUCCESS : EXIT_FAILURE;
}
