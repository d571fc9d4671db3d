// Kiln for C99, and for any language that can call it. Every function is thread-safe.
#ifndef KILN_KILN_H
#define KILN_KILN_H

// A host's own copy serves too, such as <ATen/dlpack.h>, if it is included first.
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

// NOLINTBEGIN(modernize-*, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// Each later version only adds functions, statuses, and fields at the end of options.
#define KILN_C_API_VERSION 4

/// The library's version of this interface. It serves any header up to that version.
int32_t kiln_api_version(void);

/// `KILN_OK`, or the kind of a failure. Treat one that you do not know as a failure too.
typedef int32_t KilnStatus;
enum {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, ///< A call got a value that it cannot take.
  KILN_INVALID_KERNEL = 2,   ///< A kernel breaks a rule of the language.
  KILN_INVALID_LAUNCH = 3,   ///< A launch does not fit its kernel or its device.
  KILN_KERNEL_FAULT = 4,     ///< A running kernel did something illegal.
  KILN_UNAVAILABLE = 5,      ///< A device, the driver, NVRTC or the cpu module is absent.
  KILN_OUT_OF_MEMORY = 6,    ///< The device or the host is full.
  KILN_COMPILATION = 7,      ///< NVRTC or LLVM refused the generated code.
  KILN_DRIVER = 8,           ///< The CUDA driver refused a call. The device is still usable.
  KILN_DEVICE_LOST = 9,      ///< The device cannot be used again in this process.
  KILN_IO = 10,              ///< A file cannot be read or written.
  KILN_INTERNAL = 11,        ///< Anything else: a bug in Kiln, or in a registered operation.
  KILN_NOT_IN_BUNDLE = 12    ///< A device that may use only its bundles needs another kernel.
};

/// Where, what and how to mend this thread's latest failure, or "". It lasts until the next one.
const char* kiln_last_error(void);

// A call that makes one of these sets it to null if it fails. Each keeps what it needs of the
// others, so they may be released in any order, and while work is queued. Releasing null is
// allowed.
typedef struct KilnDevice KilnDevice;
typedef struct KilnStream KilnStream;
typedef struct KilnKernel KilnKernel;
typedef struct KilnFunction KilnFunction;

/// Set `size` to the struct's size. Every other field's default is zero.
typedef struct KilnDeviceOptions {
  size_t size;
  /// The folder of the disk cache, or "" for none.
  const char* cache_dir;
  /// The paths of bundles, in place of those that `KILN_BUNDLES` lists.
  const char* const* bundles;
  size_t bundle_count;
  /// Unless 0, needing a kernel that no bundle has is `KILN_NOT_IN_BUNDLE`.
  int64_t strict_bundles;
  /// Unless 0, the threads of "cpu", in place of `KILN_CPU_THREADS`. It came with version 3.
  int64_t threads;
} KilnDeviceOptions;

/// Opens "cuda", "cuda:N", "cpu", "sim" or "dry". The name and the options may be null, for the
/// defaults.
KilnStatus kiln_device_open(const char* name, const KilnDeviceOptions* options,
                            KilnDevice** device);
/// Reports the first fault, on any stream, that nothing has reported yet. It does not wait.
KilnStatus kiln_device_check(const KilnDevice* device);
void kiln_device_release(KilnDevice* device);

/// Wraps the caller's `CUstream` or `cudaStream_t`, which must outlive the result and the tensors
/// made on it. Null is the default stream. It has scratch memory, so keep it around.
KilnStatus kiln_stream_wrap(const KilnDevice* device, void* native_stream, KilnStream** stream);
/// Waits for the stream's work, and reports a fault of that work or of work that it waited for.
KilnStatus kiln_stream_synchronize(const KilnStream* stream);
/// Within a capture, the caller's stream must also last until a `kiln_device_check` after that.
void kiln_stream_release(KilnStream* stream);

/// One number for all the spatial axes of a convolution, or one for each. With a `count` of 0, the
/// option has its default.
typedef struct KilnSpatial {
  size_t count;
  int64_t values[3];
} KilnSpatial;

/// Any option of any operation, by the name that `kiln list` prints, with underscores. Its value is
/// the first of these that is not null, or else `number`. A list of tensors is one option for each.
typedef struct KilnOption {
  const char* name;
  const DLTensor* tensor;
  /// For any type but a tensor, as on the command line: "relu", "f16", "2,1".
  const char* text;
  const int64_t* integers;
  size_t integer_count;
  /// For a number, a whole number, or a flag.
  double number;
} KilnOption;

/// Set `size` to the struct's size. Every other field's default is zero. An operation refuses an
/// option that it does not take.
typedef struct KilnRunOptions {
  size_t size;
  /// A negative one counts from the end.
  const int64_t* axes;
  size_t axis_count;
  const double* eps;
  /// Forces a plan, or with "autotune", finds the fastest.
  const char* strategy;
  /// A new result's dtype.
  DLDataType out_dtype;
  int32_t keepdims;
  /// What a matmul adds to each row, and a convolution to each pixel.
  const DLTensor* bias;
  /// "relu", "gelu", "gelu_tanh" or "silu".
  const char* activation;
  /// Unless 0, f32 operands may be cut to tf32.
  int64_t tf32;

  // These are a convolution's, and came with version 2.
  KilnSpatial stride;
  /// The zeros before the input, and unless `padding_after` is given, after it.
  KilnSpatial padding;
  KilnSpatial padding_after;
  KilnSpatial dilation;
  int64_t groups;
  /// "nchw", which is the default, or "nhwc". It orders the axes of the weights and the result too.
  const char* layout;
  /// What is added before the activation.
  const DLTensor* residual;

  // These came with version 4.
  const KilnOption* named;
  size_t named_count;
  /// Unless 0, forces the vector size.
  int64_t vector_size;
} KilnRunOptions;

/// The name of an operation, counting in alphabetical order, or null past the last. It lasts until
/// this thread's next call of this function.
const char* kiln_operation_name(size_t position);

/// Queues an operation that writes to the caller's outputs. `options` may be null. The tensors'
/// memory must last until the work is done, but the structs need not outlive the call.
KilnStatus kiln_run(const KilnStream* stream, const char* operation, const DLTensor* operands,
                    size_t operand_count, const DLTensor* outputs, size_t output_count,
                    const KilnRunOptions* options);

/// Queues an operation, with results that Kiln allocates. Each is ready for work on that stream.
/// They are row-major, except that a convolution's follows its input's order in memory: read its
/// strides.
KilnStatus kiln_run_new(const KilnStream* stream, const char* operation, const DLTensor* operands,
                        size_t operand_count, DLTensor** results, size_t result_count,
                        const KilnRunOptions* options);
/// Allocates a row-major tensor, in the order of the stream. Its elements are not set.
KilnStatus kiln_tensor_new(const KilnStream* stream, DLDataType dtype, const int64_t* shape,
                           size_t rank, DLTensor** result);
/// Frees a result of `kiln_run_new` or `kiln_tensor_new`, once the work queued so far on its stream
/// is done.
void kiln_result_release(DLTensor* result);

/// Compiles `length` bytes of `.kir` text. `name` stands for its file in messages, and may be null.
KilnStatus kiln_kernel_compile(const KilnDevice* device, const char* text, size_t length,
                               const char* name, KilnKernel** kernel);
/// Queues the kernel on `cubes[0]` by `cubes[1]` by `cubes[2]` cubes, with an argument for each
/// parameter. A scalar is a `kDLCPU` tensor with no axes, which is read during the call.
KilnStatus kiln_kernel_launch(const KilnKernel* kernel, const KilnStream* stream,
                              const int64_t cubes[3], const DLTensor* arguments,
                              size_t argument_count);
void kiln_kernel_release(KilnKernel* kernel);

/// Parses `.kir` text that holds a `function`, as `kiln_kernel_compile` does a kernel's.
KilnStatus kiln_function_parse(const char* text, size_t length, const char* name,
                               KilnFunction** function);
/// Queues the function on each element of the operands, which broadcast, with an output for each
/// result. A `kDLCPU` operand with no axes is a scalar, which is read during the call. `strategy`
/// may be null.
KilnStatus kiln_map(const KilnStream* stream, const KilnFunction* function,
                    const DLTensor* operands, size_t operand_count, const DLTensor* outputs,
                    size_t output_count, const char* strategy);
void kiln_function_release(KilnFunction* function);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size)

#endif
