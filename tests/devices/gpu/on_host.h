// What CUDA builds in, for a host compiler. It comes before the generated source.
struct Dimension { unsigned x; };
extern Dimension threadIdx, blockIdx, gridDim;
void __syncthreads();

#define __global__
#define __device__
#define __launch_bounds__(threads)
// One block runs at a time. `host_code.py` deals with the shared memory that is `extern`.
#define __shared__ static

template <class T> static void atomicAdd(T* place, T x) { *place += x; }

// The only assembly converts `x` to `y`.
#define asm(...) convert(x, y)
static void convert(unsigned short x, float& y) { y = __builtin_bit_cast(_Float16, x); }
static void convert(float x, unsigned short& y) {
  y = __builtin_bit_cast(unsigned short, (_Float16)x);
}

#define UNARY(name) double name(double); float name##f(float);
#define BINARY(name) double name(double, double); float name##f(float, float);
extern "C" {
UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(tanh)
UNARY(sin) UNARY(cos) UNARY(fabs) UNARY(rint) BINARY(fmod) BINARY(pow) BINARY(copysign)
double fma(double, double, double);
float fmaf(float, float, float);
}

template <class Words> static void call(void (*kernel)(Words), void* words) { kernel(*(Words*)words); }
